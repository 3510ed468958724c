"""`GET /runs/{id}/log`: plain bytes, whole, in ranges or followed."""

import base64
import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from starlette.concurrency import iterate_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tockd.api.gateway import Gateway
from tockd.api.problems import Refused
from tockd.api.reading import payload_of
from tockd.client.following import Follower
from tockd.engine.reading import log_size
from tockd.engine.transaction import Transaction
from tockd.model.fields import RunId, Shape
from tockd.model.identity import Identity
from tockd.model.problems import validate
from tockd.model.states import FINAL
from tockd.ops.dispatch import dispatch
from tockd.ops.lookup import run_with
from tockd.store import runs
from tockd.wire.errors import NotFound

_TYPE = "text/plain; charset=utf-8"
_CHUNK_BYTES = 256 * 1024
_LONGEST_QUIET = 15.0
_GROUP_POLL_SECONDS = 0.25
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")


class LogQuery(Shape):
    id: RunId
    attempt: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    offset: Annotated[int, Field(ge=0, lt=2**50)] = 0
    follow: bool = False


class _Piece(NamedTuple):
    data: bytes
    attempt: int  # the one that was read
    size: int
    last_attempt: int
    has_ended: bool
    is_group: bool


async def log(gateway: Gateway, request: Request) -> Response:
    caller = await gateway.caller(request)
    query = validate(LogQuery, payload_of(request, LogQuery))
    first = await _read(gateway, caller, query.id, query.attempt, 0, 1)
    if query.attempt and query.attempt > max(first.last_attempt, 1):
        raise NotFound(f"run {query.id} has no attempt {query.attempt}")
    follow = query.follow and request.method == "GET"
    if first.is_group:
        if query.offset or query.attempt:
            raise Refused(400, f"offset and attempt are for one step's log, and run {query.id} is a group of steps")
        return StreamingResponse(_steps(gateway, request, query.id, follow), media_type=_TYPE)
    start, end, status = min(query.offset, first.size), first.size, 200
    headers = {"accept-ranges": "bytes", "tockd-attempt": str(first.attempt)}
    if (wanted := _RANGE.fullmatch(request.headers.get("range", ""))) and any(wanted.groups()):
        start = int(wanted[1]) if wanted[1] else max(0, first.size - int(wanted[2]))
        if not follow:
            end, status = min(int(wanted[2]) + 1, end) if wanted[1] and wanted[2] else end, 206
            if start >= end:
                unmet = {"content-range": f"bytes */{first.size}"}
                raise Refused(416, f"Range: the log has {first.size:,} bytes", unmet)
            headers["content-range"] = f"bytes {start}-{end - 1}/{first.size}"
    if follow:
        headers["x-accel-buffering"] = "no"
        return StreamingResponse(_following(gateway, request, query, first.attempt, start), 200, headers, _TYPE)
    headers["content-length"] = str(end - start)
    end = end if request.method == "GET" else start
    return StreamingResponse(_part(gateway, caller, query.id, first.attempt, start, end), status, headers, _TYPE)


async def _read(gateway: Gateway, caller: Identity, run_id: int, attempt: int | None, offset: int, most: int) -> _Piece:
    def finish(tx: Transaction, encoded: str) -> _Piece:
        run = run_with(tx, run_id)
        read = attempt or max(run.attempt, 1)
        size = log_size(tx, run_id, read)
        return _Piece(base64.b64decode(encoded), read, size, run.attempt, run.state in FINAL, run.kind == "group")

    payload = {"id": run_id, "attempt": attempt, "offset": offset, "limit": most}
    piece: _Piece = await gateway.call(caller, "run.log", payload, finish=finish)
    return piece


async def _part(
    gateway: Gateway, caller: Identity, run_id: int, attempt: int, start: int, end: int
) -> AsyncIterator[bytes]:
    while start < end:
        if not (data := (await _read(gateway, caller, run_id, attempt, start, min(_CHUNK_BYTES, end - start))).data):
            return
        start += len(data)
        yield data


async def _following(
    gateway: Gateway, request: Request, query: LogQuery, attempt: int, offset: int
) -> AsyncIterator[bytes]:
    """Goes on into later attempts, unless one was named. The token is checked all along, as it may be revoked."""

    def has_news(tx: Transaction) -> bool:
        run = runs.find(tx.db, query.id)
        grown = log_size(tx, query.id, attempt) > offset
        return grown or not run or run.state in FINAL or run.attempt > attempt

    while True:
        piece = await _read(gateway, await gateway.caller(request), query.id, attempt, offset, _CHUNK_BYTES)
        offset += len(piece.data)
        if piece.data:
            yield piece.data
        if offset < piece.size:
            continue
        if piece.last_attempt > attempt and not query.attempt:
            attempt, offset = attempt + 1, 0
        elif piece.has_ended or piece.last_attempt > attempt:
            return
        else:
            await gateway.waiters.until(query.id, has_news, _LONGEST_QUIET)


class _AsCaller(NamedTuple):
    gateway: Gateway
    caller: Identity

    def call(self, name: str, payload: Any) -> Any:
        return dispatch(self.gateway.service, self.caller, name, payload)

    def close(self) -> None:
        pass


async def _steps(gateway: Gateway, request: Request, run_id: int, follow: bool) -> AsyncIterator[bytes]:
    """A group has no output of its own, so it gets its steps', each under a heading."""
    follower = Follower(_AsCaller(gateway, await gateway.caller(request)), run_id)
    showing = None

    def news() -> Iterator[bytes]:
        nonlocal showing
        for view in follower.news():
            for attempt, data in follower.output(view):
                if showing != (showing := (view["id"], attempt)):
                    which = f", attempt {attempt}" if view["attempt"] > 1 else ""
                    yield f"==> {view['label']}{which} <==\n".encode(errors="replace")
                yield data

    with contextlib.suppress(NotFound):  # it has been removed meanwhile
        while True:
            async for data in iterate_in_threadpool(news()):
                yield data
            if follower.done or not follow:
                return
            await gateway.waiters.until(run_id, lambda _: False, _GROUP_POLL_SECONDS)
            await gateway.caller(request)
