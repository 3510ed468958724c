"""Writes a hook's notice to the terminals of the account that it runs as."""

import contextlib
import glob
import os
import stat

_TERMINALS = ("/dev/pts/[0-9]*", "/dev/tty[0-9]*", "/dev/ttys[0-9]*")
_LONGEST_NOTICE = 2000


def write(text: str, device: str | None = None) -> int:
    """Returns how many took it. With nobody logged in that is none, and no fault."""
    shown = text if len(text) <= _LONGEST_NOTICE else f"{text[:_LONGEST_NOTICE]}..."
    notice = "\r\n".join(["", "Message from tockd:", *map(_harmless, shown.splitlines()), ""]).encode()
    paths = [device] if device else [path for pattern in _TERMINALS for path in glob.glob(pattern)]
    count = sum(_write_to(path, notice) for path in paths)
    print(f"written to {count} terminal{'' if count == 1 else 's'}")
    return count


def _harmless(line: str) -> str:
    """A terminal obeys control characters, and a job's output can hold any."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line.expandtabs())


def _write_to(path: str, notice: bytes) -> bool:
    with contextlib.suppress(OSError):  # it has closed, or is stopped and full
        found = os.stat(path)
        # `mesg n` takes away the group's right to write.
        if stat.S_ISCHR(found.st_mode) and found.st_uid == os.geteuid() and found.st_mode & stat.S_IWGRP:
            with open(os.open(path, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", buffering=0) as terminal:
                return terminal.isatty() and bool(terminal.write(notice))
    return False
