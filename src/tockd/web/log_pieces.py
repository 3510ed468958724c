"""Cuts a log of any size into pieces of whole lines, each ready to show."""

import base64
from typing import NamedTuple

from markupsafe import Markup

from tockd.web.terminal import to_html
from tockd.web.visit import Visit

PIECE_BYTES = 48 * 1024
_LOOK_BACK = 2048


class Piece(NamedTuple):
    start: int
    end: int
    lines: Markup
    unfinished: Markup  # a last line that is still being written, and so comes again with the next piece


async def read(visit: Visit, run_id: int, attempt: int, start: int, end: int) -> bytes:
    if end <= start:
        return b""
    return base64.b64decode(await visit.call("run.log", id=run_id, attempt=attempt, offset=start, limit=end - start))


async def piece_before(visit: Visit, run_id: int, attempt: int, end: int, may_grow: bool) -> Piece:
    start = max(0, end - PIECE_BYTES)
    before, data = await _with_before(visit, run_id, attempt, start, end)
    cut = (data.find(b"\n", 0, -1) + 1 or _character_at(data, 0)) if start else 0
    return _piece(start + cut, before + data[:cut], data[cut:], may_grow)


async def piece_from(visit: Visit, run_id: int, attempt: int, start: int, size: int, may_grow: bool) -> Piece:
    end = min(size, start + PIECE_BYTES)
    before, data = await _with_before(visit, run_id, attempt, start, end)
    if end < size:
        data = data[: data.rfind(b"\n") + 1 or _character_at(data, max(0, len(data) - 4))]
    return _piece(start, before, data, may_grow and end == size)


async def _with_before(visit: Visit, run_id: int, attempt: int, start: int, end: int) -> tuple[bytes, bytes]:
    back = min(start, _LOOK_BACK)
    data = await read(visit, run_id, attempt, start - back, end)
    return data[:back], data[back:]


def _piece(start: int, before: bytes, data: bytes, may_grow: bool) -> Piece:
    whole = data.rfind(b"\n") + 1 if may_grow else len(data)
    unfinished = to_html(data[whole:], (before + data[:whole])[-_LOOK_BACK:])
    return Piece(start, start + whole, to_html(data[:whole], before), unfinished)


def _character_at(data: bytes, place: int) -> int:
    """Where to cut a line that is longer than a piece: not inside a character."""
    return next((at for at, byte in enumerate(data[place : place + 4], place) if byte & 0xC0 != 0x80), place)
