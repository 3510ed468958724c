"""The turn: one transaction in which every duty that has work does it, and the agenda that says which have."""

import math
import time

from tockd.engine.aftermath import follow_through
from tockd.engine.claiming import Backlog, claim, claim_hooks
from tockd.engine.deadlines import check_deadlines
from tockd.engine.leasing import feed_consuming_jobs
from tockd.engine.mailbox import Request
from tockd.engine.ownership import reconcile, tidy_files
from tockd.engine.pool import Pool
from tockd.engine.pruning import prune
from tockd.engine.schedules import fire_schedules, replan
from tockd.engine.settling import settle
from tockd.engine.timers import fire_timers
from tockd.engine.transaction import ANY_QUEUE, Transaction
from tockd.engine.vacuum_watch import VacuumWatch
from tockd.engine.waking import LOAD, wake_tree
from tockd.engine.workers import Report
from tockd.store import events, jobs, line, site_pause
from tockd.timing.instants import SECOND

# How often to look for what other processes have done. It also bounds the harm of a clock that jumps.
_LOOK_SECONDS = 0.5
_LONE_LOOK_SECONDS = 0.1
_HOUSEKEEPING_SECONDS = 2.0


class Agenda:
    """What the engine knows between turns, so that a duty with nothing to do costs no query."""

    def __init__(self) -> None:
        self.trusted = False  # False at the start, and after a turn that failed
        self.paused: site_pause.Pause | None = None
        self.vacuum_watch = VacuumWatch()
        self.backlog = Backlog.MORE
        self.timer_at: float = math.inf  # by the store's clock
        self.schedule_at: float = math.inf
        self.deadline_at: float = math.inf
        self.rate_allows_at: float = math.inf
        self.mail_waits = False  # for a job that consumes its queue
        self.settings_seen: object = None
        self.replanned_to: int | None = None  # a job's id, while all are being planned under new settings
        self.look_at = 0.0  # by the monotonic clock
        self.housekeeping_at = 0.0

    def rest(self, clock: float) -> None:
        self.timer_at = self.schedule_at = self.deadline_at = self.rate_allows_at = math.inf
        self.backlog, self.housekeeping_at = Backlog.NONE, clock + _HOUSEKEEPING_SECONDS
        if self.replanned_to is not None:  # to begin again when the pause is over
            self.replanned_to = self.settings_seen = None

    def seconds_to_next(self, now: int) -> float:
        if self.backlog is Backlog.MORE or self.replanned_to is not None:
            return 0
        by_store = (min(self.timer_at, self.schedule_at, self.deadline_at, self.rate_allows_at) - now) / SECOND
        return max(0, min(by_store, min(self.look_at, self.housekeeping_at) - time.monotonic()))


def take_turn(
    tx: Transaction, agenda: Agenda, pool: Pool, root_id: int | None, reports: list[Report], requests: list[Request]
) -> Transaction:
    """With `root_id` the engine is a lone one: it fires no schedules, prunes nothing and starts only that tree."""
    clock = time.monotonic()
    looking = clock >= agenda.look_at or not agenda.trusted
    if looking:
        agenda.look_at = clock + (_LONE_LOOK_SECONDS if root_id else _LOOK_SECONDS)
        _look_around(tx, agenda, pool, root_id)
        reports = [*reports, *pool.reports()]  # what ended unseen must be known before timers and schedules fire
    for report in reports:
        settle(tx, pool, report)
    follow_through(tx)
    for request in requests:
        _do(tx, request)
    if tx.timers_changed or looking:
        _read_timers(tx, agenda, root_id)
    if agenda.paused:  # outcomes and requests are recorded, but nothing fires, starts or is pruned
        agenda.rest(clock)
        return tx
    if agenda.timer_at <= tx.now:
        fire_timers(tx)
        follow_through(tx)
    if agenda.schedule_at <= tx.now:
        fire_schedules(tx)
    if agenda.deadline_at <= tx.now:
        check_deadlines(tx)
    if agenda.replanned_to is not None:
        agenda.replanned_to = replan(tx, agenda.replanned_to)
    follow_through(tx)
    if root_id is None and (tx.mail or agenda.mail_waits):
        agenda.mail_waits = feed_consuming_jobs(tx)
    ended_before = len(tx.ended)
    if tx.best_ready is not None and not pool.free_slots:
        pool.recall_blocks_below(tx.best_ready)
    if tx.best_ready is not None or looking or agenda.backlog is not Backlog.NONE:
        agenda.backlog = claim(tx, pool, root_id)
    if agenda.mail_waits and len(tx.ended) > ended_before:
        agenda.backlog = Backlog.MORE  # runs that needed no worker have made room, and no report will bring a turn
    if looking and not pool.free_slots:
        claim_hooks(tx, pool, root_id)
    agenda.rate_allows_at = tx.rate_allows_at
    if clock >= agenda.housekeeping_at:
        more = root_id is None and _keep_house(tx, pool)
        agenda.housekeeping_at = 0 if more else clock + _HOUSEKEEPING_SECONDS
    if tx.timers_changed:
        _read_timers(tx, agenda, root_id)
    return tx


def _look_around(tx: Transaction, agenda: Agenda, pool: Pool, root_id: int | None) -> None:
    reconcile(tx, pool, root_id, afresh=not agenda.trusted)
    tx.site.refresh_settings()
    if agenda.settings_seen != tx.site.settings_stamp or not agenda.trusted:
        agenda.settings_seen, agenda.replanned_to = tx.site.settings_stamp, None if root_id else 0
        tx.stirred.add((LOAD, ""))
    if root_id:
        wake_tree(tx, root_id)
    agenda.trusted = True
    tx.mail.add(ANY_QUEUE)  # another process may have published
    tx.site.vault.refresh(tx.db)
    if root_id is None:
        agenda.vacuum_watch.look(tx)
    if not tx.db.appends_take_the_lock:
        events.number_the_rest(tx.db)


def _do(tx: Transaction, request: Request) -> None:
    try:
        request.result = tx.on_behalf_of(request.caller, request.work)
    except tx.db.faults:
        raise
    except Exception as error:
        request.error = error


def _read_timers(tx: Transaction, agenda: Agenda, root_id: int | None) -> None:
    agenda.paused = site_pause.get(tx.db)
    agenda.timer_at = line.next_due(tx.db) or math.inf
    if root_id is None:
        agenda.schedule_at, agenda.deadline_at = (instant or math.inf for instant in jobs.next_due(tx.db))
    tx.timers_changed = False


def _keep_house(tx: Transaction, pool: Pool) -> bool:
    tidy_files(tx, pool)
    tx.after_commit.append(pool.retire_idle)
    return prune(tx)
