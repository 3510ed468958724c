"""What the engine's thread sleeps on."""

import select
from collections.abc import Callable
from typing import Any


class Poller:
    """A change that another thread makes is not seen by a sleep that has begun, so each one ends it."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._poll = select.poll()
        self.poll = self._poll.poll

    def register(self, source: Any, events: int) -> None:
        self._poll.register(source, events)
        self._wake()

    modify = register

    def unregister(self, source: Any) -> None:
        self._poll.unregister(source)
        self._wake()
