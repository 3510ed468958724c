"""What running a process and calling a function have in common: the time limit and the ending."""

import os
import signal
import time
from typing import Any

from tockd.worker import processes
from tockd.worker.accounts import Account
from tockd.worker.caller import FULL_DISK_REST
from tockd.worker.station import Station

Order = dict[str, Any]
Ending = dict[str, Any]

# Time for a helper such as `> >(tee file)` to finish by itself before it counts as left over.
_LINGER = 0.1
_MOST_LEFTOVERS_NAMED = 5


def now() -> int:
    return time.time_ns() // 1000


def write_file(path: str, content: bytes, account: Account | None) -> None:
    """Waits out a full disk, as the journal does."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    if account:
        os.fchown(descriptor, account.uid, account.gid)
    while content:
        try:
            content = content[os.write(descriptor, content) :]
        except OSError:
            time.sleep(FULL_DISK_REST)
    os.close(descriptor)


def deadline_of(order: Order) -> float | None:
    return None if order["timeout"] is None else time.monotonic() + order["timeout"]


def reason_to_stop(station: Station, run_id: int, deadline: float | None) -> Ending | None:
    if station.must_stop(run_id):
        return {"cause": "cancelled"}
    if deadline is not None and time.monotonic() >= deadline:
        return {"cause": "timeout", "error": "it ran out of time"}
    return None


def first_signal(order: Order, stop: Ending | None) -> int:
    timed_out = stop is not None and stop.get("cause") == "timeout"
    return int(order.get("timeout_signal", signal.SIGTERM) if timed_out else signal.SIGTERM)


def exit_of(status: int | None) -> Ending:
    if status is None or status >= 0:
        return {"exit_code": status}
    return {"signal": -status, "error": f"killed by signal {-status} ({signal.strsignal(-status)})"}


def cannot_start(error: OSError, order: Order) -> Ending:
    if error.filename == order["dir"]:
        return {"cause": "cannot_start", "error": f"cannot enter the folder {order['dir']}: {error.strerror}"}
    missing = isinstance(error, FileNotFoundError)
    why = "no such program" if missing else error.strerror
    # A shell gives the same codes for these two cases.
    return {"cause": "cannot_start", "exit_code": 127 if missing else 126, "error": f"{error.filename}: {why}"}


def end_leftovers(station: Station, order: Order, ending: Ending) -> None:
    if station.has_children and order["leftovers"] == "end":
        station.wait_for_children(_LINGER)
        if station.has_children:
            names = processes.descendant_names()
            station.end_children(order["grace"])
            ending["leftovers"] = True
            warn(ending, f"ended leftover processes: {', '.join(names[:_MOST_LEFTOVERS_NAMED])}")


def warn(ending: Ending, warning: str | None) -> None:
    if warning:
        ending.setdefault("warnings", []).append(warning)
