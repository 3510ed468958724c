"""`format: html`: a whole document that also serves as the body of a mail."""

from collections.abc import Iterator
from decimal import Decimal
from html import escape
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from tockd.actions.converters import Table, converter
from tockd.actions.converters.cells import as_text

DEFAULT_CSS = """\
body { font: 14px/1.4 system-ui, Arial, sans-serif; color: #1f2328; background: #fff; }
h1 { font-size: 20px; }
table { border-collapse: collapse; margin: 0 0 24px; }
th, td { border: 1px solid #d0d7de; padding: 4px 10px; vertical-align: top; white-space: pre-wrap; }
th { background: #f0f3f6; }
.number { font-variant-numeric: tabular-nums; }"""

_SAMPLE_ROWS = 100
_NUMBERS = {int, float, Decimal}
# The attribute still aligns where a mail reader drops the style element, and any CSS rule overrides it.
_AS_NUMBER = ' class="number" align="right"'


@converter(extension="html", options=("css", "title"), many_tables=True)
def convert(tables: Iterator[Table], output: Path, options: dict[str, Any]) -> None:
    title = escape(as_text(options.get("title")))
    css = DEFAULT_CSS if options.get("css") is None else str(options["css"]).removeprefix("\ufeff")
    css = css.replace("</", "<\\/")  # the same to CSS, but no end tag to HTML
    with output.open("w", encoding="utf-8") as file:
        file.write(
            '<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{title or 'Report'}</title>\n<style>\n{css}\n</style>\n</head>\n<body>\n"
        )
        if title:
            file.write(f"<h1>{title}</h1>\n")
        for table in tables:
            _write_table(table, file)
        file.write("</body>\n</html>\n")


def _write_table(table: Table, file: TextIO) -> None:
    sample = list(islice(table.rows, _SAMPLE_ROWS))
    file.write("<table>\n<thead>\n<tr>")
    for index, column in enumerate(table.columns):
        alignment = _AS_NUMBER if any(type(row[index]) in _NUMBERS for row in sample) else ' align="left"'
        file.write(f"<th{alignment}>{escape(column)}</th>")
    file.write("</tr>\n</thead>\n<tbody>\n")
    for row in chain(sample, table.rows):
        file.write(f"<tr>{''.join(map(_cell, row))}</tr>\n")
    file.write("</tbody>\n</table>\n")


def _cell(cell: Any) -> str:
    return f"<td{_AS_NUMBER if type(cell) in _NUMBERS else ''}>{escape(as_text(cell))}</td>"
