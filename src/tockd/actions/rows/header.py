"""Tells the header of a CSV file or a sheet from the titles above it, or says that it cannot."""

import re
from functools import cached_property

from tockd.actions.rows.source import BadSource
from tockd.model.templates import column_key

MAX_TITLE_LINES = 30

_ADDRESS = re.compile(r"\w@\w|://")
_NUMBER_OR_DATE = re.compile(r"\W{0,3}\d[\W\dTZ]*")


class Record:
    """A line of a table that is not blank. It spans several lines of the file if a cell does."""

    def __init__(self, line: int, cells: list[str], last_line: int) -> None:
        self.line = line
        self.cells = cells
        self.last_line = last_line

    @cached_property
    def filled(self) -> list[str]:
        return [text for text in map(str.strip, self.cells) if text]

    def count_of(self, wanted: set[str]) -> int:
        return len(wanted.intersection(map(column_key, self.filled))) if wanted else 0

    def touches(self, below: "Record") -> bool:
        return below.line == self.last_line + 1


def find_header(sample: list[Record], wanted: set[str], stated: int | None) -> Record:
    """`sample` is the start of the table, from the `stated` line on if there is one."""
    if stated:
        if not sample or sample[0].line != stated:
            raise BadSource(f'"header" is {stated}, but there is nothing on that line')
        return sample[0]
    header = _by_names(sample, wanted)
    if header is None:
        header = _by_shape(sample)
        if any(map(_ADDRESS.search, header.filled)) or all(map(_is_value, header.filled)):
            raise BadSource(
                'this looks like data, not column names; add a header, or give the line of the header as "header"',
                header.line,
            )
    return header


def _by_names(sample: list[Record], wanted: set[str]) -> Record | None:
    top = sample[: MAX_TITLE_LINES + 1]
    best = max(top, key=lambda record: (record.count_of(wanted), len(record.filled)))
    if not best.count_of(wanted):
        return None
    above = top[: top.index(best)]
    # One wanted name may be a mere value in a row, and the rows above it must not then be lost as titles.
    rivals = [record for record in above if len(record.filled) >= len(best.filled) and not _reads_as_title(record)]
    if not rivals or best.count_of(wanted) > 1:
        return best
    if len(rivals) == 1 and (not above[-1].touches(best) or len(best.filled) == 1 == len(above)):
        return best
    raise _ambiguous(rivals[0], best)


def _by_shape(sample: list[Record]) -> Record:
    start = _after_titles(sample)
    first, below = sample[start], sample[start + 1 :]
    if below and _could_be_header(below[0]) and _may_be_title_of(first, below):
        raise _ambiguous(first, below[0])
    return first


def _after_titles(sample: list[Record]) -> int:
    """Where the table starts, below any single cells and notes that are narrower than it."""
    for index, record in enumerate(sample[: MAX_TITLE_LINES + 1]):
        below = sample[index + 1 :]
        narrower = any(len(row.filled) > len(record.filled) for row in below[:MAX_TITLE_LINES])
        if len(record.filled) == 1 or (narrower and _reads_as_title(record)):
            continue
        if index == 0 or not _could_be_header(record) or 2 * sum(len(row.cells) > 1 for row in below) < len(below):
            break
        if sample[index - 1].touches(record) and _may_not_be_titles(sample[:index], record):
            raise _ambiguous(sample[0], record)
        return index
    return 0


def _may_not_be_titles(titles: list[Record], split: Record) -> bool:
    """As "name" above "Lovelace, Ada" in a file of one column, or a header whose first column has no name."""
    first = titles[0]
    if len(first.cells) == 1 and not split.cells[0].startswith(" ") and split.cells[-1].startswith(" "):
        return True
    if any(map(_reads_as_title, titles)):
        return False
    return len(titles) > 1 or first.filled[0].islower() or not first.cells[0].strip()


def _may_be_title_of(first: Record, below: list[Record]) -> bool:
    second, rows = below[0], below[1:]
    if _reads_as_note(first):
        return True
    set_apart = not first.touches(second) and (not rows or second.touches(rows[0]))
    titled = _reads_as_title(first)
    return (set_apart and titled) or ((set_apart or titled) and _heads_values(second, rows))


def _heads_values(record: Record, rows: list[Record]) -> bool:
    """Whether some column has a word here, and only numbers, dates or addresses below."""
    for column, name in enumerate(record.cells):
        cells = [row.cells[column].strip() for row in rows if column < len(row.cells) and row.cells[column].strip()]
        if cells and name.strip() and not _is_value(name.strip()) and all(map(_is_value, cells)):
            return True
    return False


def _reads_as_title(record: Record) -> bool:
    """A phrase, which a comma in it may have split, or a note."""
    split_phrase = all(cell.startswith(" ") for cell in record.cells[1:] if cell)
    return (split_phrase and " " in record.filled[0]) or _reads_as_note(record)


def _reads_as_note(record: Record) -> bool:
    """Such as "Exported: | Monday", or "# a comment"."""
    first = record.filled[0]
    labelled = first.endswith(":") and not record.filled[-1].endswith(":")
    dated = len(record.filled) == 2 and _is_value(record.filled[1]) and len(record.filled[1]) >= len("1.1.2027")
    return labelled or dated or (first.startswith("# ") and len(record.filled) == 1)


def _could_be_header(record: Record) -> bool:
    return not _is_value(record.filled[0]) and not any(map(_ADDRESS.search, record.filled))


def _is_value(text: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(text) or _ADDRESS.search(text))


def _ambiguous(one: Record, other: Record) -> BadSource:
    return BadSource(f'the header could be line {one.line} or line {other.line}; give its line as "header"', one.line)
