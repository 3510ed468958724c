"""One home and its store, as a process sees them."""

import base64
import contextlib
import hashlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

from tockd.config.calendars import calendar_files
from tockd.config.common_settings import common_part
from tockd.config.sealing import Sealer
from tockd.config.settings import Settings, load_settings
from tockd.config.stored import CLOSED_DAYS, INTERPRETERS, NOTHING_STORED, Stored
from tockd.engine.agreement import Agreement
from tockd.engine.catalogue import Catalogue
from tockd.engine.copier import Copier
from tockd.engine.keyring import Keyring
from tockd.engine.transaction import Transaction
from tockd.engine.vault import Vault
from tockd.model.identity import SCHEDULER, Identity
from tockd.store import stored_settings
from tockd.store.connection import Access, Connection
from tockd.store.database import Database
from tockd.store.definitions import digest_of
from tockd.wire.errors import Invalid, Unreachable
from tockd.wire.home import Home, read_or_create
from tockd.worker.processes import boot_id

T = TypeVar("T")

log = logging.getLogger("tockd")

_LONGEST_SAVE = 5.0
_STORED_SETTINGS_LAST = 0.5


class Site:
    keyring: Keyring | None = None

    def __init__(
        self, home: Home, url: str | None, node: str | None = None, clock: Callable[[], int] | None = None
    ) -> None:
        if not url and os.path.exists(home.postgres_mark):
            # Falling back to SQLite would accept runs that no scheduler will ever see.
            raise Unreachable(f"this home's runs are in PostgreSQL: set TOCKD_DB, or remove {home.postgres_mark}")
        home.create()
        self._take_up(home, lambda: Database(home, url), node, clock)
        self.home_id = home_id(home, url)
        if url:
            self.keyring = Keyring(home, self.database)
            try:
                self.transact(Access.READ, SCHEDULER, lambda _: None)  # for the key, and the site's settings
            except BaseException:
                self.database.close()
                raise

    def _take_up(
        self, home: Home, open_store: Callable[[], Database], node: str | None, clock: Callable[[], int] | None
    ) -> None:
        self.home = home
        stamp = _stamp_of(home.config)
        # This home's file; that with the site's common settings; and that with what commands have stored.
        self._own_settings = self.written = self.settings = load_settings(home)
        self._file_stamps = stamp, self._calendar_stamps()
        self.settings_stamp = object()  # a new one whenever `settings` changes
        self._stored, self._settings_lock, self._agreed_version = NOTHING_STORED, threading.Lock(), 0
        self.settings_fault: str | None = None
        self._blank_since: float | None = None
        self.database = open_store()
        self.sealer = Sealer(home, lambda: self.keyring.require() if self.keyring else None)
        self.vault = Vault(self.sealer)
        self.agreement = Agreement(home, self.sealer)
        self.catalogue = Catalogue()
        self.node = self.wanted_name = node or socket.gethostname()  # they differ if another node has that name
        self.started_at = time.time_ns() // 1000
        self.store_ahead_by = 0
        self.last_turn_at = time.monotonic()
        self._clock = clock
        self._ask_store_at = 0.0
        if self.database.url:
            self.agreement.own = common_part(home, self._own_settings)

    @cached_property
    def copier(self) -> Copier:
        return Copier(self.home, self.home_id, self.database)

    @cached_property
    def machine(self) -> str:
        """The same for all who use this very home, in any container, and for no copy of it."""
        folder = os.stat(self.home.engines)
        return f"{boot_id()}/{folder.st_dev}/{folder.st_ino}" if self.home_id else ""

    def now(self) -> int:
        """Good enough to decide when to wake. What is stored uses the transaction's time."""
        return self._clock() if self._clock else time.time_ns() // 1000 + self.store_ahead_by

    def hook_key(self) -> str:
        """Until a node has published one, each that needs it derives the same from the site's key."""
        if self.agreement.hook_key:
            return self.agreement.hook_key
        seed = hashlib.sha256(self.sealer.seal("the hook key").encode()).digest() if self.keyring else os.urandom(32)
        return read_or_create(self.home.hook_key, b"whsec_%s\n" % base64.b64encode(seed)).decode().strip()

    def refresh_settings(self) -> None:
        """Takes up an edited config.yaml. One with a fault is passed over, as work must not stop for it."""
        stamps = _stamp_of(self.home.config), self._calendar_stamps()
        if stamps == self._file_stamps or self._is_being_saved(stamps[0]):
            return
        try:
            own = load_settings(self.home)
            if self.database.url:
                common = common_part(self.home, own)
                if _stamp_of(self.home.config) != stamps[0]:  # it has been written between the two readings
                    return
                self.agreement.own = common
            self._own_settings, self.settings_fault = own, None
            self._apply_settings()
        except (Invalid, OSError) as error:
            log.error("the settings stay as they were: %s", error)
            self.settings_fault = str(error)
        self._file_stamps = stamps

    def agree_on_settings(self, tx: Transaction, *, insist: bool = False) -> None:
        """Under the lock, before anything is pruned or started. With `insist`, this home's become the site's."""
        if self.keyring:
            self.keyring.require()
            if self.agreement.speak(tx, insist=insist) or self.agreement.version != self._agreed_version:
                self._apply_settings()

    def stored_settings_changed(self) -> None:
        self._ask_store_at = 0

    def _ask_store(self, db: Connection) -> None:
        has_changed = bool(self.database.url) and self.agreement.hear(db)
        if (revision := stored_settings.revision(db)) > self._stored.revision:
            stored = Stored(revision, *(stored_settings.section(db, name) for name in (INTERPRETERS, CLOSED_DAYS)))
            with self._settings_lock:
                self._stored, has_changed = max(self._stored, stored, key=lambda one: one.revision), True
        if has_changed:
            self._apply_settings()
        self._ask_store_at = time.monotonic() + _STORED_SETTINGS_LAST

    def _apply_settings(self) -> None:
        with self._settings_lock:
            own, version = self._own_settings, self.agreement.version
            self.written = self.agreement.settings(own) if self.database.url else own
            self.settings = self._stored.over(self.written)
            self.settings_stamp, self._agreed_version = object(), version

    def _is_being_saved(self, stamp: "_Stamp | None") -> bool:
        """An editor empties or removes the file for a moment. The defaults must not then prune what it keeps."""
        if stamp and stamp.size:
            self._blank_since = None
            return False
        self._blank_since = self._blank_since or time.monotonic()
        return time.monotonic() - self._blank_since < _LONGEST_SAVE

    def timing_fingerprint(self) -> str:
        """Changes when jobs' instants may have."""
        files = () if self.keyring else self._file_stamps[1]  # the site's own copies are named by their content
        return digest_of(repr((str(self.settings.zone), self.settings.calendars, files)))

    def _calendar_stamps(self) -> tuple[object, ...]:
        calendars = self._own_settings.calendars
        return tuple(map(_stamp_of, calendar_files(calendars, self.home.path))) if calendars else ()

    def transact(self, access: Access, caller: Identity, work: Callable[[Transaction], T]) -> T:
        if self.keyring and time.monotonic() >= self._ask_store_at:
            self.keyring.join()
        before = time.time_ns() // 1000

        def body(db: Connection, now: int) -> tuple[Transaction, T]:
            if self._clock:
                now = self._clock()
            elif self.database.url:  # it was read at some time since `before`, so a wait or a freeze misleads no one
                self.store_ahead_by = min(max(self.store_ahead_by, now - time.time_ns() // 1000), now - before)
            if time.monotonic() >= self._ask_store_at:
                self._ask_store(db)
            tx = Transaction(self, db, now, caller)
            tx.is_shared = access is Access.SHARED
            result = work(tx)
            tx.write_events(holds_lock=access is Access.WRITE or self.database.appends_take_the_lock)
            return tx, result

        tx, result = self.database.transact(access, body)
        if access in (Access.WRITE, Access.SHARED):
            self.last_turn_at = time.monotonic()
        for effect in tx.after_commit:
            effect()
        return result


def settings_for(home: Home) -> tuple[Settings, bool]:
    """For checking job files, which must work with no store too. Also returns whether anyone has written any."""
    if url := os.environ.get("TOCKD_DB"):
        with contextlib.suppress(Unreachable), contextlib.closing((site := Site(home, url)).database):
            return site.settings, bool(site.agreement.sites.keys) or os.path.exists(home.config)
    return load_settings(home), os.path.exists(home.config)


def home_id(home: Home, url: str | None) -> str:
    """Several homes can share a PostgreSQL store, and each can judge only its own workers."""
    return read_or_create(f"{home.path}/id", os.urandom(8).hex().encode()).decode() if url else ""


class _Stamp(NamedTuple):
    inode: int
    changed_at: int
    size: int


def _stamp_of(path: str) -> _Stamp | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return _Stamp(found.st_ino, found.st_ctime_ns, found.st_size)
