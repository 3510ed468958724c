"""Keeps a template's values from steering the page, address or path that they are written into."""

import glob
import html
import os
import re
from collections.abc import Callable
from urllib.parse import quote, unquote

from tockd.model.sandbox.values import Piece, TemplateError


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


def confined_path(pieces: list[Piece], folder: str) -> str:
    path = _absolute(folder, "".join(piece.text for piece in pieces))
    first_value = next((index for index, piece in enumerate(pieces) if piece.is_value), None)
    if first_value is not None:
        written = "".join(piece.text for piece in pieces[:first_value])
        fence = _absolute(folder, os.path.dirname(written))
        if path != fence and not path.startswith(os.path.join(fence, "")):
            raise TemplateError(f"a value leads the path out of {fence}; write the folder before the first value")
    return path


def without_nul(path: str) -> str:
    if "\0" in path:
        raise TemplateError("the path holds a NUL character")
    return path


def _absolute(folder: str, path: str) -> str:
    return os.path.abspath(os.path.join(folder, without_nul(path)))
