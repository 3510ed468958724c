"""The operation that searches the audit trail, from the newest change backwards."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, Shape
from tockd.model.identity import SCHEDULER
from tockd.ops.event_access import Event, visible_events
from tockd.ops.registry import operation
from tockd.store import browsing
from tockd.store.connection import Access
from tockd.wire.framing import to_json

_MOST_LOOKED_AT = 3000
_ROWS_READ = 50


class EventSearch(Shape):
    by: Name | None = None
    what: Name | None = None  # how it begins, such as "job." or "run.failed"
    about: Name | None = None  # a run's id, or a part of any detail in either letter case
    by_users: bool = False  # without what the scheduler did by itself
    before: Annotated[str, Field(pattern=r"^[0-9]{1,18}-[0-9]{1,9}$")] | None = None  # an earlier reply's `next`
    limit: Annotated[int, Field(ge=1, le=1000)] = 50

    def matches(self, change: Event) -> bool:
        if self.by not in (None, change["by"]) or not change["what"].startswith(self.what or ""):
            return False
        return not (self.by_users and change["by"] == SCHEDULER.name) and self.is_about(change)

    def is_about(self, change: Event) -> bool:
        if not (about := self.about):
            return True
        if about.isdecimal() and any(first <= int(about) <= last for first, last in change.get("runs") or ()):
            return True
        details = (value for key, value in change.items() if key not in ("runs", "seq", "at") and value is not None)
        return any(about.lower() in str(value).lower() for value in details)


class _Change(NamedTuple):
    seq: int
    place: int  # within its transaction
    at: int
    event: Event


@operation("event.search", "GET /events/search", "viewer", Access.READ)
def search_events(tx: Transaction, request: EventSearch) -> Any:
    """The matches among a bounded stretch of `events`, newest first. Until `next` is null, give it as `before`."""
    seq, place = map(int, (request.before or f"{2**62}-0").split("-"))
    found: list[Event] = []
    for count, change in enumerate(islice(_older_than(tx, seq, place), _MOST_LOOKED_AT), 1):
        if request.matches(change.event):
            shown = visible_events(tx, [(change.seq, change.at, to_json([change.event]))])
            found += filter(request.is_about, shown)  # again, since hidden runs have been taken out
        if len(found) == request.limit or count == _MOST_LOOKED_AT:
            return {"events": found, "next": f"{change.seq}-{change.place}"}
    return {"events": found, "next": None}


def _older_than(tx: Transaction, seq: int, place: int) -> Iterator[_Change]:
    top = seq
    while rows := browsing.events_down_from(tx.db, top, _ROWS_READ):
        for number, at, text in rows:
            changes = json.loads(text)[: place if number == seq else None]
            yield from (_Change(number, index, at, changes[index]) for index in reversed(range(len(changes))))
        top = rows[-1][0] - 1
