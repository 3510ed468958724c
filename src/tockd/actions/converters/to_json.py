"""`format: json`: a list of objects, one on each line."""

from collections.abc import Iterator
from operator import add
from pathlib import Path
from typing import Any

from tockd.actions.converters import Table, converter
from tockd.actions.converters.cells import as_json


@converter(extension="json")
def convert(tables: Iterator[Table], output: Path, options: dict[str, Any]) -> None:
    with output.open("w", encoding="utf-8") as file:
        file.write("[")
        separator = "\n"
        for table in tables:
            labels = [f"{as_json(key)}: " for key in table.keys]
            for row in table.rows:
                file.write(f"{separator}{{{', '.join(map(add, labels, map(as_json, row)))}}}")
                separator = ",\n"
        file.write("\n]\n")
