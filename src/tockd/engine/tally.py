"""What one engine has done since it started, for monitoring."""

import time
from collections import Counter
from typing import Any

from tockd.model.states import FINAL

_ENDINGS = {f"run.{state}": state for state in FINAL}


class Tally:
    def __init__(self) -> None:
        self.turns = 0
        self.failures = 0
        self.seconds = 0.0  # with the lock held
        self.shared_turns = 0  # those of the above that ran beside other nodes'
        self.shared_seconds = 0.0
        self.ended: Counter[str] = Counter()
        self._last_turn = time.monotonic()

    @property
    def silence(self) -> float:
        """The seconds since a turn committed."""
        return time.monotonic() - self._last_turn

    def count_turn(self, began: float, changes: list[dict[str, Any]], is_shared: bool) -> None:
        self._last_turn = time.monotonic()
        self.turns += 1
        self.seconds += self._last_turn - began
        if is_shared:
            self.shared_turns += 1
            self.shared_seconds += self._last_turn - began
        for change in changes:
            if state := _ENDINGS.get(change["what"]):
                self.ended[state] += sum(last - first + 1 for first, last in change["runs"])
