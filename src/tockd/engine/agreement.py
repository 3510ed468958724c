"""Keeps a home in step with the site's settings and hook key, which are sealed in the store.

A home's own become the site's only when they are an edit of the site's. So a file that is missing, stale or written
for another site changes nothing, and two nodes never undo each other.
"""

import contextlib
import json
import logging
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from tockd.config.common_settings import Common, combined
from tockd.config.sealing import Sealer, Unsealable
from tockd.config.settings import Settings
from tockd.store import common
from tockd.store.common import Published
from tockd.store.connection import Connection
from tockd.store.definitions import digest_of
from tockd.timing.zones import find_zone
from tockd.wire.framing import to_json
from tockd.wire.home import Home, read_or_create

if TYPE_CHECKING:
    from tockd.engine.transaction import Transaction

log = logging.getLogger("tockd")


class Agreement:
    def __init__(self, home: Home, sealer: Sealer) -> None:
        self.version = 0  # of what the store holds; 0 if nothing
        self.own = Common({})
        self.hook_key: str | None = None
        self._home, self._sealer = home, sealer
        self.sites = Common({})
        self.zone: str | None = None
        self._hearing = threading.Lock()
        self._last_agreed = _Memory(f"{home.path}/agreed")

    def hear(self, db: Connection, *, holds_lock: bool = False) -> bool:
        """Whether the site's settings have changed. Without the lock, a snapshot may be older than what is known."""
        found = common.settings_other_than(db, self.version)
        with self._hearing:
            if not found or (found.version < self.version and not holds_lock):
                return False
            before, self.zone = (self.version, self.zone), found.zone
            with contextlib.suppress(Unsealable):  # an application with no key needs only the zone
                keys, self.hook_key = json.loads(self._sealer.unseal(found.sealed))
                self.version, self.sites = found.version, Common(keys)
            return before != (self.version, self.zone)

    def settings(self, own: Settings) -> Settings:
        """A node's edit counts in its home at once, though its scheduler may be down."""
        is_node = os.path.exists(self._home.postgres_mark)
        is_own = not self.version or (is_node and self.own.keys and self._is_edit())
        return combined(self._home, own, self.own if is_own else self.sites, self.zone)

    @property
    def differences(self) -> list[str]:
        """The keys in which this home's file is not heeded."""
        return self.own.differences(self.sites) if self.version and self.own.keys and not self._is_edit() else []

    def speak(self, tx: "Transaction", *, insist: bool = False) -> bool:
        """Under the lock: publishes this home's edits. Returns whether the site's settings have changed."""
        if not common.has_settings(tx.db):  # the turn that published the first may have failed
            self.version, self.sites, self.hook_key = 0, Common({}), None
        changed = self.hear(tx.db, holds_lock=True)
        is_alone = all(peer.home == tx.site.home_id for peer in tx.peers)
        is_emptied = is_alone and self._last_agreed.get("settings") == self.sites.digest
        sites = self.own if insist or (self._is_edit() if self.own.keys else is_emptied) else self.sites
        zone = _machines_zone() if is_alone or not self.version else self.zone
        own_hook_key, hook_key = self._own_hook_key(), self.hook_key
        if own_hook_key and (insist or not hook_key or self._last_agreed.get("hook-key") == digest_of(hook_key)):
            hook_key = own_hook_key
        if not self.version or (sites, zone, hook_key) != (self.sites, self.zone, self.hook_key):
            sealed = self._sealer.seal(to_json([sites.keys, hook_key]))
            common.publish(tx.db, Published(max(tx.now, self.version + 1), zone, sealed))
            if insist or not is_alone:
                tx.record("site.settings_changed", node=tx.site.node, keys=sites.differences(self.sites))
            tx.after_commit.append(self._remember)
            return self.hear(tx.db, holds_lock=True)
        self._remember()
        return changed

    def _is_edit(self) -> bool:
        return not self.sites.keys or self._last_agreed.get("settings") == self.sites.digest

    def _remember(self) -> None:
        try:
            if self.own == self.sites:
                self._last_agreed.set("settings", self.sites.digest)
            if self.hook_key:
                self._take_hook_key(self.hook_key)
        except OSError as error:
            log.debug("cannot note the site's settings in the home: %s", error)  # tried again at the next look

    def _take_hook_key(self, hook_key: str) -> None:
        path = self._home.hook_key
        if (own := self._own_hook_key()) != hook_key:
            if own:
                log.warning("the site has another hook key, so this home's is now %s.old", path)
                os.replace(path, f"{path}.old")
            read_or_create(path, f"{hook_key}\n".encode())
        self._last_agreed.set("hook-key", digest_of(hook_key))

    def _own_hook_key(self) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return Path(self._home.hook_key).read_text(errors="replace").strip() or None
        return None


class _Memory:
    """The digests of what this home had when it last had the same as the site."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def get(self, name: str) -> str | None:
        return self._read().get(name)

    def set(self, name: str, digest: str) -> None:
        if (known := self._read()).get(name) != digest:
            draft = self._path.with_suffix(".new")
            draft.write_text(to_json(known | {name: digest}))
            draft.replace(self._path)

    def _read(self) -> dict[str, str]:
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(self._path.read_text()))
        return {}


def _machines_zone() -> str | None:
    import tzlocal

    with contextlib.suppress(ValueError):  # one that has no name
        return str(find_zone(str(tzlocal.get_localzone())))
    return None
