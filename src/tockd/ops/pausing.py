"""Pauses the whole site, and lets it go on."""

from typing import Any

from tockd.engine.stopping import recall
from tockd.engine.transaction import ANY_QUEUE, Transaction
from tockd.model.fields import Name, Shape
from tockd.ops.registry import Nothing, operation
from tockd.store import claims, site_pause
from tockd.store.connection import Access
from tockd.store.site_pause import Pause


class PauseRequest(Shape):
    reason: Name | None = None


@operation("site.pause", "POST /pause", "admin", Access.WRITE)
def pause_site(tx: Transaction, request: PauseRequest) -> Any:
    """Nothing starts, fires or is pruned. What is running goes on, and submits are accepted."""
    if not (pause := site_pause.get(tx.db)):
        site_pause.save(tx.db, pause := Pause(tx.now, tx.actor, request.reason))
        tx.record("site.paused", reason=request.reason)
        tx.timers_changed = True  # the engine reads the pause with its timers
        for claim in claims.of_home(tx.db, tx.site.home_id):
            if claim.ahead:
                recall(tx, claim)
    return {"paused": str(pause)}


@operation("site.unpause", "POST /unpause", "admin", Access.WRITE)
def unpause_site(tx: Transaction, request: Nothing) -> Any:
    """Instants that passed meanwhile follow each schedule's `missed`."""
    if site_pause.get(tx.db):
        site_pause.save(tx.db, None)
        tx.record("site.unpaused")
        tx.timers_changed = True
        tx.made_ready()
        tx.mail.add(ANY_QUEUE)
    return {"paused": None}
