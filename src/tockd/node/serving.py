"""The scheduler as a process of its own."""

import gc
import logging
import signal
import sys

from tockd.client.client import Client
from tockd.client.transports import DirectTransport
from tockd.node.node import scheduler
from tockd.node.own_log import OwnLog
from tockd.ops.service import Service
from tockd.triggers.listeners import listening
from tockd.wire.home import Home

log = logging.getLogger("tockd")


def serve_until_signalled(home: Home, url: str | None, slots: int | None, node: str | None, own_log: OwnLog) -> None:
    signal.signal(signal.SIGHUP, lambda *_: own_log.reopen())
    with scheduler(home, url, slots, node) as engine:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: engine.stop())
        # A turn makes thousands of short-lived lists, and the collector need not keep walking all the imported code.
        gc.freeze()
        gc.set_threshold(20_000)
        # The engine gives up the interpreter at every statement; a caller's thread must not then keep it for long.
        sys.setswitchinterval(0.0005)
        store = "PostgreSQL" if url else "SQLite"
        log.info("the scheduler is up: home %s, %s, %d slots", home.path, store, engine.pool.slots)
        with listening(Client(DirectTransport(Service(engine.site, engine)))):
            engine.run()
    log.info("the scheduler has stopped")
