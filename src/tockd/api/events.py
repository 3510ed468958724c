"""`GET /events`: the log of changes as server-sent events, one for each transaction."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tockd.api.gateway import Gateway
from tockd.api.operations import at_its_route
from tockd.api.problems import invalid
from tockd.api.reading import payload_of
from tockd.engine.mailbox import ANY_CHANGE
from tockd.engine.transaction import Transaction
from tockd.model.identity import Identity
from tockd.model.problems import validate
from tockd.ops.site import EventPage
from tockd.store import events as stored
from tockd.wire.errors import Error
from tockd.wire.framing import to_json

_PAGE = 200
_HEARTBEAT_SECONDS = 15.0
# Under load a reader takes many turns' events at once, and leaves the processor to the engine.
_REST_SECONDS = 0.02


async def events(gateway: Gateway, request: Request) -> Response:
    accept = request.headers.get("accept", "")
    if "text/event-stream" not in accept and ("application/json" in accept or "limit" in request.query_params):
        return await at_its_route("event.list")(gateway, request)
    caller = await gateway.caller(request)
    after = validate(EventPage, payload_of(request, EventPage)).after
    if last_seen := request.headers.get("last-event-id"):
        if not (last_seen.isascii() and last_seen.isdecimal() and len(last_seen) < 19):
            raise invalid("Last-Event-ID", "wants the id of an event, which is a whole number")
        after = int(last_seen)
    # Before the reply begins, so that a caller who has its headers misses nothing.
    latest = await gateway.call(caller, "event.list", {"limit": 1}, finish=lambda tx, _: stored.last_seq(tx.db))
    opening = f"retry: 1000\nid: {latest}\n\n" if after is None else "retry: 1000\n\n"
    stream = _stream(gateway, request, latest if after is None else after, opening)
    return StreamingResponse(stream, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


async def _stream(gateway: Gateway, request: Request, after: int, opening: str) -> AsyncIterator[str]:
    def has_news(tx: Transaction) -> bool:
        return stored.last_seq(tx.db) != after

    yield opening
    with contextlib.suppress(Error):  # a stop, or a revoked token: the client learns which when it connects again
        while request.method == "GET":
            text, after, more = await _page(gateway, await gateway.caller(request), after)
            yield text or ":\n\n"
            if not more:
                await asyncio.sleep(_REST_SECONDS)
                await gateway.waiters.until(ANY_CHANGE, has_news, _HEARTBEAT_SECONDS)


async def _page(gateway: Gateway, caller: Identity, after: int) -> tuple[str, int, bool]:
    """What to send, how far that goes, and whether more is ready."""

    def finish(tx: Transaction, changes: list[dict[str, Any]]) -> tuple[str, int, bool]:
        first, last = stored.first_seq(tx.db), stored.last_seq(tx.db)
        if after + 1 < first or after > last:
            resume = first - 1 if after < first else last
            gap = to_json({"after": after, "resumes_after": resume})
            return f"event: gap\nid: {resume}\ndata: {gap}\n\n", resume, True
        by_seq: dict[int, dict[str, Any]] = {}
        for change in changes:
            seq, at = change.pop("seq"), change.pop("at")
            by_seq.setdefault(seq, {"seq": seq, "at": at, "changes": []})["changes"].append(change)
        reached = max(by_seq, default=max(known, after))  # an empty page: all that was there is hidden
        text = "".join(f"id: {seq}\ndata: {to_json(event)}\n\n" for seq, event in by_seq.items())
        return text, reached, reached < last

    # Before the page, since on PostgreSQL a later statement can see events that the page did not.
    known = await asyncio.to_thread(gateway.service.read, lambda tx: stored.last_seq(tx.db))
    page: tuple[str, int, bool] = await gateway.call(
        caller, "event.list", {"after": after, "limit": _PAGE}, finish=finish
    )
    return page
