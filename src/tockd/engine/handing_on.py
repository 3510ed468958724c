"""Gives a step the output file of an earlier step that ran on another node, or the reason that it cannot have it."""

import json
import os
from collections.abc import Iterator

from tockd.engine.accounts import account_for
from tockd.engine.reading import file_from_elsewhere
from tockd.engine.transaction import Transaction
from tockd.logs.output_files import fetched_path, stamp_of
from tockd.model.node import Node
from tockd.model.run import Run
from tockd.model.slots import Slot
from tockd.store.copies import Copy
from tockd.wire.errors import Invalid


def reads_file(slot: Slot, name: str) -> bool:
    return any(("steps", name, "file")[: len(reference)] == reference[:3] for reference in slot.source.references)


def has_arrived(tx: Transaction, run_id: int, attempt: int) -> bool:
    """Whether there is nothing more to wait for. If the store has it, this node begins to fetch it."""
    copy = file_from_elsewhere(tx, run_id, attempt)
    if not copy or copy.fault or copy.whole is not None or copy.key in tx.site.copier.unfetchable:
        return True
    if os.path.exists(_path_here(tx, copy)):
        return True
    if copy.copied == copy.size:
        tx.site.copier.fetch(copy)
    return False


def file_for(tx: Transaction, reader: Run, node: Node, step: Run, source: Node, path: str) -> str:
    """Where `reader` finds the file that `step` left at `path`."""
    if node.kind != "action":  # it only passes the path on, as a parameter
        places = {inner.settings.placed_at for inner in _within(node)}
        if tx.site.home_id and places != {source.settings.placed_at} and len(tx.peers) > 1:
            raise Invalid(f'the file of "{source.name}" is passed on as a path, which means nothing on another node')
        return path
    if not (copy := file_from_elsewhere(tx, step.id, step.attempt)):
        return path
    fault = copy.fault or tx.site.copier.unfetchable.pop(copy.key, None)
    if not fault and account_for(tx, reader):
        fault = "copies are kept in the home, which is closed to this job's account"
    if not fault and not os.path.exists(_path_here(tx, copy)):
        fault = _write_out(tx, copy)
    if not fault:
        return _path_here(tx, copy)
    if _is_in_shared_folder(copy, path):
        return path
    raise Invalid(f'the file of "{source.name}" is on the node "{step.node}", and cannot be had here: {fault}')


def _path_here(tx: Transaction, copy: Copy) -> str:
    return fetched_path(tx.site.home.files, copy.run_id, copy.attempt, json.loads(copy.path or ""))


def _write_out(tx: Transaction, copy: Copy) -> str | None:
    if copy.whole is None:
        return "it has yet to be copied"
    try:
        tx.site.copier.write_out(copy)
    except OSError as error:
        return f"it cannot be written on this node: {error.strerror}"
    return None


def _is_in_shared_folder(copy: Copy, path: str) -> bool:
    try:
        return stamp_of(os.stat(path)) == copy.stamp
    except (OSError, ValueError):
        return False


def _within(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _within(child)
