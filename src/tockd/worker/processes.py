"""Finding and signalling every process of a job.

A process is known by its id and its start time, because ids are reused. Where there is no /proc (macOS),
nothing is found here, and process groups do the work.
"""

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

WORKER_VARIABLE = "TOCKD_WORKER"
_PR_SET_CHILD_SUBREAPER = 36
_TICKS_IN_SECOND = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    parent: int
    started: int  # in ticks since boot
    zombie: bool


def become_subreaper() -> None:
    """From now on, orphans below this process become its children."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def child_signal_pipe() -> int:
    """A descriptor that becomes readable when a child ends."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    return readable


def reap() -> tuple[dict[int, int], bool]:
    """The exit status of each child that has ended (minus the signal's number if killed), and whether any is left."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    except ChildProcessError:
        return ended, False
    return ended, True


def ticks_since_boot() -> int:
    return int(time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) * _TICKS_IN_SECOND)


def boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id").decode().strip()


def system_start() -> tuple[str, float]:
    """What tells this start of the machine or container from any other, and the seconds since it."""
    first = _inspect(1)
    ticks = first.started if first else 0
    return f"{boot_id()}/{ticks}", (ticks_since_boot() - ticks) / _TICKS_IN_SECOND


def descendants(pid: int, sparing: Collection[int] = ()) -> list[Process]:
    table = _table()
    return _with_descendants([one for one in table if one.parent == pid and one.pid not in sparing], table)


def descendant_names() -> list[str]:
    names = (_read(f"/proc/{process.pid}/comm") for process in descendants(os.getpid()))
    return [name.decode(errors="replace").strip() for name in names]


def left_by(worker: str, main_process: list[int] | None) -> list[Process]:
    """What survives of a dead worker's job when no subreaper was left to end it."""
    table = _table()
    mark = f"\0{WORKER_VARIABLE}={worker}\0".encode()
    main_pid, latest_start, pipe = main_process or (0, 0, 0)
    marked = [
        one
        for one in table
        if (one.pid == main_pid and one.started <= latest_start)
        or mark in b"\0" + _read(f"/proc/{one.pid}/environ")
        or _writes_to(one.pid, pipe)
    ]
    return [one for one in _with_descendants(marked, table) if not one.zombie and one.pid != os.getpid()]


def signal_all(processes: Iterable[Process], *signals: int) -> None:
    for process in processes:
        present = _inspect(process.pid)
        if present and present.started == process.started:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                for number in signals:
                    os.kill(process.pid, number)


def _writes_to(pid: int, pipe: int) -> bool:
    with contextlib.suppress(OSError):
        return any(os.readlink(f"/proc/{pid}/fd/{number}") == f"pipe:[{pipe}]" for number in (1, 2))
    return False


def _with_descendants(found: list[Process], table: list[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in table:
        children.setdefault(process.parent, []).append(process)
    for process in found:  # grows as it goes
        found += children.pop(process.pid, ())
    return list(dict.fromkeys(found))


def _table() -> list[Process]:
    names = os.listdir("/proc") if sys.platform == "linux" else []
    return [process for name in names if name.isdigit() and (process := _inspect(int(name)))]


def _inspect(pid: int) -> Process | None:
    # The command's name comes in brackets and may hold anything, so fields count from the last bracket.
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return Process(pid, int(fields[1]), int(fields[19]), fields[0] == b"Z") if fields else None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
