"""Which ledger of seen files a node keeps for a job, where several nodes watch folders of one name."""

from typing import NamedTuple

from tockd.engine.placement import bound_here
from tockd.engine.transaction import Transaction
from tockd.store import posts, watches
from tockd.store.posts import WATCH


class NodesLedger(NamedTuple):
    id: int
    others: frozenset[int] = frozenset()
    is_relieved: bool = False  # another node has taken over
    is_local: bool = False  # its folders are on this node's own disk

    @classmethod
    def of(cls, tx: Transaction, job_id: int) -> "NodesLedger":
        every = posts.of_job(tx.db, job_id, WATCH) if tx.site.home_id else []
        if not (own := next((post for post in every if post.home == tx.site.home_id), None)):
            return cls(job_id)
        return cls(
            own.ledger, frozenset(post.ledger for post in every) - {own.ledger}, not own.on_duty, bool(own.place)
        )

    def is_news(self, tx: Transaction, path: str, was: str | None, version: str | None) -> bool:
        """One folder may have two ledgers, as when a node is the others' file server. Its files still fire once."""
        alike = [other for other in self.others if _same(watches.version_of(tx.db, other, path), version or was)]
        for other in alike if version is None else ():
            watches.forget(tx.db, other, path)  # so that no other node reports the deletion
        return not (version and alike)

    def scope(self, tx: Transaction) -> dict[str, list[str]]:
        return bound_here(tx) if self.is_local else {}


def _same(one: str | None, other: str | None) -> bool:
    """By size, last write and inode: a network mount may not tell the time of birth."""
    return bool(one and other and one.split(":")[:3] == other.split(":")[:3])
