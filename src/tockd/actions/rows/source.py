"""What every source of rows shares: its limits, its errors, and how text is opened."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

MAX_ROWS = 10_000_000
MAX_TOTAL_BYTES = 256 * 2**20
MAX_ROW_BYTES = 2**20

ROW_TOO_LARGE = f"the row is over the limit of {MAX_ROW_BYTES // 2**20} MB a row"

# Each row comes with its line in the file, or its number where there are no lines.
Rows = Generator[tuple[int, dict[str, Any]], None, None]


class BadSource(Exception):
    """A fault in the source, whose name the spool adds."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


@contextmanager
def open_text(path: str, encoding: str | None) -> Iterator[TextIO]:
    """The text after any byte-order mark, with its line ends as they are."""
    codec = encoding or "UTF-8"
    try:
        "".encode(codec)
    except (LookupError, ValueError):
        raise BadSource(f'"encoding" is {codec!r}, which is not known; try utf-8, cp1252 or utf-16') from None
    not_text = f'this is not {codec} text; save the file as UTF-8, or set "encoding", such as cp1252 or utf-16'
    try:
        with open(path, encoding=codec, newline="") as text:
            start = text.read(2)
            if "\0" in start:
                raise BadSource(not_text, 1)
            text.seek(0)
            if start.startswith("\ufeff"):
                text.read(1)
            yield text
    except UnicodeDecodeError:
        raise BadSource(not_text, _undecodable_line(path, codec)) from None
    except UnicodeError:
        raise BadSource(not_text) from None


def bounded_lines(text: TextIO) -> Iterator[str]:
    number = 0
    while line := text.readline(MAX_ROW_BYTES + 1):
        number += 1
        if len(line) > MAX_ROW_BYTES:
            raise BadSource(ROW_TOO_LARGE, number)
        yield line


def _undecodable_line(path: str, codec: str) -> int | None:
    """Decoding runs ahead of the lines read, so its error does not say which line it was."""
    try:
        with open(path, encoding=codec, errors="replace") as text:
            return next((number for number, line in enumerate(bounded_lines(text), 1) if "\ufffd" in line), None)
    except (BadSource, UnicodeError):
        return None
