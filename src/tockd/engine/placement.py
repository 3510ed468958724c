"""Where an action may run: on a node with its labels and its interpreter, and beside the earlier steps of its run."""

from typing import NamedTuple

from tockd.engine.transaction import Transaction
from tockd.engine.transitions import update
from tockd.model.node import Node
from tockd.model.run import Lot, Run
from tockd.store import runs
from tockd.store.nodes import Peer


class Place(NamedTuple):
    labels: list[str]
    interpreter: str | None
    kept_on: str | None  # the node of its run's earlier steps, whose files it may need
    may_move: bool

    @property
    def words(self) -> str:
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
        if self.kept_on == site.node and not (self.labels or self.interpreter):
            return True
        labels, interpreters = site.settings.labels, [*site.settings.interpreters]
        return self.suits(tx, Peer(site.home_id, site.node, 0, 0, 0, labels, interpreters, ""))


def may_be_placed(tx: Transaction, run: Run, node: Node) -> bool:
    settings = node.settings
    return run.kind == "action" and bool(
        settings.labels or (tx.site.home_id and (run.parent_id or settings.interpreter))
    )


def place_of(tx: Transaction, run: Run, node: Node) -> Place:
    settings, anchor = node.settings, _anchor(tx, run, node)
    interpreter = settings.interpreter[0] if settings.interpreter and "/" not in settings.interpreter[0] else None
    return Place([*settings.labels], interpreter, anchor.node if anchor else None, settings.on_lost == "retry")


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
