"""Find, weigh and end the processes below this one. Linux only."""

import ctypes
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 10


def wait_until(condition: Callable[[], bool], seconds: float, pause: float = 0.01) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__name__} was still false after {seconds:g} s")
        time.sleep(pause)


def adopt_orphans() -> None:
    """Keep workers that outlive their scheduler among our descendants."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants() -> list[int]:
    """The ids of the living processes below this one."""
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children[int(parent)].append(int(pid))
    found = children.pop(os.getpid(), [])
    for child in found:
        found.extend(children.pop(child, []))
    return found


def megabytes(pid: int, field: str) -> float:
    """`VmRSS` (resident now) or `VmHWM` (its peak) of a process; 0 once it has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) * 1024 / 1e6
    return 0.0


def cpu_seconds(pid: int) -> float:
    """The processor time that all the threads of a process have used."""
    user, system = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def end_descendants() -> None:
    """Let them leave by themselves, then kill the rest, so that no trial runs beside the last one's workers."""

    def killed_all() -> bool:
        living = descendants()
        for pid in living:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not living

    try:
        wait_until(lambda: not descendants(), GRACE_SECONDS, pause=0.05)
    except TimeoutError:
        print(f"Killing processes that stayed {GRACE_SECONDS} s past the end: {descendants()}", file=sys.stderr)
    finally:
        wait_until(killed_all, GRACE_SECONDS)
