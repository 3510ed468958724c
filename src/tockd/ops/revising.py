"""The operation that changes what a run does, or is said to be, and keeps its id."""

from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from tockd.engine.creating import draft
from tockd.engine.starting import APPROVAL
from tockd.engine.steps import reopen
from tockd.engine.stopping import stop
from tockd.engine.timetables import zone_of
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import leave_line, line_up, make_way, touch, transition
from tockd.model.definition import Definition, Origin
from tockd.model.fields import RunId, Shape, Text
from tockd.model.identity import RANK
from tockd.model.job import STORED_JOB_KEYS
from tockd.model.run import Lot, Run
from tockd.model.states import CANCELLED, FINAL, HELD, RUNNING, WAITING
from tockd.ops.access import require_owner
from tockd.ops.lookup import Asking, definition_of, moment, top_level_run
from tockd.ops.registry import operation
from tockd.store import definitions
from tockd.store.connection import Access
from tockd.wire.errors import Conflict, Forbidden, Invalid
from tockd.wire.framing import to_json

MAX_REVISIONS = 10_000
_FROM_DEFINITION = ("kind", "definition", "name", "queue", "params", "meta")


class Revision(Shape):
    """What is left out stays as it is."""

    id: RunId
    revision: int | None = None  # if given, it is refused when someone else has changed the run since
    job: Any = None
    meta: dict[str, Any] | None = None
    at: Text | None = None
    state: Literal["held", "waiting", "cancelled"] | None = None


class Revise(Shape):
    runs: Annotated[list[Revision], Field(min_length=1, max_length=MAX_REVISIONS)]
    origin: Origin = Field(default_factory=Origin)
    _definitions: list[Definition | None] = PrivateAttr()

    @model_validator(mode="after")
    def _compile(self, info: ValidationInfo) -> Self:
        asking = cast(Asking, info.context)
        self._definitions = [
            None if one.job is None else definition_of(one.job, self.origin, asking) for one in self.runs
        ]
        for definition in filter(None, self._definitions):
            for key in (*STORED_JOB_KEYS, "batch", "mode", "group"):
                if key in definition.mapping:
                    raise Invalid.listing([((key,), "cannot be given to a run that exists")])
        return self


@operation("run.revise", "POST /runs/revise", "operator", Access.WRITE)
def revise(tx: Transaction, request: Revise) -> Any:
    """Changes all the runs or none. `job` and `meta` are for an author who owns the run, or an admin.

    A run that has ended starts afresh when it is made `held` or `waiting`. Of a running one only `meta` can change.
    """
    for given, definition in zip(request.runs, request._definitions, strict=True):
        run = top_level_run(tx, given.id)
        _check(tx, run, given)
        _revise(tx, run, given, definition)
    return [one.id for one in request.runs]


def _check(tx: Transaction, run: Run, given: Revision) -> None:
    if given.job is not None or given.meta is not None:
        if RANK[tx.caller.role] < RANK["author"]:
            raise Forbidden(f"to rewrite a run needs the role author, and {tx.actor} has the role {tx.caller.role}")
        require_owner(tx, run, f"rewrite run {run.id}")  # `meta` too, since a dialect makes commands from it
    if given.revision not in (None, run.revision):
        raise Conflict(f"run {run.id} has been changed by {run.changed_by} since revision {given.revision}")
    if given.job is None and given.at is None and given.state is None:
        return
    if run.kind == "message" or run.batch_id:
        raise Conflict(f"run {run.id} is a message or belongs to a batch, so only its meta can change")
    has_begun = run.state not in FINAL and run.attempt > run.resumed_at_attempt
    if run.state == RUNNING or run.reason == APPROVAL or (has_begun and given.job is not None):
        raise Conflict(f"run {run.id} has begun; cancel it first, or let it end")
    if run.state in FINAL and given.job is not None and given.state not in (HELD, WAITING):
        raise Conflict(f"run {run.id} has ended, and keeps the definition that it ran unless it is started again")


def _revise(tx: Transaction, run: Run, given: Revision, definition: Definition | None) -> None:
    changes: dict[str, Any] = {}
    if definition:
        tx.site.catalogue.store(tx.db, definition, tx.definition(run.definition).sealed_environment)
        params = {name: text for name, text in run.param_texts().items() if name in definition.job.params}
        fresh = draft(tx, definition, params)
        changes = {name: getattr(fresh, name) for name in _FROM_DEFINITION} | {"progress": None, "resuming": None}
        changes["priority"] = run.priority if definition.job.priority is None else fresh.priority
        definitions.add_later_use(tx.db, definition.digest, run.id)
    if given.meta is not None:
        try:
            changes["meta"] = to_json(given.meta)
        except ValueError as error:
            raise Invalid.listing([(("meta",), f"holds something that is not JSON: {error}")]) from None
    if given.at is not None:
        changes["due_at"] = moment(tx, given.at, zone_of(tx, definition or tx.definition(run.definition)))
    tx.record("run.edited", runs=[[run.id, run.id]], changed=sorted(given.model_fields_set - {"id", "revision"}))
    if run.state in FINAL and given.state in (HELD, WAITING):
        reopen(tx, run, "", resuming=None, progress=None, timeout_at=None, driver_id=None)
    if run.state in FINAL or not (definition or given.at or given.state):
        touch(tx, run, **changes)
        return
    if run.state == WAITING and not leave_line(tx, run):
        raise Conflict(f"run {run.id} is about to start")
    touch(tx, run, **changes)
    if given.state in (HELD, WAITING) and given.state != run.state:
        transition(tx, Lot.of(run), given.state)
    make_way(tx, run)
    if run.state == WAITING:
        line_up(tx, Lot.of(run))
    if given.state == CANCELLED:
        stop(tx, run, CANCELLED)
