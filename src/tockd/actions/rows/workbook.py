"""Rows from a sheet of an xlsx workbook.

openpyxl finds the parts. Cells are read here, because its reader takes a formula with no saved value
for an empty cell, and keeps something of every row.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, dropwhile, islice
from typing import Any
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import BadZipFile, ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import column_index_from_string, get_column_letter
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS

from tockd.actions.rows.cell_text import formatter
from tockd.actions.rows.header import Record, find_header
from tockd.actions.rows.source import BadSource, Rows
from tockd.actions.rows.table import SAMPLE_LINES, table_rows

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_PACKING_RATIO = 100

_SMALL_ENOUGH_BYTES = 16 * 2**20
_NS = f"{{{SHEET_MAIN_NS}}}"
_VALUE, _FORMULA, _TEXT, _RUN = (_NS + tag for tag in "vftr")
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')
_DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    ParseError,
    LookupError,
    ValueError,
    TypeError,
    OverflowError,
    RuntimeError,
)


def read(request: dict[str, Any]) -> Rows:
    try:
        with open(request["file"], "rb") as file:
            reader = ExcelReader(file, read_only=True, keep_links=False)
            with closing(reader.archive):
                _refuse_bomb(reader.archive)
                workbook = _Workbook(reader)
                yield from _rows(workbook.lines(workbook.choose(request.get("sheet"))), request)
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise BadSource(f"this is not an xlsx workbook, or it is damaged or has a password ({error})") from None


def _rows(lines: Iterator[tuple[int, list[str]]], request: dict[str, Any]) -> Rows:
    stated = request.get("header")
    lines = dropwhile(lambda line: line[0] < (stated or 0), lines)
    head = list(islice(lines, SAMPLE_LINES))
    if head or stated:
        sample = [Record(number, cells, number) for number, cells in head]
        header = find_header(sample, set(request.get("wanted") or ()), stated)
        yield from table_rows(header, sample, chain(head[sample.index(header) + 1 :], lines))


def _refuse_bomb(archive: ZipFile) -> None:
    """The sizes are the archive's own claim, but `zipfile` never unpacks more than is claimed."""
    parts = archive.infolist()
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise BadSource(f"the workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GB")
    inflated = (part.file_size for part in parts if part.file_size > MAX_PACKING_RATIO * part.compress_size)
    if sum(inflated) > _SMALL_ENOUGH_BYTES:
        raise BadSource(f"the workbook unpacks to more than the limit of {MAX_PACKING_RATIO} times its size")


class _Workbook:
    def __init__(self, reader: Any) -> None:
        reader.read_manifest()
        reader.read_workbook()
        self._archive: ZipFile = reader.archive
        sheets = [(sheet, link) for sheet, link in reader.parser.find_sheets() if link.Type.endswith("/worksheet")]
        self._parts: dict[str, str] = {sheet.name: link.target for sheet, link in sheets}
        self._visible: list[str] = [sheet.name for sheet, _ in sheets if sheet.state in (None, "visible")]
        if not sheets:
            raise BadSource('there is no sheet to read; save the file as an ordinary "Excel Workbook"')
        strings = reader.package.find(SHARED_STRINGS)
        self._strings = list(map(_text, self._children(strings.PartName[1:], "sst"))) if strings else []
        self._formatters: list[Callable[[str], str]] = [formatter(code, reader.wb.epoch) for code in self._formats()]
        # Libraries that write workbooks save 0 for each formula, and leave the sums to whoever opens the file.
        self._zero_is_placeholder = bool(_NEVER_CALCULATED.search(self._archive.read(reader.parser.workbook_part_name)))

    def choose(self, sheet: str | None) -> str:
        if sheet is None:
            names = [name for name in self._visible if self._has_cells(name)] or list(self._parts)[:1]
            problem, listed = 'several sheets have cells; name one as "sheet"', names
        else:
            alike = [name for name in self._parts if name.strip().casefold() == str(sheet).strip().casefold()]
            names = [sheet] if sheet in self._parts else alike
            problem, listed = f'"sheet" is "{sheet}", but the sheets are', list(self._parts)
        if len(names) != 1:
            raise BadSource(f"{problem}: " + ", ".join(f'"{name}"' for name in listed))
        return names[0]

    def lines(self, sheet: str) -> Iterator[tuple[int, list[str]]]:
        """The number and cells of each row that is not blank."""
        number = 0
        for row in self._children(self._parts[sheet], "sheetData"):
            number = int(row.get("r") or number + 1)
            cells: list[str] = []
            column = 0
            for cell in row:
                place = cell.get("r")
                column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
                text = self._cell_text(cell)
                if text is None:
                    raise BadSource(
                        f'the formula in {get_column_letter(column)}{number} of "{sheet}" has no saved value; '
                        "open the workbook in a spreadsheet program and save it",
                        number,
                    )
                if text:
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = text
            if "".join(cells).strip():
                yield number, cells

    def _has_cells(self, sheet: str) -> bool:
        try:
            return next(self.lines(sheet), None) is not None
        except BadSource:
            return True

    def _cell_text(self, cell: Element) -> str | None:
        kind, saved = cell.get("t", "n"), cell.findtext(_VALUE)
        if kind == "inlineStr":
            return "".join(map(_text, cell.iterfind(_NS + "is")))
        if cell.find(_FORMULA) is not None:
            missing = saved is None or (not saved and kind != "str")
            if missing or (saved == "0" and kind == "n" and self._zero_is_placeholder):
                return None
        if not saved:
            return ""
        if kind == "s":
            return self._strings[int(saved)]
        if kind == "n":
            return self._formatters[int(cell.get("s", 0))](saved)
        if kind == "b":
            return "FALSE" if saved == "0" else "TRUE"
        return saved.removesuffix("T00:00:00") if kind == "d" else _unescape(saved)

    def _formats(self) -> list[str]:
        """The number format of each cell style."""
        if ARC_STYLE not in self._archive.namelist():
            return ["General"]
        codes = dict(BUILTIN_FORMATS)
        for custom in self._children(ARC_STYLE, "numFmts"):
            codes[int(custom.get("numFmtId", 0))] = custom.get("formatCode", "General")
        styles = self._children(ARC_STYLE, "cellXfs")
        return [codes.get(int(style.get("numFmtId", 0)), "General") for style in styles] or ["General"]

    def _children(self, part: str, parent_tag: str) -> Iterator[Element]:
        """Each child of the element, which is forgotten once it has been seen."""
        with self._archive.open(part) as xml:
            events = iterparse(xml, ("start", "end"))
            parent = next((element for _, element in events if element.tag == _NS + parent_tag), None)
            if parent is None:
                return
            child: Any = None
            for _, element in events:
                if element is child:
                    yield element
                    parent.clear()
                    child = None
                elif element is parent:
                    return
                elif child is None:
                    child = element


def _text(string: Element) -> str:
    """Plain or in styled runs, and without its phonetic guide."""
    return _unescape("".join(run.findtext(_TEXT, "") for run in (string, *string.findall(_RUN))))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if "_x" in text else text
