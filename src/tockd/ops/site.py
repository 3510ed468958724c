"""Operations on the site as a whole: its queues, its event log and its scheduler."""

import contextlib
import os
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.stopping import recall
from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, QueueLimit, Rate, RunId, Shape, Text
from tockd.model.run import DEFAULT_QUEUE
from tockd.model.states import HELD, RUNNING, WAITING
from tockd.ops.event_access import visible_events
from tockd.ops.registry import Nothing, operation
from tockd.ops.service import Call
from tockd.ops.views import time_view
from tockd.store import claims, events, listings, queues, runs, site_pause
from tockd.store.connection import Access
from tockd.store.queues import QueueSwitches
from tockd.wire.errors import Conflict, Unreachable
from tockd.wire.machine import this_machine


@operation("queue.list", "GET /queues", "viewer", Access.READ)
def list_queues(tx: Transaction, request: Nothing) -> Any:
    switches = queues.every(tx.db)
    names = {DEFAULT_QUEUE, *switches, *tx.site.settings.queues, *listings.queues_in_use(tx.db)}
    hidden = listings.hidden_counts(tx.db, tx.caller, (RUNNING, WAITING, HELD))
    return [
        _queue_view(tx, name, switches.get(name, QueueSwitches()))
        | {
            state: runs.count_in_queue(tx.db, name, state) - hidden.get((name, state), 0)
            for state in (RUNNING, WAITING, HELD)
        }
        for name in sorted(names)
    ]


class QueueChange(Shape):
    name: Name
    paused: bool = False
    # An explicit null goes back to what config.yaml says.
    limit: QueueLimit | None = None
    rate: Rate | None = None


@operation("queue.set", "PATCH /queues/{name}", "operator", Access.WRITE)
def set_queue(tx: Transaction, request: QueueChange) -> Any:
    """Changes only what is given."""
    changes = request.model_dump(exclude_unset=True, exclude={"name"})
    new = queues.get(tx.db, request.name)._replace(**changes)
    queues.save(tx.db, request.name, new._replace(next_at=None) if "rate" in changes else new)
    tx.record("queue.changed", queue=request.name, **changes)
    tx.made_ready()
    for claim in claims.of_home(tx.db, tx.site.home_id):
        if claim.ahead and claim.queue == request.name:
            recall(tx, claim)
    return _queue_view(tx, request.name, new)


def _queue_view(tx: Transaction, name: str, stored: QueueSwitches) -> dict[str, Any]:
    switches = stored.over(tx.site.settings.queue(name))
    return {"name": name, "paused": bool(switches.paused), "limit": switches.limit, "rate": switches.rate}


class EventPage(Shape):
    after: RunId | None = None  # without it, the latest
    limit: Annotated[int, Field(ge=1, le=10_000)] = 50


@operation("event.list", "GET /events", "viewer", Access.READ)
def list_events(tx: Transaction, request: EventPage) -> Any:
    """Oldest first. The changes of one transaction share a `seq`, and `limit` counts transactions."""
    after = events.last_seq(tx.db) - request.limit if request.after is None else request.after
    while rows := events.after(tx.db, after, request.limit):
        # An empty page would look like the end to one who follows, and may be only a stretch of hidden events.
        if (shown := visible_events(tx, rows)) or request.after is None:
            return shown
        after = rows[-1][0]
    return []


@operation("site.status", "GET /status", "viewer", None)
def status(call: Call, request: Nothing) -> Any:
    site, engine = call.service.site, call.service.engine
    if engine is None:
        raise Unreachable(f"no scheduler is running for {site.home.path}")
    pause = None
    with contextlib.suppress(Unreachable):  # status must answer while the store is down
        pause = None if engine.trouble else call.service.read(lambda tx: site_pause.get(tx.db))
    return {
        "paused": pause and str(pause),
        "pid": os.getpid(),
        "started_at": time_view(engine.started_at),
        "url": engine.url,
        "warning": engine.warning,
        "node": site.node,
        "home": site.home.path,
        "store": "postgresql" if site.database.url else "sqlite",
        "slots": engine.pool.slots,
        "busy": len(engine.pool.busy),
        "turns": {"count": engine.tally.turns, "seconds": engine.tally.seconds},
        "shared_turns": {"count": engine.tally.shared_turns, "seconds": engine.tally.shared_seconds},
        "trouble": engine.trouble,
        "settings_fault": site.settings_fault,
    }


@operation("site.reload", "POST /reload", "admin", None)
def reload(call: Call, request: Nothing) -> Any:
    """Starts this scheduler again, on new settings and code. It is done when the status has another `started_at`."""
    before, engine = status(call, request), call.service.engine
    if not (engine and engine.reload):
        raise Conflict('only a scheduler that "tockd serve" or "tockd start" has started can reload')
    engine.reload()
    return {"pid": before["pid"], "started_at": before["started_at"]}


class Whereabouts(Shape):
    machine: Text | None = None
    folder: Text | None = None


@operation("site.locate", "POST /locate", "author", None)
def locate(call: Call, request: Whereabouts) -> Any:
    """Tells a client what of its surroundings the scheduler shares."""
    return {"same_machine": request.machine == this_machine(), "has_folder": os.path.isdir(request.folder or "")}
