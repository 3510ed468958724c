"""Which of the site's watches and plugins' triggers this node listens for.

A plugin's trigger has one listener in the cluster, and so has a folder. Folders of one name on several nodes' own
disks are several folders, each with its listener and its ledger.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tockd.engine.site import Site
from tockd.engine.transaction import Transaction
from tockd.model.identity import SCHEDULER
from tockd.model.watch import Watch
from tockd.store import jobs, posts
from tockd.store.connection import Access
from tockd.store.definitions import digest_of
from tockd.store.posts import WATCH, Post
from tockd.worker.processes import boot_id

Listener = dict[str, Any]

_LOCAL_DISK = re.compile(r"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|tmpfs|ramfs|overlay|vfat|exfat|ntfs3?")
_OCTAL = re.compile(r"\\(\d{3})")
_NO_LEDGER_YET = 0


class Duty:
    def __init__(self, site: Site) -> None:
        self.has_joined = False
        self._site = site
        self._changes: list[tuple[Listener, str]] = []

    def among(self, listeners: Sequence[Listener]) -> list[Listener]:
        """Those that this node is on duty for, and should stay so. Stop the others before you `change_over`."""
        mounts = _mounts()
        placed = [(listener, _place_of(listener, self._site.home_id, mounts)) for listener in listeners]
        if not placed:
            self.has_joined = True
            return []
        found = self._site.transact(Access.READ, SCHEDULER, lambda tx: list(self._posts(tx, placed)))
        self._changes = [(listener, new.place) for listener, old, new in found if new != old]
        return [listener | {"ledger": new.ledger} for listener, old, new in found if new.on_duty and new == old]

    def change_over(self) -> bool:
        """Whether there was anything to change."""

        def save(tx: Transaction) -> None:
            for _, _, new in list(self._posts(tx, changes)):
                posts.save(tx.db, new._replace(ledger=new.ledger or tx.db.new_ids(1)[0]))

        changes, self._changes = self._changes, []
        if changes:
            self._site.transact(Access.WRITE, SCHEDULER, save)
        return bool(changes)

    def is_mine(self, listener: Listener) -> bool:
        def look(tx: Transaction) -> bool:
            job = jobs.find(tx.db, listener["job"])
            found = posts.of_job(tx.db, job.id, listener["plugin"]) if job else ()
            return any(post.on_duty and post.home == tx.site.home_id for post in found)

        return self._site.transact(Access.READ, SCHEDULER, look)

    def stand_down(self) -> None:
        self._site.transact(Access.APPEND, SCHEDULER, lambda tx: posts.stand_down(tx.db, tx.site.home_id))

    def _posts(
        self, tx: Transaction, placed: Sequence[tuple[Listener, str]]
    ) -> Iterator[tuple[Listener, Post | None, Post]]:
        """This node's post for each, as it is and as it should be."""
        me = next((peer for peer in tx.peers if peer.home == tx.site.home_id and peer.is_up), None)
        self.has_joined = me is not None
        if not me:
            return
        listening = {job.name: job for job in jobs.listening(tx.db)}
        heard = {peer.home for peer in tx.peers if not peer.silent}
        known: dict[tuple[int, str], list[Post]] = {}
        for post in posts.every(tx.db):
            known.setdefault((post.job_id, post.plugin), []).append(post)
        for listener, place in placed:
            if not (job := listening.get(listener["job"])):
                continue
            every = known.get((job.id, listener["plugin"]), [])
            old, others = next((post for post in every if post.home == me.home), None), [*every]
            if old:
                others.remove(old)
            suits = {me.name, *me.labels}.issuperset(tx.definition(job.definition).plan.root.settings.labels)
            is_taken = any(post.on_duty and post.place == place and post.home in heard for post in others)
            on_duty = int(suits and not me.draining and not is_taken)
            if old or on_duty:
                ledger = _ledger(job.id, place, old, others)
                yield listener, old, Post(job.id, listener["plugin"], me.home, place, ledger, on_duty)


def _ledger(job_id: int, place: str, old: Post | None, others: list[Post]) -> int:
    """Nodes that see the same folders share one. A disk's place changes with a reboot, and its ledger does not."""
    if old and old.place == place:
        return old.ledger
    if alike := [post for post in others if post.place == place]:
        return max(alike, key=lambda post: post.on_duty).ledger
    own = old.ledger if old else job_id
    return own if all(post.ledger != own for post in others) else _NO_LEDGER_YET


def _place_of(listener: Listener, home_id: str, mounts: dict[str, str]) -> str:
    """Empty if every node is taken to see the same."""
    watches = listener["settings"]["watches"] if listener["plugin"] == WATCH else []
    folders = [Watch.model_validate(watch).folder for watch in watches]
    own = [_identity(folder, home_id) for folder in folders if _is_on_local_disk(folder, mounts)]
    return digest_of(json.dumps(own)) if own else ""


def _is_on_local_disk(folder: str, mounts: dict[str, str]) -> bool:
    def lies_on_one(path: str) -> bool:
        kind = next((mounts[str(one)] for one in (Path(path), *Path(path).parents) if str(one) in mounts), "")
        return bool(_LOCAL_DISK.fullmatch(kind))

    return lies_on_one(folder) and lies_on_one(os.path.realpath(folder))  # in that order, as a mount may hang


def _identity(folder: str, home_id: str) -> str:
    """The same for containers that are given one folder of their host."""
    try:
        found = os.stat(folder)
    except OSError:
        return home_id
    return f"{boot_id()}/{found.st_dev}/{found.st_ino}"


def _mounts() -> dict[str, str]:
    """The kind of file system at each mount point. Only Linux has the table."""
    with contextlib.suppress(FileNotFoundError):
        lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
        return {_OCTAL.sub(lambda code: chr(int(code[1], 8)), line.split()[1]): line.split()[2] for line in lines}
    return {}
