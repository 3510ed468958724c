"""Limits on failed attempts to log in. Each node counts its own."""

import math
import threading
import time

from tockd.wire.errors import TooManyTries

WINDOW = 300.0
_MOST_KEYS = 50_000


class Tries:
    """At most `most` for each key, in a window that begins with its first."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._counts: dict[object, tuple[float, int]] = {}
        self._lock = threading.Lock()

    def spend(self, key: object) -> None:
        """Before the attempt is judged, so that attempts side by side cannot pass the limit."""
        now = time.monotonic()
        with self._lock:
            ends, count = self._counts.get(key, (0.0, 0))
            if ends <= now:
                self._counts.pop(key, None)
                ends, count = now + WINDOW, 0
            if count >= self._most:
                raise TooManyTries(f"too many failed logins; try again in {math.ceil(ends - now)} seconds")
            self._counts[key] = ends, count + 1
            if len(self._counts) > _MOST_KEYS:
                del self._counts[next(iter(self._counts))]

    def refund(self, key: object) -> None:
        with self._lock:
            if found := self._counts.get(key):
                self._counts[key] = found[0], max(found[1] - 1, 0)
