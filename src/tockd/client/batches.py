"""`client.batch()`: runs that are submitted together, and end in one report."""

import contextlib
import json
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any, Self

from tockd.client.entries import entries_of, own_origin, refuse_while_importing, start_option
from tockd.client.handle import Run
from tockd.wire.errors import Error, Invalid
from tockd.wire.framing import frame, to_json

if TYPE_CHECKING:
    from tockd.client.transports import Transport

# The members wait in a file, and go in parts, so that a batch of any size takes little memory at either end.
_MOST_IN_PART = 5000
_MOST_BYTES_IN_PART = 2**20
_MOST_READ_AT_ONCE = 500


class Batch:
    """Nothing is stored until the block ends, and nothing at all if it raises. It then has an `id`."""

    def __init__(self, transport: "Transport", settings: dict[str, Any]) -> None:
        refuse_while_importing()
        self.id: int | None = None
        self._transport = transport
        self._settings = settings
        self._notes: dict[str, Any] = {"data": {}, "messages": []}
        self._origin = own_origin()
        self._spool = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_PART)  # noqa: SIM115 (closed with the block)
        self._part: dict[str, Any] = {"entries": []}
        self._last_settings = ""
        self._size = self._sent = self._in_part = self._bytes_in_part = 0
        self._span_starts: list[int] = []  # where among the members each span of ids begins
        self._first_ids: list[int] = []

    def submit(self, spec: Mapping[str, Any], *, params: Mapping[str, Any] | None = None, **start: Any) -> Run[Any]:
        """The run can be asked about once the block has ended."""
        (entry,) = entries_of([{**spec, **start}], numbered=False)
        if params:
            entry["params"] = {name: start_option(value) for name, value in params.items()}
        return self.submit_entries([entry], self._origin)[0]

    def submit_many(self, specs: Iterable[Mapping[str, Any]]) -> Sequence[Run[Any]]:
        """Reads `specs` a part at a time, and makes each handle only when it is asked for."""
        before, remaining = self._size, iter(specs)
        while entries := entries_of(islice(remaining, _MOST_READ_AT_ONCE), numbered=False):
            self._add_all(entries, self._origin)
        return _Members(self, range(before, self._size))

    def submit_entries(self, entries: list[dict[str, Any]], origin: dict[str, Any]) -> list[Run[Any]]:
        before = self._size
        self._add_all(entries, origin)
        return [_Member(self, position) for position in range(before, self._size)]

    def data(self, name: str, value: Any) -> None:
        self._notes["data"][name] = value

    def info(self, text: str) -> None:
        self._notes["messages"].append({"level": "info", "text": text})

    def warn(self, text: str) -> None:
        self._notes["messages"].append({"level": "warn", "text": text})

    def error(self, code: str, text: str) -> None:
        self._notes["messages"].append({"level": "error", "text": text, "code": code})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._spool:
            if kind is None:
                self._send_all()

    def _send_all(self) -> None:
        self._spool.seek(0)
        try:
            for line in self._spool:
                self._send(json.loads(line) | {"more": True})
            self._send(self._part | self._notes)
        except BaseException:
            draft_id, self.id, self._sent = self.id, None, 0
            if draft_id:
                with contextlib.suppress(Error):  # the scheduler drops it by itself in the end
                    self._transport.call("batch.discard", {"id": draft_id})
            raise

    def _add_all(self, entries: list[dict[str, Any]], origin: dict[str, Any]) -> None:
        if self._spool.closed:
            raise Error("this batch's block has ended, so it takes no more members")
        for entry in entries:
            shared = {key: value for key, value in entry.items() if key not in ("calls", "count")}
            try:
                settings = to_json(shared)
            except (TypeError, ValueError, RecursionError) as error:
                raise Invalid(f"only JSON can be sent: {error}") from None
            for call in entry.get("calls") or repeat(None, entry.get("count", 1)):
                self._add(settings, call, origin, has_key="key" in shared)

    def _add(self, settings: str, call: str | None, origin: dict[str, Any], has_key: bool) -> None:
        is_full = self._in_part >= _MOST_IN_PART or self._bytes_in_part >= _MOST_BYTES_IN_PART
        if self._in_part and (is_full or origin != self._part["origin"]):
            self._spool.write(frame(self._part))
            self._part, self._in_part, self._bytes_in_part = {"entries": []}, 0, 0
        self._part["origin"], entries = origin, self._part["entries"]
        last = entries[-1] if entries and not has_key else {}
        if not last or settings != self._last_settings or ("calls" in last) != bool(call):
            entries.append(last := json.loads(settings))
            self._last_settings = settings
            self._bytes_in_part += len(settings)
        if call:
            last.setdefault("calls", []).append(call)
            self._bytes_in_part += len(call)
        else:
            last["count"] = last.get("count", 0) + 1
        self._size, self._in_part = self._size + 1, self._in_part + 1

    def _send(self, part: dict[str, Any]) -> None:
        reply = self._transport.call("batch.submit", self._settings | part | {"id": self.id})
        self.id = reply["id"]
        for first, last in reply["runs"]:
            self._span_starts.append(self._sent)
            self._first_ids.append(first)
            self._sent += last - first + 1

    def id_of(self, position: int) -> int:
        if position >= self._sent:
            raise Error("a batch's member is stored, and has an id, only once the batch's block has ended")
        span = bisect_right(self._span_starts, position) - 1
        return self._first_ids[span] + position - self._span_starts[span]


class _Member(Run[Any]):
    __slots__ = ("_batch", "_position")

    def __init__(self, batch: Batch, position: int) -> None:
        self._transport, self._batch, self._position = batch._transport, batch, position

    def __getattr__(self, field: str) -> Any:
        return self._batch.id_of(self._position) if field == "id" else super().__getattr__(field)


class _Members(Sequence[Run[Any]]):
    def __init__(self, batch: Batch, positions: range) -> None:
        self._batch, self._positions = batch, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._positions[index]
        return _Members(self._batch, chosen) if isinstance(chosen, range) else _Member(self._batch, chosen)
