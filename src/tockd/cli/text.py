"""Tables, times and states as text. No library, because these are on the path of everyday commands."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    View = dict[str, Any]

_COLOURS = {"succeeded": 32, "failed": 31, "aborted": 31, "running": 36, "held": 33, "paused": 33}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(headings)] if headings else []
    lines += [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    colour = _coloured if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else str
    return "\n".join(
        "  ".join(colour(cell) + " " * (width - len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )


def fields(pairs: dict[str, object]) -> str:
    return table((), [(f"{name}:", value) for name, value in pairs.items() if value is not None and value != ""])


def _coloured(cell: str) -> str:
    colour = _COLOURS.get(cell.partition(" ")[0])
    return f"\x1b[{colour}m{cell}\x1b[0m" if colour else cell


def seconds_of(rfc3339: str) -> float:
    from datetime import datetime

    return datetime.fromisoformat(rfc3339).timestamp()


def local_time(rfc3339: str | None) -> str | None:
    return rfc3339 and time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds_of(rfc3339)))


def took(run: View) -> str | None:
    if not run["started_at"]:
        return None
    seconds = max(
        0.0, (seconds_of(run["ended_at"]) if run["ended_at"] else time.time()) - seconds_of(run["started_at"])
    )
    if seconds < 60:
        return f"{seconds * 1000:.0f}ms" if seconds < 1 else f"{seconds:.1f}s"
    minutes = int(seconds // 60)
    return f"{minutes}m{seconds % 60 // 1:02.0f}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def outcome(run: View) -> str:
    """`failed (exit 7)`"""
    reason = run["reason"]
    if reason in ("exit_code", "signal"):
        reason = f"signal {run['signal']}" if reason == "signal" else f"exit {run['exit_code']}"
    state: str = run["state"]
    return f"{state} ({reason.replace('_', ' ')})" if reason and reason != state else state
