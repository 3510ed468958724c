"""Tells one version of a file from another.

A version is the size, the time of the last write, and which file it is. The change time is left out, or a job that
ran `chmod` on its file would start itself for ever. An inode's number is soon reused, and on some network mounts does
not last, so the time of birth says which file it is wherever that is kept.
"""

import ctypes
import os
import struct

from tockd.model.watch import Watch

_statx = getattr(ctypes.CDLL(None), "statx", None)  # `os.stat` has no time of birth on Linux
_AT_FDCWD, _STATX_BTIME = -100, 0x800
_STATX = struct.Struct("=I76xqI164x")  # the mask of what is known, and the birth's seconds and nanoseconds


def version_of(path: str, status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}:{birth_of(path, status) or ''}"


def is_same(one: str, other: str) -> bool:
    (*content, inode, birth), (*other_content, other_inode, other_birth) = one.split(":"), other.split(":")
    return content == other_content and (birth == other_birth if birth and other_birth else inode == other_inode)


def arrives_again(watch: Watch, recorded: str, version: str) -> bool:
    if not watch.again:
        return False
    if watch.settle_on == "size":  # a write that leaves the size alone is nothing new
        (size, _, *identity), (_, written_at, *_) = recorded.split(":"), version.split(":")
        recorded = ":".join((size, written_at, *identity))
    return not is_same(recorded, version)


def activity_of(watch: Watch, status: os.stat_result) -> object:
    """What must stay the same while a file settles."""
    match watch.settle_on:
        case "size":
            return status.st_ino, status.st_size
        case "write":
            return status.st_ino, status.st_size, status.st_mtime_ns
        case "read":
            return stamp_of(status), status.st_atime_ns
    return stamp_of(status)


def stamp_of(status: os.stat_result) -> int:
    """Changes with anything that is done to the file but reading. It means nothing to another process."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_dev))


def birth_of(path: str, status: os.stat_result) -> int:
    """In nanoseconds, or 0 where it is not kept."""
    if not _statx:
        return round(getattr(status, "st_birthtime", 0) * 1e9)
    answer = ctypes.create_string_buffer(_STATX.size)
    _statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer)
    known, seconds, nanoseconds = _STATX.unpack(answer.raw)
    return int(seconds * 10**9 + nanoseconds) if known & _STATX_BTIME else 0
