"""Moves logs and output files between this home and the store, on a thread of its own, a chunk at a time."""

import contextlib
import json
import logging
import os
import threading
import time

from tockd.logs.files import log_path, remove_logs, remove_step_folders
from tockd.logs.output_files import fetched_path, open_unchanged
from tockd.store import copies
from tockd.store.connection import Access
from tockd.store.copies import LOG, Copy, Key
from tockd.store.database import Database
from tockd.wire.errors import Unreachable
from tockd.wire.framing import to_json
from tockd.wire.home import Home

log = logging.getLogger("tockd")

_CHUNK_BYTES = 256 * 1024
_REST_SECONDS = 0.25
_LOOK_SECONDS = 2.0
_PATIENCE_AT_EXIT = 20.0


class Copier:
    def __init__(self, home: Home, home_id: str, database: Database) -> None:
        self.unfetchable: dict[Key, str] = {}  # each with the cause
        self._home, self._home_id, self._database = home, home_id, database
        self._running: dict[tuple[int, int], str] = {}
        self._unfinished: dict[Key, Copy] = {}
        self._wanted: dict[Key, Copy] = {}
        self._look_at = 0.0
        self._finishing = False
        self._stirred = threading.Event()
        self._thread = threading.Thread(target=self._work, name="tockd-copier", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        """What is left then is copied when this node is next up."""
        self._finishing = True
        self.stir()
        if self._thread.is_alive():
            self._thread.join(_PATIENCE_AT_EXIT)

    def follow(self, running: dict[tuple[int, int], str]) -> None:
        """The claim's token of each run and attempt that is at work here."""
        self._running = running

    def fetch(self, copy: Copy) -> None:
        if self._thread.is_alive():
            self._wanted[copy.key] = copy
            self._stirred.set()

    def stir(self) -> None:
        """The store has something new for this home to copy."""
        self._look_at = 0
        self._stirred.set()

    def _work(self) -> None:
        while True:
            self._stirred.clear()
            is_last, has_more = self._finishing, False
            try:
                has_more = self._do_a_round()
            except Unreachable:  # the engine reports it, and the store knows how far each copy has come
                self._look_at = 0
            except Exception:
                log.exception("copying logs failed, and will be tried again")
                time.sleep(_LOOK_SECONDS)
            if is_last and not has_more:
                return
            if not has_more:
                self._stirred.wait(_REST_SECONDS)

    def _do_a_round(self) -> bool:
        """One chunk of each, so that a large log holds up no other."""
        at_once = self._database.at_once
        for (run_id, attempt), token in self._running.items():
            is_new = (run_id, attempt, LOG) not in self._unfinished
            if is_new and os.path.exists(log_path(self._home.logs, run_id, attempt)):
                self._look_at = 0 if at_once(copies.BEGIN_LOG, run_id, attempt, token) else self._look_at
        if time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_SECONDS
            found = (Copy(*row) for row in at_once(copies.UNFINISHED, self._home_id))
            self._unfinished = {copy.key: copy for copy in found}
            self._sweep()
        has_more = sum(map(self._send_chunk, list(self._unfinished.values()))) > 0
        for copy in list(self._wanted.values()):
            self._receive(copy)
            del self._wanted[copy.key]
        return has_more or not self._look_at

    def _send_chunk(self, copy: Copy) -> bool:
        """Whether more is ready to be sent."""
        try:
            data = self._next_chunk(copy)
        except OSError as error:
            if copy.size is not None:
                self._database.at_once(copies.GIVE_UP, f"its node could not copy it: {error.strerror}", *copy.key)
                del self._unfinished[copy.key]
            return False
        if not data:
            return False
        end = copy.copied + len(data)
        if not self._database.at_once(copies.ADD_CHUNK, *copy.key, copy.copied, end, copies.pack(data)):
            self._look_at = 0  # it has ended, or been pruned
        self._unfinished[copy.key] = copy._replace(copied=end)
        if end == copy.size:
            del self._unfinished[copy.key]
        return len(data) == _CHUNK_BYTES and not (self._finishing and copy.size is None)

    def _next_chunk(self, copy: Copy) -> bytes:
        wanted = _CHUNK_BYTES if copy.size is None else min(_CHUNK_BYTES, copy.size - copy.copied)
        path = log_path(self._home.logs, copy.run_id, copy.attempt) if copy.part == LOG else json.loads(copy.path or "")
        with open_unchanged(path, copy.stamp) as file:
            data = os.pread(file, wanted, copy.copied)
        if copy.size is not None and len(data) < wanted:
            raise OSError(0, "it has been cut short")
        return data

    def _receive(self, copy: Copy) -> None:
        try:
            self.write_out(copy)
        except OSError as error:
            self.unfetchable[copy.key] = f"it cannot be written on this node: {error.strerror}"

    def write_out(self, copy: Copy) -> None:
        """Another node's output file, which appears here whole or not at all."""
        path = fetched_path(self._home.files, copy.run_id, copy.attempt, json.loads(copy.path or ""))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft = f"{os.path.dirname(path)}.{os.urandom(4).hex()}"
        try:
            with open(draft, "wb") as file:
                while file.tell() < (copy.size or 0):
                    if not file.write(self._stored_from(copy, file.tell())):
                        raise OSError(0, "it has been pruned")
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)

    def _stored_from(self, copy: Copy, offset: int) -> bytes:
        if copy.whole is not None:
            return copies.unpack(copy.whole)[offset:]
        return self._database.transact(Access.READ, lambda db, _: copies.read(db, copy, offset, 4 * _CHUNK_BYTES))

    def _sweep(self) -> None:
        while litter := self._database.at_once(copies.LITTER, self._home_id):
            remove_logs(self._home.logs, litter)
            remove_step_folders(self._home.files, {run_id for run_id, _ in litter})
            self._database.at_once(copies.SWEPT, self._home_id, to_json([run_id for run_id, _ in litter]))
