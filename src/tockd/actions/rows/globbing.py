"""Rows from the files that match a pattern.

The standard library's glob passes over a folder that it cannot read, and follows links in circles.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tockd.actions.rows.source import MAX_ROWS, MAX_TOTAL_BYTES, BadSource, Rows

_ESCAPED = re.compile(r"\[([*?[])\]")
_WILDCARD = re.compile(r"[*?]|\[.+\]")


def read(pattern: str) -> Rows:
    parts = [part for part in pattern.split("/") if part]
    if not parts or parts[-1] == "**":
        parts.append("*")
    folder = "/"
    while len(parts) > 1 and (name := _literal(parts[0])):
        folder = os.path.join(folder, name)
        del parts[0]
    if not os.path.isdir(folder):
        raise BadSource(f"the folder {folder} does not exist")
    for number, path in enumerate(sorted(_collect(folder, parts)), 1):
        name = os.path.basename(path)
        yield number, {"path": path, "name": name, "stem": os.path.splitext(name)[0]}


def _literal(part: str) -> str | None:
    return None if _WILDCARD.search(_ESCAPED.sub("", part)) else _ESCAPED.sub(r"\1", part)


def _collect(folder: str, parts: list[str]) -> set[str]:
    paths: set[str] = set()
    size = 0
    try:
        for path in _matches(folder, parts):
            paths.add(path)
            size += len(path)
            if len(paths) > MAX_ROWS or size > MAX_TOTAL_BYTES:
                break  # enough for the spool to refuse
    except OSError as error:
        raise BadSource(f"cannot read {error.filename}: {error.strerror}") from None
    return paths


def _matches(path: str, parts: list[str]) -> Iterator[str]:
    if not parts:
        if os.path.isfile(path):
            yield path
        return
    part, rest = parts[0], parts[1:]
    if name := _literal(part):
        yield from _matches(os.path.join(path, name), rest)
    elif part == "**":
        yield from _matches(path, rest)
        for entry in _entries(path, part):
            if entry.is_dir(follow_symlinks=False):
                yield from _matches(entry.path, parts)
    else:
        for entry in _entries(path, part):
            if fnmatchcase(entry.name, part):
                yield from _matches(entry.path, rest)


def _entries(folder: str, part: str) -> Iterator[os.DirEntry[str]]:
    """As in a shell, a wildcard leaves out hidden names, which are often files still being copied."""
    try:
        with os.scandir(folder) as entries:
            yield from (entry for entry in entries if part.startswith(".") or not entry.name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return
