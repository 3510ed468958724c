"""Keeps a template's values from steering the page, address or path that they are written into."""

import glob
import html
import os
import re
from collections.abc import Callable
from itertools import accumulate
from urllib.parse import quote, unquote

from tockd.model.sandbox.values import Piece, TemplateError

_LONGEST_PATH = 4096
# The other surrogates stand for the bytes of a file name that is not UTF-8.
_NOT_IN_PATHS = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
_ADDRESS_ENTRY = re.compile(r'(?:"[^"]*"|[^,;])+')


class PercentEncoded(str):
    """What `| urlencode` gives, which a URL does not encode again."""


def percent_encode(text: str) -> str:
    return text if isinstance(text, PercentEncoded) else quote(text, safe="", errors="surrogateescape")


def _escape_html(text: str) -> str:
    return text if hasattr(text, "__html__") else html.escape(text)


ESCAPES: dict[str, Callable[[str], str]] = {
    "text": str,
    "html": _escape_html,
    "url": percent_encode,
    "address": str,
    "path": str,
    "glob": glob.escape,
}


def refuse_climbing(url: list[Piece]) -> None:
    """Servers read `%2E%2E` as `..` too, so no encoding makes such a segment safe."""
    marked = "".join("\0" * piece.is_value + piece.text for piece in url)
    path = re.split("[?#]", marked, maxsplit=1)[0]
    for segment in path.split("/"):
        if "\0" in segment and unquote(segment.replace("\0", "")) in (".", ".."):
            raise TemplateError('a value in the URL\'s path is "." or "..", which would lead to another address')


def addresses(pieces: list[Piece]) -> str:
    """Before a written `<`, a value is part of a name, where a comma or a quote must not start another address."""
    values = (piece.text for piece in pieces if piece.is_value)

    def filled(marked: str) -> str:
        return re.sub("\0", lambda _: next(values), marked)

    def spelled(entry: re.Match[str]) -> str:
        name, bracket, rest = entry[0].rpartition("<")
        if "\0" not in name:
            return filled(entry[0])
        quoted = re.sub(r'["\\]', r"\\\g<0>", filled(name.strip().strip('"')))
        return f'"{quoted}" {bracket}{filled(rest)}'

    return _ADDRESS_ENTRY.sub(spelled, "".join("\0" if piece.is_value else piece.text for piece in pieces))


def confined_path(pieces: list[Piece], folder: str) -> str:
    whole = "".join(piece.text for piece in pieces)
    if len(whole) > _LONGEST_PATH:
        raise TemplateError(f"the path is longer than {_LONGEST_PATH:,} characters")
    path, starts = _absolute(folder, whole), accumulate((len(piece.text) for piece in pieces), initial=0)
    for start in sorted({start for start, piece in zip(starts, pieces, strict=False) if piece.is_value}):
        fence = _absolute(folder, os.path.dirname(whole[:start]))
        if path != fence and not path.startswith(os.path.join(fence, "")):
            raise TemplateError(f"a value leads the path out of {fence}; write the folder before the value")
    return path


def without_nul(path: str) -> str:
    if _NOT_IN_PATHS.search(path):
        raise TemplateError("the path holds a NUL character or half a surrogate pair")
    return path


def _absolute(folder: str, path: str) -> str:
    return os.path.abspath(os.path.join(folder, without_nul(path)))
