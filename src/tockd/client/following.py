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
    def __init__(self, transport: Transport, run_id: int, since: int = 0) -> None:
        """`since` is the ordinal of a resume: what came before it is left out."""
        self.done = False
        self._transport = transport
        self._root = run_id
        self._since = since
        self._open = {run_id: since}
        self._labels: dict[int, str] = {}
        self._read: dict[tuple[int, int], int] = {}

    def news(self) -> Iterator[View]:
        """Every run that was unfinished or is new, each with a `label`: see the operation `run.progress`."""
        more = True
        while more:
            reply = self._transport.call("run.progress", {"id": self._root, "open": self._open, "since": self._since})
            for view in reply["runs"]:
                view["label"] = self._labels[view["id"]] = self._label(view)
                self._open.setdefault(view["id"], self._since)
                if view["id"] != self._root:
                    self._open[view["parent"]] = max(self._open[view["parent"]], view["ordinal"])
                yield view
                if view["final"]:
                    del self._open[view["id"]], self._labels[view["id"]]
                    for attempt in range(1, view["attempt"] + 1):
                        self._read.pop((view["id"], attempt), None)
            more = reply["more"]
        self.done = not self._open

    def _label(self, view: View) -> str:
        """`each_area[2]/send`. The job's own name is left out of its steps'."""
        name: str = view["name"]
        if view["id"] == self._root:
            return name
        outer = self._labels[view["parent"]]
        if view["part"] in ("body", "on_failure", "always"):
            return outer
        if view["part"]:
            return f"{outer} ({'foreach' if view['part'] == 'source' else 'when'})"
        if view["is_row"]:
            return outer + name[name.rindex("[") :]
        return name if outer == self._labels[self._root] else f"{outer}/{name}"

    def output(self, view: View) -> Iterator[tuple[int, bytes]]:
        """What the run has printed since last asked, with the attempt that printed it."""
        for attempt, size in enumerate(view["log_sizes"], start=1):
            if self._since and attempt < view["first_attempt"]:
                continue
            key = view["id"], attempt
            while (offset := self._read.get(key, 0)) < size:
                encoded = self._transport.call("run.log", {"id": view["id"], "attempt": attempt, "offset": offset})
                if not (data := binascii.a2b_base64(encoded)):
                    break
                self._read[key] = offset + len(data)
                yield attempt, data

    def pause(self) -> None:
        self._transport.call("run.wait", {"ids": [self._root], "seconds": _POLL_SECONDS})
