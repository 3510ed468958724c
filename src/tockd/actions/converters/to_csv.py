"""`format: csv`."""

import csv
import re
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

from tockd.actions.converters import Table, converter
from tockd.actions.converters.cells import as_text
from tockd.wire.failure import ActionFailed

# Spreadsheets skip leading blanks, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|\s*+[-=+@\uff0d\uff1d\uff0b\uff20].", re.DOTALL)
_NUMBER = re.compile(r" *[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)? *")
_WRITTEN_AS_IS = {int, type(None), date, datetime}


@converter(extension="csv", options=("delimiter", "bom", "formulas"))
def convert(tables: Iterator[Table], output: Path, options: dict[str, Any]) -> None:
    delimiter = _delimiter(options)
    encoding = "utf-8-sig" if _choice(options, "bom", "false", "true") == "true" else "utf-8"
    spell = as_text if _choice(options, "formulas", "neutralise", "keep") == "keep" else _harmless
    with output.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        for table in tables:
            writer.writerow(map(spell, table.columns))
            writer.writerows(
                [cell if type(cell) in _WRITTEN_AS_IS else spell(cell) for cell in row] for row in table.rows
            )


def _harmless(cell: Any) -> str:
    text = cell if type(cell) is str else as_text(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _delimiter(options: dict[str, Any]) -> str:
    given = str(options.get("delimiter", ","))
    delimiter = "\t" if given.lower() in ("tab", "\\t") else given
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ActionFailed(f'the option "delimiter" must be "tab" or one character, such as ";", not {given!r}')
    return delimiter


def _choice(options: dict[str, Any], name: str, default: str, other: str) -> str:
    given = str(options.get(name, default)).lower()
    if given not in (default, other):
        raise ActionFailed(f'the option "{name}" must be {default} or {other}, not {options[name]!r}')
    return given
