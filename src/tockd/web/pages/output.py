"""What a run has put out: more of its log for the page, and its log and files as downloads."""

import base64
import re
from collections.abc import AsyncIterator
from typing import Annotated
from urllib.parse import quote

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from tockd.api.problems import json_reply
from tockd.model.fields import RunId, Shape
from tockd.model.problems import validate
from tockd.model.states import RUNNING
from tockd.ops.inspecting import MAX_LOG_CHUNK
from tockd.web.log_pieces import PIECE_BYTES, piece_before, piece_from, read
from tockd.web.routing import page
from tockd.web.visit import Visit
from tockd.wire.errors import NotFound


class _Place(Shape):
    id: RunId
    attempt: Annotated[int, Field(ge=1, lt=2**31)]
    before: RunId | None = None
    start: RunId = 0
    follow: bool = False  # a reader who has fallen far behind is taken to the end


async def _find(visit: Visit) -> tuple[_Place, int, bool]:
    """With the log's size, and whether it may grow."""
    place = validate(_Place, visit.asked("before", "start", "follow") | visit.request.path_params)
    step = (await visit.call("run.outline", id=place.id))["focus"]
    if step["id"] != place.id or place.attempt > len(step["log_sizes"]):
        raise NotFound(f"run {place.id} has no log of an attempt {place.attempt}")
    return place, step["log_sizes"][place.attempt - 1], step["state"] == RUNNING and step["attempt"] == place.attempt


@page("/runs/{id}/logs/{attempt}/piece")
async def log_piece(visit: Visit) -> Response:
    place, size, may_grow = await _find(visit)
    if place.before is not None:
        piece = await piece_before(visit, place.id, place.attempt, min(place.before, size), may_grow=False)
    elif place.follow and size - place.start > 4 * PIECE_BYTES:
        piece = await piece_before(visit, place.id, place.attempt, size, may_grow)
    else:
        piece = await piece_from(visit, place.id, place.attempt, min(place.start, size), size, may_grow)
    return json_reply(piece._asdict() | {"size": size, "may_grow": may_grow})


@page("/runs/{id}/logs/{attempt}")
async def log_download(visit: Visit) -> Response:
    place, size, _ = await _find(visit)

    async def chunks() -> AsyncIterator[bytes]:
        for start in range(0, size, MAX_LOG_CHUNK):
            yield await read(visit, place.id, place.attempt, start, min(size, start + MAX_LOG_CHUNK))

    return _download(f"run-{place.id}-attempt-{place.attempt}.log", size, chunks())


@page("/runs/{id}/file")
async def file_download(visit: Visit) -> Response:
    file = await visit.call("run.file", id=visit.part("id"), limit=1)

    async def chunks() -> AsyncIterator[bytes]:
        for start in range(0, file["size"], MAX_LOG_CHUNK):
            part = await visit.call("run.file", id=visit.part("id"), offset=start, limit=MAX_LOG_CHUNK)
            yield base64.b64decode(part["data"])

    return _download(file["name"], file["size"], chunks())


def _download(name: str, size: int, chunks: AsyncIterator[bytes]) -> Response:
    """Whatever it holds, a browser saves it, and would not run it even if it showed it."""
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    whole = quote(name, safe="", errors="replace")
    headers = {
        "content-disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{whole}",
        "content-length": str(size),
        "content-security-policy": "sandbox; default-src 'none'",
    }
    return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")
