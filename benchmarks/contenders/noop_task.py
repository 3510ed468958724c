"""The functions that tockd's workers import."""

import time

import tockd
from trial import LONG_EVERY, LONG_SECONDS


@tockd.task
def noop(item: int | str) -> str | None:
    """An argument of some size comes back as the result."""
    return item if isinstance(item, str) else None


@tockd.task
def sometimes_long(item: int) -> None:
    if item % LONG_EVERY == 0:
        time.sleep(LONG_SECONDS)


@tockd.task
def stamp(item: int | str) -> list[float | int | str]:
    return [time.monotonic(), item]
