"""Follows a run and its steps: each change of state, and each piece of output."""

from __future__ import annotations

import binascii

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from tockd.client.transports import Transport

    View = dict[str, Any]

_POLL_SECONDS = 0.1


class Follower:
    def __init__(self, transport: Transport, run_id: int) -> None:
        self.done = False
        self._transport = transport
        self._root = self._newest = run_id
        self._open = [run_id]
        self._labels: dict[int, str] = {}
        self._read: dict[tuple[int, int], int] = {}

    def news(self) -> list[View]:
        """Every run that was open or is new, each with a `label`. A group that has ended comes after its steps."""
        views: list[View] = self._transport.call("run.progress", {"open": self._open, "after": self._newest})
        for view in views:
            outer = (
                self._labels[view["parent"]] + "/" if view["parent"] != self._root and view["id"] != self._root else ""
            )
            view["label"] = self._labels[view["id"]] = outer + view["name"]
        self._newest = max(self._newest, views[-1]["id"])
        self._open = [view["id"] for view in views if not view["ended_at"]]
        self.done = not self._open
        last_below = {view["id"]: view["id"] for view in views}
        for view in reversed(views):
            if view["parent"] in last_below:
                last_below[view["parent"]] = max(last_below[view["parent"]], last_below[view["id"]])
        return sorted(views, key=lambda view: (last_below[view["id"]] if view["ended_at"] else view["id"], -view["id"]))

    def output(self, view: View) -> Iterator[tuple[int, bytes]]:
        """What the run has printed since last asked, with the attempt that printed it."""
        for attempt, size in enumerate(view["log_sizes"], start=1):
            key = view["id"], attempt
            while (offset := self._read.get(key, 0)) < size:
                encoded = self._transport.call("run.log", {"id": view["id"], "attempt": attempt, "offset": offset})
                if not (data := binascii.a2b_base64(encoded)):
                    break
                self._read[key] = offset + len(data)
                yield attempt, data

    def pause(self) -> None:
        self._transport.call("run.wait", {"ids": [self._root], "seconds": _POLL_SECONDS})
