"""Turns the lines below a header into rows, for CSV files and sheets alike."""

from collections.abc import Iterable

from tockd.actions.rows.header import Record
from tockd.actions.rows.source import BadSource, Rows
from tockd.model.templates import column_key

SAMPLE_LINES = 200


def table_rows(header: Record, sample: list[Record], body: Iterable[tuple[int, list[str]]], advice: str = "") -> Rows:
    width = max(index for index, cell in enumerate(header.cells) if cell.strip()) + 1
    names = _column_names(header, width)
    # A column with neither a name nor values is a margin or a spacer.
    margins = [
        names[index]
        for index in range(width)
        if not any("".join(record.cells[index : index + 1]).strip() for record in sample if record.line >= header.line)
    ]
    for line, cells in body:
        if not "".join(cells).strip():
            continue
        if len(cells) < width:
            cells = cells + [""] * (width - len(cells))
        elif len(cells) > width and "".join(cells[width:]).strip():
            raise BadSource(
                f"the row has more cells than the header on line {header.line}, which has {width}; "
                f'{advice}name every column, or give the line of the real header as "header"',
                line,
            )
        row = dict(zip(names, cells, strict=False))
        for name in margins:
            if not row[name].strip():
                del row[name]
        yield line, row


def _column_names(header: Record, width: int) -> list[str]:
    columns: dict[str, int] = {}
    for number, cell in enumerate(header.cells[:width], 1):
        key = column_key(cell.strip())
        name = key if key.strip("_") else f"column_{number}"
        if name in columns:
            raise BadSource(f'columns {columns[name]} and {number} are both named "{name}"; rename one', header.line)
        columns[name] = number
    return list(columns)
