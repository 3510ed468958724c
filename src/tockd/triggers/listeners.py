"""Runs each job's file watches, and a thread for each of its plugins' triggers, while it is stored and not paused."""

import contextlib
import json
import logging
import re
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ConfigDict, validate_call

from tockd.client.client import Client
from tockd.engine.site import Site
from tockd.logs.masking import Masker, spellings
from tockd.model import plugins
from tockd.model.identity import SCHEDULER
from tockd.store.connection import Access
from tockd.store.posts import WATCH
from tockd.triggers.duty import Duty
from tockd.triggers.watches import Watches
from tockd.wire.errors import Conflict, Error
from tockd.wire.failure import ActionFailed

log = logging.getLogger("tockd")

_LOOK_SECONDS = 1.0
_PATIENCE_AT_EXIT, _PATIENCE_WITH_PLUGINS = 5.0, 3.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 1.0, 60.0
_STEADY_SECONDS = 10.0  # a listener that has lasted so long was working, and starts again soon
_CONVERSION = ConfigDict(arbitrary_types_allowed=True, hide_input_in_errors=True)
_SECRET = re.compile(r"\{\{\s*secrets\.(\w+)\s*\}\}")

_Listening = tuple[threading.Thread, threading.Event]


@contextlib.contextmanager
def listening(client: Client, site: Site | None = None) -> Iterator[None]:
    """`site` opens the secrets that settings name, since no operation gives a secret's value."""
    stopping = threading.Event()
    keeper = threading.Thread(target=_keep_listeners, args=(client, site, stopping), name="tockd-triggers", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join(_PATIENCE_AT_EXIT)


def _keep_listeners(client: Client, site: Site | None, stopping: threading.Event) -> None:
    running: dict[str, _Listening] = {}
    watches: Watches | None = None
    duty = Duty(site) if site and site.home_id else None
    known, listeners, kept = None, [], None
    while not stopping.is_set():
        is_settled = True
        with contextlib.suppress(Error):  # the store is down, which the engine reports
            if (revision := client.call("job.listeners_revision")) != known:
                known, listeners = revision, client.call("job.listeners")
            if (own := duty.among(listeners) if duty else listeners) != kept:
                wanted = {json.dumps(listener): listener for listener in own}
                watching = {key: wanted.pop(key) for key in list(wanted) if wanted[key]["plugin"] == WATCH}
                if watching or watches:
                    watches = watches or Watches(client)
                    watches.keep(watching)
                _end_plugins(running, running.keys() - wanted.keys(), wait=bool(duty))
                for key in wanted.keys() - running.keys():
                    stop = threading.Event()
                    thread = threading.Thread(target=_listen, args=(client, site, duty, wanted[key], stop), daemon=True)
                    running[key] = thread, stop
                    thread.start()
                kept = own
            is_settled = not duty or (not duty.change_over() and duty.has_joined)
        stopping.wait(_LOOK_SECONDS if is_settled else _LOOK_SECONDS / 10)
    if watches:
        watches.close()
    _end_plugins(running, set(running), wait=bool(duty))
    if duty and kept:
        with contextlib.suppress(Error):  # the others then take over once this node counts as silent
            duty.stand_down()


def _end_plugins(running: dict[str, _Listening], keys: set[str], wait: bool) -> None:
    """With `wait`, so that another node's listener begins only when this one has ended."""
    ending = [running.pop(key) for key in keys]
    for _, stop in ending:
        stop.set()
    until = time.monotonic() + _PATIENCE_WITH_PLUGINS
    for thread, _ in ending if wait else ():
        thread.join(max(0, until - time.monotonic()))


def _listen(
    client: Client, site: Site | None, duty: Duty | None, listener: dict[str, Any], stop: threading.Event
) -> None:
    job, plugin = listener["job"], listener["plugin"]

    def fire(data: Any = None, *, key: str | None = None, params: dict[str, Any] | None = None) -> int:
        """Returns the run's id once it is stored. A key that has fired this job before makes no second run."""
        if duty and not duty.is_mine(listener):  # this node has been frozen, or cut off
            raise Conflict("another node has taken over")
        return client.trigger(job, params, data=data, key=key and f"{plugin}:{job}:{key}").id

    masks: set[str] = set()

    def reveal(name: str) -> str:
        if not site:
            raise Error("this scheduler gives its triggers no secrets")
        value = site.transact(Access.READ, SCHEDULER, lambda tx: site.vault.value(tx.db, name))
        masks.update(spellings(value))
        return value

    backoff = _FIRST_BACKOFF
    while not stop.is_set():
        began, fault = time.monotonic(), None
        try:
            listen = plugins.load(plugins.TRIGGERS, plugin)
            settings = _with_secrets(listener["settings"], reveal)
            validate_call(config=_CONVERSION)(listen)(fire, stop, **settings)
        except Exception as error:
            fault = str(error) if isinstance(error, Error | ActionFailed) else traceback.format_exc()
        if fault is None or time.monotonic() - began > _STEADY_SECONDS:
            backoff = _FIRST_BACKOFF
        if fault is not None:
            fault = Masker(list(masks)).text(fault) if masks else fault
            log.error('the trigger "%s" of "%s" failed, and starts again in %d s: %s', plugin, job, backoff, fault)
        stop.wait(backoff)
        backoff = min(backoff * 2, _LONGEST_BACKOFF)


def _with_secrets(value: Any, reveal: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_secrets(inner, reveal) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_secrets(inner, reveal) for inner in value]
    return _SECRET.sub(lambda found: reveal(found[1]), value) if isinstance(value, str) else value
