"""Duty: starts the best ready runs, for as many slots as are free."""

import os
from collections.abc import Callable
from enum import Enum
from functools import partial

from tockd.config.sealing import Unsealable
from tockd.engine.ending import OUT_OF_TIME, finish, unusable
from tockd.engine.lanes import Lane, Lanes
from tockd.engine.launches import Order, launch_for
from tockd.engine.loops import row_started
from tockd.engine.orders import address, order_for
from tockd.engine.pool import Pool
from tockd.engine.scope import Scope
from tockd.engine.starting import NEED_NO_WORKER, cannot_start, start
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import transition
from tockd.engine.workers import Worker
from tockd.model.definition import Definition
from tockd.model.node import Node
from tockd.model.outcome import Verdict, closed
from tockd.model.run import PAST_EVERYTHING, Lot, Run
from tockd.model.states import RUNNING
from tockd.model.templates import truth
from tockd.store import claims, line, runs
from tockd.store.claims import Claim
from tockd.wire.errors import Error

_MOST_PASSES = 10
_MOST_LOOKED_AT = 500

Start = Callable[[], None]


class Backlog(Enum):
    NONE = "nothing is ready"
    HELD_BACK = "what is ready needs a slot, or room in its queue"
    MORE = "the turn was too short for all that can start"


def claim(tx: Transaction, pool: Pool, root_id: int | None) -> Backlog:
    """With `root_id`, only that run and its steps are started."""
    for _ in range(_MOST_PASSES):
        if not pool.free_slots:
            return Backlog.HELD_BACK
        backlog = _claim_once(tx, pool, root_id)
        if backlog is not Backlog.MORE:
            return backlog
    return Backlog.MORE


def _claim_once(tx: Transaction, pool: Pool, root_id: int | None) -> Backlog:
    lanes = Lanes(tx, root_id)
    wanted = pool.free_slots
    starts: list[Start] = []
    backlog = Backlog.NONE
    for looked_at, (lane, run) in enumerate(lanes.in_order(wanted), start=1):
        definition = tx.definition(run.definition)
        if _must_wait_for_its_job(tx, run, definition) and run.job_id:
            lane.park(line.after_job(run.job_id))
        elif begin := _take(tx, pool, lane, definition):
            starts.append(begin)
        else:
            wanted = len(starts)  # no worker can be had for now
        # A trigger goes last: it may cancel other runs, which must by then be either in line or started.
        if len(starts) == wanted or looked_at == _MOST_LOOKED_AT or run.kind == "trigger":
            backlog = Backlog.MORE
            break
    lanes.save()
    best_before, tx.best_ready = tx.best_ready, None
    for begin in starts:
        begin()
    if tx.best_ready is not None:  # a group has put its first steps in line
        return Backlog.MORE
    tx.best_ready = best_before
    return Backlog.HELD_BACK if backlog is Backlog.NONE and lanes.held_back else backlog


def _must_wait_for_its_job(tx: Transaction, run: Run, definition: Definition) -> bool:
    overlap = definition.job.overlap or ("wait" if run.scheduled_at else "allow")
    if not run.job_id or run.attempt > run.resumed_at_attempt or overlap == "allow":
        return False
    return not (run.forced or 0) & PAST_EVERYTHING and runs.in_the_way_of(tx.db, run) is not None


def _take(tx: Transaction, pool: Pool, lane: Lane, definition: Definition) -> Start | None:
    """Takes the front of the lane, and returns how to start it once the line is saved."""

    def ending(verdict: Verdict) -> Start:
        return partial(finish, tx, lane.take(1)[0], verdict)

    run = lane.front()
    if definition.fault:
        return ending(unusable(definition.fault))
    node = definition.node(run.path)
    if run.parent_id and run.timeout_at and run.timeout_at <= tx.now and node.kind == "action":
        return ending(OUT_OF_TIME)
    try:
        if node.role == "context" and (when := tx.site.settings.in_context(definition.job.context).when):
            node = definition.plan.context_gate(when)
        if node.when and not run.attempt and not truth(Scope(tx, run, node).fill(node.when)):
            return ending(closed(node))
        if node.action in NEED_NO_WORKER:
            return partial(start, tx, lane.take(1)[0].run, node)
        launch = launch_for(tx, run, definition, node)
        order = order_for(tx, launch, node, run)
    except Unsealable as error:
        return ending(unusable(f"its saved environment cannot be opened: {error}"))
    except Error as error:
        return ending(cannot_start(error))
    if not (worker := pool.reserve(launch.flavour)):
        return None
    lot, inputs = lane.take(pool.pace.block_size(run.definition) if _may_go_ahead(run, node, lane) else 1)
    address(order, launch, worker.name, run.id)
    if launch.call is not None:
        order["calls"] = f"[{','.join([given or launch.call for given in inputs])}]"
    return partial(_hand_out, tx, pool, worker, lot, node, order)


def _may_go_ahead(run: Run, node: Node, lane: Lane) -> bool:
    """Only where a repeat is allowed and nothing counts the running: a block's starts are not committed one by one."""
    repeatable = node.action == "python" and node.settings.on_lost == "retry"
    return repeatable and not (lane.limited or run.parent_id or run.job_id or run.scope or node.when or node.is_dynamic)


def _hand_out(tx: Transaction, pool: Pool, worker: Worker, lot: Lot, node: Node, order: Order) -> None:
    run, ahead, token = lot.run, len(lot.ids) > 1, os.urandom(8).hex()
    order |= {"token": token, "ids": lot.ids, "ahead": ahead}
    if not ahead:
        mark_running(tx, lot, tx.now)
    claim = Claim(token, tx.site.home_id, pool.engine, worker.name, pool.boot, run.tree_id, run.queue, lot.ids, ahead)
    claims.add(tx.db, claim)
    pool.assign(worker, claim, lot, order)
    row_started(tx, run, node)


def mark_running(tx: Transaction, lot: Lot, since: int) -> None:
    transition(tx, lot, RUNNING, attempt=lot.run.attempt + 1, started_at=since, node=tx.site.node, reason=None)
