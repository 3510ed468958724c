"""`client.batch()`: runs that are submitted together, and end in one report."""

import json
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from tockd.client.entries import entries_of, own_origin, refuse_while_importing
from tockd.client.handle import Run
from tockd.wire.errors import Error, Invalid
from tockd.wire.framing import frame, to_json

if TYPE_CHECKING:
    from tockd.client.transports import Transport

# The members wait in a file, and go in parts, so that a batch of any size takes little memory at either end.
_MOST_IN_PART = 5000
_MOST_BYTES_IN_PART = 2**20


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

    def submit(self, spec: Mapping[str, Any], **start: Any) -> Run[Any]:
        """The run can be asked about once the block has ended."""
        return self.submit_entries(entries_of([{**spec, **start}], numbered=False), self._origin)[0]

    def submit_many(self, specs: Iterable[Mapping[str, Any]]) -> list[Run[Any]]:
        return [self.submit(spec) for spec in specs]

    def submit_entries(self, entries: list[dict[str, Any]], origin: dict[str, Any]) -> list[Run[Any]]:
        if self._spool.closed:
            raise Error("this batch's block has ended, so it takes no more members")
        before = self._size
        for entry in entries:
            for one in _single_runs(entry):
                self._add(one, origin)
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
                self._spool.seek(0)
                for line in self._spool:
                    self._send(json.loads(line) | {"more": True})
                self._send(self._part | self._notes)

    def _add(self, entry: dict[str, Any], origin: dict[str, Any]) -> None:
        is_full = self._in_part >= _MOST_IN_PART or self._bytes_in_part >= _MOST_BYTES_IN_PART
        if self._in_part and (is_full or origin != self._part["origin"]):
            self._spool.write(frame(self._part))
            self._part, self._in_part, self._bytes_in_part = {"entries": []}, 0, 0
        self._part["origin"], entries = origin, self._part["entries"]
        call = entry.pop("calls", None)
        last = entries[-1] if entries and "key" not in entry else {}
        try:
            settings = to_json(entry)
        except (TypeError, ValueError, RecursionError) as error:
            raise Invalid(f"only JSON can be sent: {error}") from None
        if not last or settings != self._last_settings or ("calls" in last) != bool(call):
            entries.append(last := json.loads(settings))
            self._last_settings = settings
            self._bytes_in_part += len(settings)
        if call:
            last.setdefault("calls", []).extend(call)
            self._bytes_in_part += len(call[0])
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


def _single_runs(entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    shared = {key: value for key, value in entry.items() if key not in ("calls", "count")}
    if "calls" in entry:
        return (shared | {"calls": [call]} for call in entry["calls"])
    return (dict(shared) for _ in range(entry.get("count", 1)))


class _Member(Run[Any]):
    __slots__ = ("_batch", "_position")

    def __init__(self, batch: Batch, position: int) -> None:
        self._transport, self._batch, self._position = batch._transport, batch, position

    def __getattr__(self, field: str) -> Any:
        return self._batch.id_of(self._position) if field == "id" else super().__getattr__(field)
