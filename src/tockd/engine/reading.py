"""Reads an attempt's log or output file, whichever node it ran on."""

import time

from tockd.engine.transaction import Transaction
from tockd.logs import files
from tockd.store import copies
from tockd.store.connection import Access
from tockd.store.copies import FILE, LOG, Copy
from tockd.timing.instants import SECOND
from tockd.wire.errors import NotFound, Unreachable

_PATIENCE = 10.0
_POLL_SECONDS = 0.05


def log_size(tx: Transaction, run_id: int, attempt: int) -> int:
    """Once the attempt has ended, this is the whole size on every node."""
    if copy := _log_from_elsewhere(tx, run_id, attempt):
        return copy.copied if copy.size is None else copy.size
    return files.log_size(tx.site.home.logs, run_id, attempt)


def read_log(tx: Transaction, run_id: int, attempt: int, offset: int, limit: int, *, may_wait: bool = True) -> bytes:
    """Some of that range; nothing only at the log's end. A turn may not wait, and gets a remark for what is to come."""
    if not (copy := _log_from_elsewhere(tx, run_id, attempt)):
        return files.read_log(tx.site.home.logs, run_id, attempt, offset, limit)
    if may_wait:
        return _read_or_wait(tx, copy, offset, limit)
    data = copies.read(tx.db, copy, offset, limit)
    is_short = len(data) < min(limit, (copy.size or 0) - offset)
    return data + (f"\n[tockd: the rest is still on another node; see: tockd logs {run_id}]\n".encode() * is_short)


def file_from_elsewhere(tx: Transaction, run_id: int, attempt: int) -> Copy | None:
    """The output file that an attempt has left on another node, if any."""
    copy = copies.find(tx.db, (run_id, attempt, FILE)) if tx.site.home_id else None
    return copy if copy and copy.home != tx.site.home_id else None


def read_output_file(tx: Transaction, copy: Copy, offset: int, limit: int) -> bytes:
    """Some of that range; nothing only at the file's end."""
    if copy.fault:
        raise NotFound(f"the file of run {copy.run_id} is on another node, and cannot be had here: {copy.fault}")
    return _read_or_wait(tx, copy, offset, limit)


def _log_from_elsewhere(tx: Transaction, run_id: int, attempt: int) -> Copy | None:
    copy = copies.find(tx.db, (run_id, attempt, LOG)) if tx.site.home_id else None
    is_here = copy and copy.home == tx.site.home_id and files.log_size(tx.site.home.logs, run_id, attempt)
    return None if is_here else copy


def _read_or_wait(tx: Transaction, copy: Copy, offset: int, limit: int) -> bytes:
    if (data := copies.read(tx.db, copy, offset, limit)) or offset >= (copy.size or 0):
        return data
    missing = f"the {copy.part} of run {copy.run_id} has {copy.size:,} bytes, and the store has only {copy.copied:,}"
    if copy.fault:
        raise NotFound(f"{missing}: {copy.fault}")
    peer = next((peer for peer in tx.peers if peer.home == copy.home), None)
    is_heard = peer and peer.expected_by is None and tx.now - peer.seen_at < _PATIENCE * SECOND
    until = time.monotonic() + (_PATIENCE if is_heard else 0)
    while time.monotonic() < until:
        time.sleep(_POLL_SECONDS)
        # This transaction's snapshot would never show it.
        if data := tx.site.database.transact(Access.READ, lambda db, _: copies.read(db, copy, offset, limit)):
            return data
    where = f'the node "{peer.name}"' if peer else "the home that ran it"
    raise Unreachable(f"{missing}: the rest is on {where}, which has yet to send it")
