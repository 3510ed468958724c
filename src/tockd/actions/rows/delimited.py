"""Rows from CSV and its relatives, whichever separator they were saved with."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Any

from tockd.actions.rows.header import MAX_TITLE_LINES, Record, find_header
from tockd.actions.rows.source import MAX_ROW_BYTES, ROW_TOO_LARGE, BadSource, Rows, bounded_lines, open_text
from tockd.actions.rows.table import SAMPLE_LINES, table_rows

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t| ]*[\r\n]*', re.IGNORECASE)
_SEPARATORS_ONLY = re.compile(r"[,;|\s]*")


def read(request: dict[str, Any], usual_delimiter: str) -> Rows:
    limit_before = csv.field_size_limit(MAX_ROW_BYTES)  # it is the whole process's, and users' functions run here too
    try:
        with open_text(request["file"], request.get("encoding")) as text:
            yield from _rows(bounded_lines(text), request, usual_delimiter)
    finally:
        csv.field_size_limit(limit_before)


def _rows(lines: Iterator[str], request: dict[str, Any], usual: str) -> Rows:
    wanted, stated = set(request.get("wanted") or ()), request.get("header")
    start, declared, lines = _skip_preamble(lines, stated)
    head = _head(lines)
    delimiter = _stated_delimiter(request.get("delimiter")) or declared
    chosen = delimiter or _choose_delimiter(head, start, wanted, usual)
    sample = _sample(head, start, chosen)
    if not sample and not stated:
        return
    header = find_header(sample, wanted, stated)
    if len(header.cells) == 1 and not delimiter:
        chosen = usual  # the header has no separator, so the one found below it is part of the values
    records = _records(chain(head[header.line - start :], lines), header.line, chosen, _is_spaced(header, sample))
    line, names = next(records)
    advice = f'quote a cell that holds {chosen!r}, set "delimiter", '
    yield from table_rows(Record(line, names, header.last_line), sample, records, advice)


def _skip_preamble(lines: Iterator[str], stated: int | None) -> tuple[int, str | None, Iterator[str]]:
    """The number of the first line that counts, the separator that a `sep=` line declares, and the lines."""
    declared = None
    for number, line in enumerate(lines, 1):
        if not declared and (match := _SEP_LINE.fullmatch(line)):
            declared = match[1]
        elif number >= stated if stated else not _SEPARATORS_ONLY.fullmatch(line):
            return number, declared, chain([line], lines)
    return 1, declared, lines


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in islice(lines, SAMPLE_LINES):
        head.append(line)
        size += len(line)
        if size > MAX_ROW_BYTES:
            break
    return head


def _stated_delimiter(delimiter: str | None) -> str | None:
    if delimiter in ("tab", "\\t"):
        return "\t"
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise BadSource(f'"delimiter" is {delimiter!r}, but must be "tab" or one character other than a quote')
    return delimiter


def _choose_delimiter(head: list[str], start: int, wanted: set[str], usual: str) -> str:
    present = [delimiter for delimiter in _DELIMITERS if any(delimiter in line for line in head)]
    if len(present) < 2:
        return present[0] if present else usual
    fits = {delimiter: _fit(_sample(head, start, delimiter), wanted) for delimiter in present}
    best = [delimiter for delimiter in present if fits[delimiter] == max(fits.values())]
    if len(best) == 1:
        return best[0]
    if not any(fits[best[0]]) or (usual == "\t" and usual in best):
        return usual
    raise BadSource(f'the cells could be separated by {" or ".join(map(repr, best))}; set "delimiter"', start)


def _fit(sample: list[Record], wanted: set[str]) -> tuple[int, int, int, int]:
    """How like a table the sample is: wanted names, the longest stretch of split lines, whole quotes, even widths."""
    split = [record for record in sample if len(record.cells) > 1]
    if not split:
        return 0, 0, 0, 0
    stretches = (group for is_split, group in groupby(sample, lambda record: len(record.cells) > 1) if is_split)
    return (
        max(record.count_of(wanted) for record in split[: MAX_TITLE_LINES + 1]),
        max(sum(record.last_line - record.line + 1 for record in stretch) for stretch in stretches),
        -sum(cell.count('"') for record in sample for cell in record.cells),
        max(Counter(len(record.cells) for record in split).values()),
    )


def _sample(head: list[str], start: int, delimiter: str) -> list[Record]:
    """Read leniently: the separator may be the wrong one, and a title need not be valid CSV."""
    reader = csv.reader(head, delimiter=delimiter)
    sample, line = [], start
    try:
        for cells in reader:
            if "".join(cells).strip():
                sample.append(Record(line, cells, start + reader.line_num - 1))
            line = start + reader.line_num
    except csv.Error as error:
        if not sample:
            raise _explain(error, line) from None
    return sample


def _is_spaced(header: Record, sample: list[Record]) -> bool:
    """A space after every separator, the header's too, belongs to the separator and not to the values."""
    table = sample[sample.index(header) :]
    return (
        len(header.cells) > 1
        and all(
            cell.startswith(" ")
            for record in table
            if '"' not in "".join(record.cells)
            for cell in record.cells[1:]
            if cell
        )
        and header.cells[1].startswith(" ")
    )


def _records(lines: Iterable[str], start: int, delimiter: str, spaced: bool) -> Iterator[tuple[int, list[str]]]:
    line, size = start, 0

    def measured() -> Iterator[str]:
        nonlocal size
        for text in lines:
            size += len(text)
            if size > MAX_ROW_BYTES:
                raise BadSource(f"{ROW_TOO_LARGE}, or a quote in it is never closed", line)
            yield text

    reader = csv.reader(measured(), delimiter=delimiter, strict=True, skipinitialspace=spaced)
    try:
        for cells in reader:
            yield line, cells
            line, size = start + reader.line_num, 0
    except csv.Error as error:
        raise _explain(error, line) from None


def _explain(error: csv.Error, line: int) -> BadSource:
    if "expected after" in str(error):
        return BadSource('a quote is not closed at the end of its cell; inside quotes, write a quote as ""', line)
    if "end of data" in str(error) or "field limit" in str(error):
        return BadSource("a quote that opens in this row is never closed", line)
    return BadSource(str(error), line)
