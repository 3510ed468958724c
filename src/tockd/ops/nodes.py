"""Operations on the nodes that share the store."""

from typing import Any

from tockd.engine.membership import forget
from tockd.engine.transaction import Transaction
from tockd.model.fields import Name, Shape
from tockd.ops.registry import Nothing, operation
from tockd.ops.views import View, time_view
from tockd.store import claims, nodes
from tockd.store.connection import Access
from tockd.store.nodes import Peer
from tockd.timing.instants import SECOND
from tockd.wire.errors import Conflict, NotFound, did_you_mean


class OneNode(Shape):
    name: Name


class Drain(OneNode):
    draining: bool


@operation("node.list", "GET /nodes", "viewer", Access.READ)
def list_nodes(tx: Transaction, request: Nothing) -> Any:
    return [_view(tx, peer) for peer in tx.peers]


@operation("node.drain", "PATCH /nodes/{name}", "admin", Access.WRITE)
def drain(tx: Transaction, request: Drain) -> Any:
    """A draining node finishes the runs that it has begun, their later steps too, and takes no others."""
    if (peer := _named(tx, request.name)).draining != request.draining:
        nodes.save(tx.db, peer := peer._replace(draining=int(request.draining)))
        tx.record("node.draining" if peer.draining else "node.undrained", node=peer.name)
        tx.peers_changed()
    return _view(tx, peer)


@operation("node.forget", "DELETE /nodes/{name}", "admin", Access.WRITE)
def forget_node(tx: Transaction, request: OneNode) -> Any:
    """For a node that is gone for good. Its runs count as lost, and their locks are freed."""
    peer = _named(tx, request.name)
    if _state(tx, peer) == "up":
        raise Conflict(f'the node "{peer.name}" is up; drain it and stop it first')
    if not peer.home:
        raise Conflict("a site on SQLite has just this node, which finds its own runs when it starts")
    view = _view(tx, peer)
    forget(tx, peer)
    return view | {"state": "forgotten"}


def _named(tx: Transaction, name: str) -> Peer:
    by_name = {peer.name: peer for peer in tx.peers}
    if name not in by_name:
        raise NotFound(f'there is no node "{name}"{did_you_mean(name, by_name)}')
    return by_name[name]


def _state(tx: Transaction, peer: Peer) -> str:
    if peer.expected_by is not None:
        return "stopped"
    if not peer.home:  # on SQLite no one else listens, so it sends no heartbeats
        return "up" if tx.site.home.has_scheduler() else "silent"
    return "silent" if peer.silent or tx.now - peer.seen_at > tx.site.settings.silence * SECOND else "up"


def _view(tx: Transaction, peer: Peer) -> View:
    in_hand, state = claims.of_home(tx.db, peer.home), _state(tx, peer)
    return {
        "name": peer.name,
        "state": state,
        "draining": bool(peer.draining),
        "labels": peer.labels,
        "interpreters": peer.interpreters,
        "slots": peer.slots,
        "busy": len(in_hand),
        "runs": len({claim.root_id for claim in in_hand}.union(nodes.trees_kept_on(tx.db, peer.name))),
        "load": sum(claim.load for claim in in_hand),
        "load_limit": peer.load,
        "version": peer.version,
        "settings_differ": peer.differs.split(", ") if peer.differs else [],
        "started_at": time_view(peer.started_at),
        "seen_at": time_view(tx.now if state == "up" and not peer.home else peer.seen_at),
    }
