"""Rows from JSON and JSON Lines, read an item at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from tockd.actions.rows.source import MAX_ROW_BYTES, ROW_TOO_LARGE, BadSource, Rows, bounded_lines, open_text

# Indentation makes an item's text longer than the row that is stored.
_LOOKAHEAD = 4 * MAX_ROW_BYTES
_SPACE = re.compile(r"[ \t\r\n]*")
_SHAPE = "the file must hold a list, or an object with exactly one list in it"


def read_lines(path: str, encoding: str | None) -> Rows:
    with open_text(path, encoding) as text:
        for number, line in enumerate(bounded_lines(text), 1):
            if line.strip():
                try:
                    yield number, _row(_DECODER.decode(line))
                except (ValueError, RecursionError) as error:
                    raise BadSource(_explain(error), number) from None


def read_document(path: str, encoding: str | None) -> Rows:
    with open_text(path, encoding) as text:
        scanner = _Scanner(text)
        found = True
        if scanner.peek() == "[":
            yield from _list_rows(scanner)
        elif scanner.peek() == "{":
            found = False
            for key in _lists_in_object(scanner):
                if found:
                    raise BadSource(f'"{key}" is a second list; {_SHAPE}', scanner.line)
                found = True
                yield from _list_rows(scanner)
        elif scanner.peek():
            raise BadSource(_SHAPE, scanner.line)
        if scanner.peek():
            raise BadSource("more follows the end of the JSON; for a value on each line, use .jsonl", scanner.line)
        if not found:
            raise BadSource(f"there is no list; {_SHAPE}")


class _Scanner:
    """A window on the text, so that only the brackets around the rows are read here and the rest by `json`."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._window = ""
        self._at = 0
        self._ended = False
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            if not self._ended and len(self._window) - self._at < _LOOKAHEAD:
                more = self._text.read(_LOOKAHEAD)
                self._window, self._at, self._ended = self._window[self._at :] + more, 0, len(more) < _LOOKAHEAD
            space = _SPACE.match(self._window, self._at)
            if space is None or space.end() == self._at:
                return self._window[self._at : self._at + 1]
            self._advance(space.end())

    def take(self, *allowed: str) -> str:
        found = self.peek()
        if found not in allowed:
            instead = repr(found) if found else "the end of the file"
            raise BadSource(f"not valid JSON: expected {' or '.join(map(repr, allowed))}, found {instead}", self.line)
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        try:
            value, end = _DECODER.raw_decode(self._window, self._at)
        except json.JSONDecodeError as error:
            cut_short = error.pos - self._at > MAX_ROW_BYTES or error.msg.startswith("Unterminated")
            if cut_short and not self._ended:
                raise BadSource(ROW_TOO_LARGE, self.line) from None
            self._advance(error.pos)
            raise BadSource(_explain(error), self.line) from None
        except (ValueError, RecursionError) as error:
            raise BadSource(_explain(error), self.line) from None
        self._advance(end)
        return value

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of a list or object, for the caller to read it."""
        self.take(opening)
        if self.peek() == closing:
            self.take(closing)
            return
        yield
        while self.take(",", closing) == ",":
            self.peek()
            yield

    def _advance(self, to: int) -> None:
        self.line += self._window.count("\n", self._at, to)
        self._at = to


def _list_rows(scanner: _Scanner) -> Rows:
    for _ in scanner.members("[", "]"):
        yield scanner.line, _row(scanner.value())


def _lists_in_object(scanner: _Scanner) -> Iterator[str]:
    """Stops before each list with its key, and passes over other values."""
    for _ in scanner.members("{", "}"):
        if scanner.peek() != '"':
            scanner.take('"')
        key = scanner.value()
        scanner.take(":")
        if scanner.peek() == "[":
            yield key
        else:
            scanner.value()


def _row(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else {"value": item}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key}" stands twice in one object')
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
    return "the row is nested too deeply" if isinstance(error, RecursionError) else str(error)
