"""Runs each job's file watches, and a thread for each of its plugins' triggers, while it is stored and not paused."""

import contextlib
import json
import logging
import threading
from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, validate_call

from tockd.client.client import Client
from tockd.model import plugins
from tockd.triggers.watches import Watches
from tockd.wire.errors import Error

log = logging.getLogger("tockd")

_LOOK_SECONDS = 1.0
_PATIENCE_AT_EXIT = 5.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 1.0, 60.0


@contextlib.contextmanager
def listening(client: Client) -> Iterator[None]:
    stopping = threading.Event()
    keeper = threading.Thread(target=_keep_listeners, args=(client, stopping), name="tockd-triggers", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join(_PATIENCE_AT_EXIT)


def _keep_listeners(client: Client, stopping: threading.Event) -> None:
    running: dict[str, threading.Event] = {}
    watches: Watches | None = None
    known = None
    while not stopping.is_set():
        with contextlib.suppress(Error):  # the store is down, which the engine reports
            if (revision := client.call("job.listeners_revision")) != known:
                wanted = {json.dumps(listener): listener for listener in client.call("job.listeners")}
                watching = {key: wanted.pop(key) for key in list(wanted) if wanted[key]["plugin"] == "watch"}
                if watching or watches:
                    watches = watches or Watches(client)
                    watches.keep(watching)
                _keep_plugins(client, wanted, running)
                known = revision
        stopping.wait(_LOOK_SECONDS)
    _keep_plugins(client, {}, running)
    if watches:
        watches.close()


def _keep_plugins(client: Client, wanted: dict[str, Any], running: dict[str, threading.Event]) -> None:
    for key in running.keys() - wanted.keys():
        running.pop(key).set()
    for key in wanted.keys() - running.keys():
        running[key] = threading.Event()
        threading.Thread(target=_listen, args=(client, wanted[key], running[key]), daemon=True).start()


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
