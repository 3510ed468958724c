"""What the commands of one query share."""

from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from tockd.dialects.calling import Call
from tockd.timing.instants import SECOND
from tockd.wire.errors import Forbidden, Invalid

# How many objects one stored query may make or start, together with all the stored queries that come of it.
ALLOWANCE = 100_000
MAX_REPLY_LENGTH = 200 * 2**20


class Session:
    def __init__(self, call: Call, share: int | None = None) -> None:
        self.call = call
        self.share = share  # each command's part of the allowance; None unless the query is a stored one
        self.queue_is_set = False
        self._room = MAX_REPLY_LENGTH
        self._now: datetime | None = None

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self._clock()["timezone"])

    @property
    def now(self) -> datetime:
        """By the scheduler's clock, and the same throughout one command."""
        self._now = self._now or datetime.fromtimestamp(self._clock()["now"] // SECOND, self.zone)
        return self._now

    def begin_command(self) -> None:
        self._now = None

    def _clock(self) -> Any:
        return self.call("run.select", {"ids": [], "limit": 0})

    def allowance_for_each(self, count: int) -> int:
        """Of `count` objects that this command makes or starts."""
        if self.share is None or not count:
            return ALLOWANCE
        if count > self.share:
            raise Forbidden(
                f"stored NQL that comes of one query may make or start {ALLOWANCE:,} objects; its share is spent"
            )
        return (self.share - count) // count

    def counted(self, text: str) -> str:
        self._room -= len(text)
        if self._room < 0:
            raise Invalid(f"the reply is over the limit of {MAX_REPLY_LENGTH >> 20} MB; use PAGINATE or RETURN")
        return text
