"""Runs the triggers that plugins provide: one thread for each, for as long as its job is stored and not paused."""

import contextlib
import json
import logging
import threading
from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, validate_call

from tockd.client.client import Client
from tockd.model import plugins
from tockd.wire.errors import Error

log = logging.getLogger("tockd")

_LOOK_SECONDS = 1.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 1.0, 60.0


@contextlib.contextmanager
def listening(client: Client) -> Iterator[None]:
    stopping = threading.Event()
    threading.Thread(target=_keep_listeners, args=(client, stopping), name="tockd-triggers", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _keep_listeners(client: Client, stopping: threading.Event) -> None:
    running: dict[str, threading.Event] = {}
    while not stopping.is_set():
        with contextlib.suppress(Error):  # the store is down, which the engine reports
            wanted = {json.dumps(listener): listener for listener in client.call("job.listeners")}
            for key in running.keys() - wanted.keys():
                running.pop(key).set()
            for key in wanted.keys() - running.keys():
                running[key] = threading.Event()
                threading.Thread(target=_listen, args=(client, wanted[key], running[key]), daemon=True).start()
        stopping.wait(_LOOK_SECONDS)
    for stop in running.values():
        stop.set()


def _listen(client: Client, listener: dict[str, Any], stop: threading.Event) -> None:
    job, plugin = listener["job"], listener["plugin"]

    def fire(data: Any = None, *, key: str | None = None, params: dict[str, Any] | None = None) -> int:
        """Returns the run's id once it is stored. A key that has fired this job before makes no second run."""
        return client.trigger(job, params, data=data, key=key and f"{plugin}:{job}:{key}").id

    backoff = _FIRST_BACKOFF
    while not stop.is_set():
        try:
            listen = plugins.load(plugins.TRIGGERS, plugin)
            validate_call(config=ConfigDict(arbitrary_types_allowed=True))(listen)(fire, stop, **listener["settings"])
            backoff = _FIRST_BACKOFF
        except Exception:
            log.exception('the trigger "%s" of "%s" failed, and starts again in %d s', plugin, job, backoff)
        stop.wait(backoff)
        backoff = min(backoff * 2, _LONGEST_BACKOFF)
