"""Where an action may run: on a node with its labels and its interpreter, and beside the earlier steps of its run."""

from typing import NamedTuple

from tockd.engine.handing_on import has_arrived
from tockd.engine.scope import Scope
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import update
from tockd.model.node import Node
from tockd.model.run import Lot, Run
from tockd.store import runs
from tockd.store.nodes import Peer

_BOUND_TO = "node"


class Place(NamedTuple):
    labels: list[str]
    interpreter: str | None
    kept_on: str | None  # the node of its run's earlier steps, whose files it may need
    may_move: bool
    files: list[list[int]]  # the ids and attempts of earlier steps whose files it needs

    @property
    def words(self) -> str:
        if self.files and not (self.kept_on or self.labels or self.interpreter):
            return "a node that has an earlier step's file"
        if self.kept_on:
            return f'the node "{self.kept_on}", where its run began'
        wanted = [f'the label "{label}"' for label in self.labels]
        return f"a node with {' and '.join(wanted or [f'the interpreter {self.interpreter}'])}"

    def suits(self, tx: Transaction, peer: Peer) -> bool:
        if (keeper := self.keeper(tx)) and keeper.name != peer.name:
            return False
        is_named = any(self.interpreter in other.interpreters for other in tx.peers) if self.interpreter else False
        return {peer.name, *peer.labels}.issuperset(self.labels) and (
            not is_named or self.interpreter in peer.interpreters
        )

    def keeper(self, tx: Transaction) -> Peer | None:
        """Elsewhere it could meet another day's files, so it waits for a silent node unless it may be repeated."""
        peer = next((peer for peer in tx.peers if peer.name == self.kept_on), None) if self.kept_on else None
        return None if peer and peer.silent and self.may_move else peer

    def is_here(self, tx: Transaction) -> bool:
        site = tx.site
        if self.kept_on == site.node and not (self.labels or self.interpreter or self.files):
            return True
        labels, interpreters = site.settings.labels, [*site.settings.interpreters]
        suits = self.suits(tx, Peer(site.home_id, site.node, 0, 0, 0, labels, interpreters, ""))
        return suits and sum(not has_arrived(tx, *file) for file in self.files) == 0  # asks for them all at once


def bound_here(tx: Transaction) -> dict[str, list[str]]:
    """For the scope of a run that concerns this very machine: a file on its own disk, or its boot."""
    return {_BOUND_TO: [tx.site.home_id, tx.site.node]} if tx.site.home_id else {}


def may_be_placed(tx: Transaction, run: Run, node: Node) -> bool:
    settings = node.settings
    return run.kind == "action" and bool(
        settings.labels or (tx.site.home_id and (run.parent_id or settings.interpreter or _BOUND_TO in run.seen))
    )


def place_of(tx: Transaction, run: Run, node: Node) -> Place:
    settings, anchor = node.settings, _anchor(tx, run, node)
    interpreter = settings.interpreter[0] if settings.interpreter and "/" not in settings.interpreter[0] else None
    labels, is_shared = [*settings.labels], bool(tx.site.home_id)
    if is_shared and not settings.placed_at and _BOUND_TO in (seen := run.seen):
        home, name = seen[_BOUND_TO]
        labels.append(next((peer.name for peer in tx.peers if peer.home == home), name))
    files = Scope(tx, run, node).files_read() if is_shared and run.parent_id and node.is_dynamic else []
    return Place(labels, interpreter, anchor.node if anchor else None, settings.on_lost == "retry", files)


def keep_the_rest_here(tx: Transaction, run: Run, node: Node) -> None:
    if (anchor := _anchor(tx, run, node)) and anchor.node != tx.site.node:
        update(tx, Lot.of(anchor), node=tx.site.node)


def _anchor(tx: Transaction, run: Run, node: Node) -> Run | None:
    """The group whose steps share one node: the nearest that has a `node` key, or else the whole run."""
    path = node.settings.placed_at
    if not tx.site.home_id or path == run.path:
        return None
    while run.path != path:
        run = runs.get(tx.db, (run.parent_id if path else run.root_id) or 0)
    return run
