"""One transaction: its time, who acts in it, the events it makes, and what the engine must know afterwards."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tockd.model.definition import Definition
from tockd.store import events
from tockd.store.connection import Connection
from tockd.wire.framing import to_json

if TYPE_CHECKING:
    from tockd.engine.site import Site

T = TypeVar("T")

SCHEDULER = "tockd"


class Transaction:
    def __init__(self, site: "Site", db: Connection, now: int, actor: str) -> None:
        self.site = site
        self.db = db
        self.now = now
        self.actor = actor
        self.after_commit: list[Callable[[], object]] = []
        self.ended: list[list[int]] = []
        self.best_ready: int | None = None  # the highest priority of what has become ready to start
        self.timers_changed = False
        self._changes: list[dict[str, Any]] = []

    def definition(self, digest: str) -> Definition:
        return self.site.catalogue.get(self.db, digest)

    def record(self, what: str, **details: Any) -> None:
        self._changes.append({"what": what, "by": self.actor, **details})

    def made_ready(self, priority: int = 0) -> None:
        if self.best_ready is None or priority > self.best_ready:
            self.best_ready = priority

    def on_behalf_of(self, actor: str, work: Callable[["Transaction"], T]) -> T:
        """Does one request inside a turn. If it raises, it leaves no trace and the turn goes on."""
        changes, effects = len(self._changes), len(self.after_commit)
        self.db.execute("SAVEPOINT request")
        self.actor = actor
        try:
            result = work(self)
        except self.db.faults:
            raise
        except Exception:
            self.db.execute("ROLLBACK TO request")
            self.db.execute("RELEASE request")
            del self._changes[changes:], self.after_commit[effects:]
            raise
        finally:
            self.actor = SCHEDULER
        self.db.execute("RELEASE request")
        return result

    def write_events(self, holds_lock: bool) -> None:
        if self._changes:
            append = events.append if holds_lock else events.append_unnumbered
            append(self.db, self.now, to_json(self._changes))
