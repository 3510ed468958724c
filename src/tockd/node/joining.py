"""What an operator can do about a home that disagrees with its site, and what `doctor` says of it."""

import contextlib
import os
import shlex
from collections.abc import Iterator

from tockd.engine.keyring import Keyring
from tockd.engine.site import Site
from tockd.engine.transaction import Transaction
from tockd.node.doctor_findings import Finding, ok, problem, warning
from tockd.ops.service import identify
from tockd.store.connection import Access
from tockd.store.database import Database
from tockd.wire.errors import Invalid
from tockd.wire.home import Home

_MEND = "make the files alike, or leave those keys out; or, to make that file the site's, run there: tockd node publish"


def publish_settings(home: Home, url: str | None) -> list[str]:
    """Returns the keys that have changed."""
    site = Site(home, _required(url))

    def publish(tx: Transaction) -> list[str]:
        changed = site.agreement.own.differences(site.agreement.sites)
        site.agree_on_settings(tx, insist=True)
        tx.db.announce()
        return changed

    with contextlib.closing(site.database):
        return site.transact(Access.WRITE, identify(os.geteuid()), publish)


def replace_key(home: Home, url: str | None) -> None:
    home.create()
    with contextlib.closing(Database(home, _required(url))) as database:
        Keyring(home, database).replace(identify(os.geteuid()).name)


def check_nodes(tx: Transaction) -> Iterator[Finding]:
    for peer in tx.peers:
        if peer.silent and peer.slots:
            fix = f"start it; or, if it is gone for good: tockd node forget {shlex.quote(peer.name)}"
            yield problem(f'the node "{peer.name}" does not answer', fix)
        elif peer.differs and peer.home != tx.site.home_id:
            yield warning(f'the config.yaml of "{peer.name}" is not heeded in: {peer.differs}', _MEND)
    if differences := tx.site.agreement.differences:
        yield warning(f"this home's config.yaml is not heeded in: {', '.join(differences)}", _MEND)
    yield ok("the nodes have the same key and settings")


def _required(url: str | None) -> str:
    if not url:
        raise Invalid("this is for nodes that share a PostgreSQL store, and TOCKD_DB is not set")
    return url
