"""Duty: delayed runs and retries that have fallen due, and groups whose time is up."""

from tockd.engine.stopping import stop
from tockd.engine.transaction import Transaction
from tockd.model.outcome import TIMEOUT
from tockd.store import line, runs

_MOST_IN_TURN = 2000


def fire_timers(tx: Transaction) -> None:
    for awaits in (line.TIME, line.RETRY):
        if line.wake(tx.db, awaits, tx.now, _MOST_IN_TURN):
            tx.made_ready()
    for group_id in line.timed_out_groups(tx.db, tx.now, _MOST_IN_TURN):
        entry = line.holding(tx.db, group_id)
        if entry and entry[2] == line.TIMEOUT:  # an enclosing group's alarm may have ended it just now
            line.drop(tx.db, [group_id])
            stop(tx, runs.get(tx.db, group_id), TIMEOUT)
    tx.timers_changed = True
