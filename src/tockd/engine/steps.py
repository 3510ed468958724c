"""Gives a group's steps their runs: new ones or, in a resumed group, the earlier ones reopened."""

from collections.abc import Sequence

from tockd.engine.transaction import Transaction
from tockd.engine.transitions import announce, line_up, transition
from tockd.model import flow
from tockd.model.node import Node
from tockd.model.resuming import is_same_work
from tockd.model.run import Lot, Run
from tockd.model.states import SKIPPED, WAITING
from tockd.store import runs

_CLEARED = (
    "reason",
    "exit_code",
    "signal",
    "error",
    "result",
    "output",
    "messages",
    "notes",
    "started_at",
    "ended_at",
    "stopping",
    "forced",
)


def start_steps(tx: Transaction, group: Run, nodes: Sequence[Node], params: str | None = None) -> None:
    """`params` replaces the group's own, for a step of the library."""
    for node, number in zip(nodes, tx.db.new_ids(len(nodes)) if nodes else (), strict=True):
        step = step_of(tx, group, node, number)
        step.params = params or step.params
        if earlier := _to_reopen(tx, group, node):
            reopen_as(tx, earlier, step, group.resuming)
        else:
            add_step(tx, step)


def skip_steps(tx: Transaction, group: Run, nodes: Sequence[Node], reason: str) -> None:
    if nodes := [node for node in nodes if node.role == "step" and not _to_reopen(tx, group, node)]:
        ids = tx.db.new_ids(len(nodes))
        like = step_of(tx, group, nodes[0], ids[0])
        like.state, like.reason, like.ended_at, like.queue = SKIPPED, reason, tx.now, None
        varying = {name: [getattr(node, name) for node in nodes] for name in ("path", "name", "kind")}
        runs.insert(tx.db, like, {"id": ids, "ordinal": ids, **varying})
        announce(tx, Lot(like, ids))


def kept_steps(tx: Transaction, group: Run, node: Node) -> set[int]:
    """The steps that a resumed group does not repeat."""
    if group.resuming is None:
        return set()
    earlier = {step.path: step for step in runs.children(tx.db, group.id)}
    kept = {
        child.index
        for child in node.children
        if (step := earlier.get(child.path)) and flow.needs_no_repeat(child, step.state, step.reason)
        if not child.contains(group.resuming) and (child.role != "source" or _is_run_of(tx, step, child))
    }
    return kept - flow.to_do_afresh(node, group.resuming)


def add_step(tx: Transaction, step: Run) -> None:
    lot = Lot.of(step)
    runs.insert(tx.db, step, {"id": lot.ids})
    announce(tx, lot)
    line_up(tx, lot)


def reopen_as(tx: Transaction, earlier: Run, fresh: Run, again_from: str | None) -> None:
    names = ("definition", "kind", "ordinal", "due_at", "queue", "priority", "params", "timeout_at", "driver_id")
    reopen(tx, earlier, again_from or "", **{name: getattr(fresh, name) for name in names})


def reopen(tx: Transaction, run: Run, again_from: str, **changes: object) -> None:
    """Puts a run that has ended back in line, under the same id. Its last attempt stays on record."""
    if run.started_at is not None and run.attempt:
        runs.add_attempt(tx.db, run.id, {name: getattr(run, name) for name in runs.ATTEMPT_FIELDS})
    if (digest := str(changes.get("definition", run.definition))) != run.definition:
        old, new = (tx.definition(one).node(run.path) for one in (run.definition, digest))
        changes["progress"] = run.progress if is_same_work(old, new) else None
    afresh = dict.fromkeys(_CLEARED) | {"resumed_at_attempt": run.attempt, "losses": 0, "resuming": again_from}
    transition(tx, Lot.of(run), WAITING, None, **afresh | changes)
    line_up(tx, Lot.of(run))


def step_of(tx: Transaction, group: Run, node: Node, number: int) -> Run:
    return Run(
        id=number,
        ordinal=number,
        kind=node.kind,
        definition=group.definition,
        path=node.path,
        date=group.date,
        due_at=min(group.due_at, tx.now),  # so that work which has begun goes before work that came later
        owner=group.owner,
        created_by=group.created_by,
        created_at=tx.now,
        name=node.name or group.name,
        queue=node.queue,
        priority=group.priority if node.priority is None else node.priority,
        parent_id=group.id,
        root_id=group.root_id or group.id,
        driver_id=group.driver_id,
        job=group.job,
        params=group.params,
        scope=group.scope,
        scheduled_at=group.scheduled_at,
        timeout_at=None if node.role == "always" else group.timeout_at,  # tidying up outlasts the time limit
    )


def _is_run_of(tx: Transaction, earlier: Run, node: Node) -> bool:
    return is_same_work(tx.definition(earlier.definition).node(node.path), node)


def _to_reopen(tx: Transaction, group: Run, node: Node) -> Run | None:
    if group.resuming is None or node.parent is None or node.role == "on_failure":
        return None
    if group.resuming and node.index in flow.to_do_afresh(node.parent, group.resuming):
        return None
    earlier = runs.latest_child(tx.db, group.id, node.path)
    if not earlier or not _is_run_of(tx, earlier, node):
        return None
    # `always` goes on where it stopped, unless what it follows has been done again since.
    return None if node.role == "always" and earlier.ordinal != runs.last_ordinal(tx.db, group.id) else earlier
