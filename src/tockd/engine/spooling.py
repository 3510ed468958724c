"""Notes in the turn what attempts have left on this node's disk, so that other nodes can read it and prune it."""

import json
import os
import stat
from collections.abc import Iterable, Sequence
from typing import Any

from tockd.engine.accounts import account_for
from tockd.engine.transaction import Transaction
from tockd.logs.files import log_path, step_folder
from tockd.logs.output_files import open_unchanged, stamp_of
from tockd.model.run import Lot, Run
from tockd.model.states import WAITING
from tockd.store import copies
from tockd.store.connection import Row
from tockd.store.copies import FILE, LOG, Copy
from tockd.timing.instants import SECOND
from tockd.wire.errors import Error

LARGEST_FILE = 100 << 20
_SMALL = 16 * 1024  # costs less to store at once than to leave for the copier
_MOST_SMALL_IN_LOT = 100
_CLOCKS_DIFFER_BY = 2 * SECOND
_LITTER_LIFETIME = 30 * 86_400 * SECOND


def note_outputs(tx: Transaction, lot: Lot, outcomes: Iterable[list[Any]]) -> None:
    """With the outcomes themselves, so that whoever sees a run as ended knows how long its log is."""
    site, run = tx.site, lot.run
    attempt, found = run.attempt + (run.state == WAITING), list[Copy]()
    for run_id, _, ended_at, result, _ in outcomes:
        if os.access(path := log_path(site.home.logs, run_id, attempt), os.F_OK):
            found.append(_measured(Copy(run_id, attempt, LOG, site.home_id), path, len(found) < _MOST_SMALL_IN_LOT))
        elif len(lot.ids) == 1 and os.access(step_folder(site.home.files, run_id), os.F_OK):
            found.append(Copy(run_id, attempt, LOG, site.home_id, size=0))  # for the pruning of that folder
        if result and '"file"' in result and (named := _file_named(tx, run, result)):
            found.append(_file(tx, run, Copy(run_id, attempt, FILE, site.home_id), named, ended_at))
    if found:
        copies.save(tx.db, found)
        if any(copy.copied < (copy.size or 0) for copy in found):
            tx.after_commit.append(site.copier.stir)


def _file_named(tx: Transaction, run: Run, result: str) -> str | None:
    node = tx.definition(run.definition).node(run.path)
    if node.action != "sql" and "file" not in node.read_by_others:
        return None
    path = named.get("file") if isinstance(named := json.loads(result), dict) else None
    return path if isinstance(path, str) and os.path.isabs(path) and "\0" not in path else None


def _file(tx: Transaction, run: Run, copy: Copy, path: str, ended_at: int) -> Copy:
    copy = copy._replace(path=json.dumps(path), size=0)
    try:
        found, account = os.stat(path), account_for(tx, run)
    except (OSError, UnicodeError, Error) as error:
        return copy._replace(fault=f"its node could not read it: {getattr(error, 'strerror', None) or error}")
    if not stat.S_ISREG(found.st_mode) or (account and found.st_uid != account.uid):
        return copy._replace(fault="it is not a plain file of its step's own")
    if found.st_mtime_ns // 1000 > ended_at + _CLOCKS_DIFFER_BY:
        return copy._replace(fault="it has been changed since its step ended")
    copy = copy._replace(stamp=stamp_of(found), size=found.st_size)
    if found.st_size > LARGEST_FILE:
        return copy._replace(fault=f"it is larger than the {LARGEST_FILE >> 20} MB that are copied between nodes")
    return _measured(copy, path, may_read=True)


def _measured(copy: Copy, path: str, may_read: bool) -> Copy:
    try:
        with open_unchanged(path, copy.stamp) as file:
            size = os.fstat(file).st_size
            data = os.read(file, size) if may_read and size <= _SMALL else None
    except OSError as error:
        return copy._replace(size=copy.size or 0, fault=f"its node could not read it: {error.strerror}")
    if data is None:
        return copy._replace(size=size)
    return copy._replace(size=len(data), copied=len(data), whole=copies.pack(data))


def expect_log(tx: Transaction, run: Run, home: str) -> None:
    """Of an attempt that is given up on: if its node comes back, it copies the rest, and hears of the pruning."""
    if not copies.find(tx.db, (run.id, run.attempt, LOG)):
        copies.save(tx.db, [Copy(run.id, run.attempt, LOG, home)])


def remove_copies(tx: Transaction, deleted: Sequence[Row]) -> None:
    """`deleted` has each run's id and count of attempts. The other nodes are left word of what to remove."""
    attempts = {row[0]: row[1] for row in deleted if row[1]}
    litter: dict[str, dict[int, int]] = {}
    for run_id, part, home in copies.delete(tx.db, attempts):
        for holder in {home, *(peer.home for peer in tx.peers if part == FILE)} - {tx.site.home_id}:
            litter.setdefault(holder, {})[run_id] = attempts[run_id]
    for holder, its_runs in litter.items():
        copies.add_litter(tx.db, holder, its_runs, tx.now)
    if litter:
        copies.forget_litter_before(tx.db, tx.now - _LITTER_LIFETIME)
