"""Tells open pages that the event log has grown, and no more, so a busy site costs what a calm one does."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from tockd.api.gateway import address_of
from tockd.engine.mailbox import ANY_CHANGE
from tockd.engine.transaction import Transaction
from tockd.ops.identities import authenticate
from tockd.store import events
from tockd.web.routing import page
from tockd.web.visit import Visit
from tockd.wire.errors import Error

_REST_SECONDS = 0.5
_HEARTBEAT_SECONDS = 15.0


@page("/live")
async def live(visit: Visit) -> Response:
    return StreamingResponse(_news(visit), media_type="text/event-stream", headers={"x-accel-buffering": "no"})


async def _news(visit: Visit) -> AsyncIterator[str]:
    service, seq = visit.gateway.service, visit.seq

    def has_news(tx: Transaction) -> bool:
        return events.last_seq(tx.db) != seq

    def look() -> int:
        authenticate(service, visit.cookie("session"), address_of(visit.request), "session")
        return service.read(lambda tx: events.last_seq(tx.db))

    with contextlib.suppress(Error):  # a stop, or the session's end: the page learns which when it asks again
        while visit.request.method == "GET":
            yield f"retry: 2000\ndata: {seq}\n\n"
            await asyncio.sleep(_REST_SECONDS)
            await visit.gateway.waiters.until(ANY_CHANGE, has_news, _HEARTBEAT_SECONDS)
            seq = await asyncio.to_thread(look)
