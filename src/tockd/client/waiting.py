"""Waiting for runs, in short requests, so that it carries on across a restart of the scheduler."""

from __future__ import annotations

import os
import time

from tockd.wire.errors import WaitTimeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.client.transports import Transport

_LONGEST_REQUEST = 5.0


def wait_for(transport: Transport, ids: list[int] | None, timeout: float | None) -> list[int]:
    """Returns the ids of those that did not succeed. With `ids` None, waits until no work is in hand."""
    until = None if timeout is None else time.monotonic() + timeout
    unsuccessful: list[int] = []
    while True:
        seconds = _next_request(until)
        reply = transport.call("run.wait", {"ids": ids, "seconds": seconds, "worker": os.environ.get("TOCKD_WORKER")})
        unsuccessful += reply["unsuccessful"]
        if reply["done"]:
            return unsuccessful
        ids = ids and reply["open"]
        if until is not None and time.monotonic() >= until:
            what = f"run {ids[0]} has not ended" if ids else "there is still work in hand"
            raise WaitTimeout(f"{what} after {timeout:g} s")


def _next_request(until: float | None) -> float:
    return _LONGEST_REQUEST if until is None else min(max(0.0, until - time.monotonic()), _LONGEST_REQUEST)
