"""What a node does beside its turns, and without their lock: above all, it tells the others that it is alive."""

import contextlib
import logging
import threading
import time

from tockd.engine.site import Site
from tockd.store import nodes
from tockd.timing.instants import SECOND
from tockd.wire.errors import Error, Unreachable

log = logging.getLogger("tockd")

_STUCK_SECONDS = 2.0
_LONGEST_INTERVAL = 2.0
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
            self._site.copier.start()
        if self._site.keyring:
            with contextlib.suppress(Error):  # the turn would wait for the key with the lock held; it reports a refusal
                self._site.keyring.require()

    def stop(self) -> None:
        self._site.copier.finish()
        self._stopped.set()

    def connected_since(self, now: int) -> int | None:
        """By the store's clock. None if this node has itself been cut off or frozen, or that clock has jumped."""
        stretch = self._unbroken
        return stretch[0] if stretch and self._follows(stretch[1], now) else None

    def _follows(self, earlier: int, later: int) -> bool:
        return abs(later - earlier) <= self._interval * _BEATS_MISSED_IN_GAP * SECOND

    @property
    def _interval(self) -> float:
        return min(self._site.settings.silence / _BEATS_IN_SILENCE, _LONGEST_INTERVAL)

    def _beat(self) -> None:
        site = self._site
        while not self._stopped.wait(self._interval):
            at = None
            with contextlib.suppress(Unreachable):  # the engine reports it
                beat = site.database.at_once(nodes.HEARTBEAT, site.home_id, site.machine)
                at = beat[0][0] if beat else None
            stretch = self._unbroken
            self._unbroken = at and (stretch[0] if stretch and self._follows(stretch[1], at) else at, at)
            with contextlib.suppress(Unreachable):
                self._see_to_the_others()

    def _see_to_the_others(self) -> None:
        site = self._site
        if site.keyring:
            site.keyring.answer_requests()
        if time.monotonic() - site.last_turn_at > _STUCK_SECONDS:
            for pid, _ in site.database.at_once(nodes.END_FROZEN_BLOCKERS):
                log.warning("a process froze while it held up this node, so its connection (%d) is ended", pid)
