"""One home and its store, as a process sees them."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tockd.config.calendars import calendar_files
from tockd.config.sealing import Sealer
from tockd.config.settings import load_settings
from tockd.config.stored import CLOSED_DAYS, INTERPRETERS, NOTHING_STORED, Stored
from tockd.engine.catalogue import Catalogue
from tockd.engine.transaction import Transaction
from tockd.engine.vault import Vault
from tockd.model.identity import Identity
from tockd.store import stored_settings
from tockd.store.connection import Access, Connection
from tockd.store.database import Database
from tockd.store.definitions import digest_of
from tockd.wire.errors import Invalid, Unreachable
from tockd.wire.home import Home, read_or_create

T = TypeVar("T")

log = logging.getLogger("tockd")

_LONGEST_SAVE = 5.0
_STORED_SETTINGS_LAST = 0.5


class Site:
    def __init__(
        self, home: Home, url: str | None, node: str | None = None, clock: Callable[[], int] | None = None
    ) -> None:
        if not url and os.path.exists(home.postgres_mark):
            # Falling back to SQLite would accept runs that no scheduler will ever see.
            raise Unreachable(f"this home's runs are in PostgreSQL: set TOCKD_DB, or remove {home.postgres_mark}")
        home.create()
        self._take_up(home, lambda: Database(home, url), node, clock)
        self.home_id = home_id(home, url)

    def _take_up(
        self, home: Home, open_store: Callable[[], Database], node: str | None, clock: Callable[[], int] | None
    ) -> None:
        self.home = home
        stamp = _stamp_of(home.config)
        self.settings = self.written = load_settings(home)  # the first has the stored settings laid over it
        self._stored, self._stored_is_due_at, self._settings_lock = NOTHING_STORED, 0.0, threading.Lock()
        self.settings_stamp = stamp, self._calendar_stamps(), self._stored.revision
        self.settings_fault: str | None = None
        self._blank_since: float | None = None
        self.database = open_store()
        self.sealer = Sealer(home)
        self.vault = Vault(self.sealer)
        self.catalogue = Catalogue()
        self.node = self.wanted_name = node or socket.gethostname()  # they differ if another node has that name
        self.started_at = time.time_ns() // 1000
        self._clock = clock
        self._store_ahead_by = 0

    def now(self) -> int:
        """Good enough to decide when to wake. What is stored uses the transaction's time."""
        return self._clock() if self._clock else time.time_ns() // 1000 + self._store_ahead_by

    def refresh_settings(self) -> None:
        """Takes up an edited config.yaml. One with a fault is passed over, as work must not stop for it."""
        stamp = _stamp_of(self.home.config), self._calendar_stamps()
        if stamp == self.settings_stamp[:2] or self._is_being_saved(stamp[0]):
            return
        try:
            self.written, self.settings_fault = load_settings(self.home), None
        except Invalid as error:
            log.error("the settings stay as they were: %s", error)
            self.settings_fault = str(error)
        with self._settings_lock:
            self.settings, self.settings_stamp = self._stored.over(self.written), (*stamp, self._stored.revision)

    def stored_settings_changed(self) -> None:
        self._stored_is_due_at = 0

    def _refresh_stored_settings(self, db: Connection) -> None:
        revision = stored_settings.revision(db)
        if revision > self._stored.revision:
            stored = Stored(revision, *(stored_settings.section(db, name) for name in (INTERPRETERS, CLOSED_DAYS)))
            with self._settings_lock:
                self._stored = max(self._stored, stored, key=lambda one: one.revision)
                self.settings = self._stored.over(self.written)
                self.settings_stamp = *self.settings_stamp[:2], self._stored.revision
        self._stored_is_due_at = time.monotonic() + _STORED_SETTINGS_LAST

    def _is_being_saved(self, stamp: "_Stamp | None") -> bool:
        """An editor empties or removes the file for a moment. The defaults must not then prune what it keeps."""
        if stamp and stamp.size:
            self._blank_since = None
            return False
        self._blank_since = self._blank_since or time.monotonic()
        return time.monotonic() - self._blank_since < _LONGEST_SAVE

    def timing_fingerprint(self) -> str:
        """Changes when jobs' instants may have."""
        return digest_of(repr((str(self.settings.zone), self.settings.calendars, self.settings_stamp[1])))

    def _calendar_stamps(self) -> tuple[object, ...]:
        calendars = self.written.calendars
        return tuple(map(_stamp_of, calendar_files(calendars, self.home.path))) if calendars else ()

    def transact(self, access: Access, caller: Identity, work: Callable[[Transaction], T]) -> T:
        def body(db: Connection, now: int) -> tuple[Transaction, T]:
            if self._clock:
                now = self._clock()
            elif self.database.url:
                self._store_ahead_by = now - time.time_ns() // 1000
            if time.monotonic() >= self._stored_is_due_at:
                self._refresh_stored_settings(db)
            tx = Transaction(self, db, now, caller)
            tx.is_shared = access is Access.SHARED
            result = work(tx)
            tx.write_events(holds_lock=access is Access.WRITE or self.database.appends_take_the_lock)
            return tx, result

        tx, result = self.database.transact(access, body)
        for effect in tx.after_commit:
            effect()
        return result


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
