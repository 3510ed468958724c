"""Saved options: a line such as `GBCH_R=-m -p 120` in `.gnubatch`, or an environment variable of that name."""

from __future__ import annotations

import os
import stat

from tockd.dialects.xi.exits import NOT_PERMITTED, Refusal, say
from tockd.wire.errors import Invalid

FILE = ".gnubatch"

_MAX_BYTES = 1 << 20


def layers(command: str) -> list[tuple[str, str]]:
    """Each place that has defaults, and their text. Later ones override."""
    key, home = _key(command), os.path.expanduser(f"~/{FILE}")
    found = [(home, saved_in(home, command)), (key, os.environ.get(key, ""))]
    if os.path.lexists(FILE) and os.path.realpath(".") != os.path.realpath(os.path.dirname(home)):
        found.append((f"./{FILE}", saved_in(f"./{FILE}", command)))
    return [(place, text) for place, text in found if text]


def saved_in(path: str, command: str) -> str:
    lines = _lines(path)
    if lines is None:
        say(f"{path} is passed over: it must be a plain file of your own that no one else can write")
    texts = [line.partition("=")[2] for line in lines or () if _is_for(line, command)]
    return texts[-1] if texts else ""


def save(path: str, command: str, text: str) -> None:
    if "\n" in text or "\r" in text:
        raise Invalid("a value with a line break cannot be saved as a default")
    if (lines := _lines(path)) is None:
        raise Refusal(NOT_PERMITTED, f"{path} is not a plain file of your own, so nothing is saved")
    kept = [line for line in lines if not _is_for(line, command)]
    target = os.path.realpath(path)
    draft = f"{target}.{os.urandom(6).hex()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", errors="surrogateescape") as file:
        file.writelines(f"{line}\n" for line in (*kept, f"{_key(command)}={text}"))
    os.replace(draft, target)


def _key(command: str) -> str:
    return "GBCH_" + command.replace("bt", "", 1).upper()


def _is_for(line: str, command: str) -> bool:
    return line.partition("=")[0].strip().upper() == _key(command)


def _lines(path: str) -> list[str] | None:
    """None if someone else could have written the file or put it there, since options can name things to run."""
    try:
        entry = os.lstat(path)
    except OSError:
        return []
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY) if _is_own(entry) else None
    except OSError:
        return None
    if descriptor is None:
        return None
    try:
        found = os.fstat(descriptor)
        is_same = os.path.samestat(entry, os.lstat(path) if stat.S_ISLNK(entry.st_mode) else found)
        if not (is_same and _is_own(found) and stat.S_ISREG(found.st_mode)) or found.st_mode & 0o022:
            return None
        if found.st_size > _MAX_BYTES:
            raise Invalid(f"{path} is larger than {_MAX_BYTES:,} bytes")
        content = os.read(descriptor, _MAX_BYTES)
    finally:
        os.close(descriptor)
    if b"\0" in content:
        raise Invalid(f"{path} is not plain text; save it as UTF-8")
    return [os.fsdecode(line) for line in content.removeprefix(b"\xef\xbb\xbf").splitlines()]


def _is_own(found: os.stat_result) -> bool:
    return found.st_uid == os.geteuid() and found.st_nlink == 1
