"""A running engine with its operations: the scheduler, or the lone engine of `tockd run`."""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator

from tockd.engine.engine import Engine, default_slots
from tockd.engine.site import Site
from tockd.node.local_socket import LocalSocket
from tockd.ops.service import Service
from tockd.store import line
from tockd.wire.errors import Conflict
from tockd.wire.home import Home, read_or_create

_POLL_SECONDS = 0.02


@contextlib.contextmanager
def scheduler(
    home: Home,
    url: str | None,
    slots: int | None = None,
    node: str | None = None,
    clock: Callable[[], int] | None = None,
    prepared: Callable[[Engine], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> Iterator[Engine]:
    """Takes the home's lock and, once the engine is `prepared`, opens its socket. The caller runs the engine."""
    home.create()
    with contextlib.ExitStack() as closing:
        lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
        closing.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"a scheduler is already running for {home.path}") from None
        site = Site(home, url, node, clock)
        closing.callback(site.database.close)
        if url:
            read_or_create(home.postgres_mark, b"While this file is here, tockd will not fall back to SQLite.\n")
        engine = Engine(site, slots or default_slots())
        closing.enter_context(prepared(engine))
        closing.callback(LocalSocket(Service(site, engine)).close)
        yield engine


@contextlib.contextmanager
def in_background(engine: Engine) -> Iterator[Service]:
    thread = threading.Thread(target=engine.run, name="tockd-engine", daemon=True)
    thread.start()
    try:
        yield Service(engine.site, engine)
    finally:
        engine.stop()
        thread.join()


@contextlib.contextmanager
def lone_engine(site: Site, run_id: int) -> Iterator[Service]:
    with in_background(Engine(site, default_slots(), root_id=run_id)) as service:
        yield service
        # The run's hooks get their first try now. Their retries wait for a scheduler.
        while service.read(lambda tx: line.tree_has_work(tx.db, run_id)):
            time.sleep(_POLL_SECONDS)
