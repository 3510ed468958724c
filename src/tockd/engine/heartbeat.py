"""Tells the other nodes that this one is alive. It has a thread of its own and needs no lock."""

import contextlib
import threading

from tockd.engine.site import Site
from tockd.store import nodes
from tockd.timing.instants import SECOND
from tockd.wire.errors import Unreachable

_BEATS_IN_SILENCE = 15
_BEATS_MISSED_IN_GAP = 4


class Heartbeat:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._unbroken: tuple[int, int] | None = None  # the first and last beat of the present stretch
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="tockd-heartbeat", daemon=True)

    def start(self) -> None:
        if self._site.database.url:
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def connected_since(self, now: int) -> int | None:
        """By the store's clock. None if this node has itself been cut off or frozen, or that clock has jumped."""
        stretch = self._unbroken
        return stretch[0] if stretch and self._follows(stretch[1], now) else None

    def _follows(self, earlier: int, later: int) -> bool:
        return abs(later - earlier) <= self._interval * _BEATS_MISSED_IN_GAP * SECOND

    @property
    def _interval(self) -> float:
        return self._site.settings.silence / _BEATS_IN_SILENCE

    def _beat(self) -> None:
        while not self._stopped.wait(self._interval):
            at = None
            with contextlib.suppress(Unreachable):  # the engine reports it
                at = self._site.database.at_once(nodes.HEARTBEAT, self._site.home_id)
            stretch = self._unbroken
            self._unbroken = at and (stretch[0] if stretch and self._follows(stretch[1], at) else at, at)
