"""Every operation of the registry: at its own route, and by name for tockd's own clients."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import Response

from tockd.api.endpoint import API, Handler, unless_gone
from tockd.api.gateway import Finish, Gateway, Key
from tockd.api.problems import invalid, json_reply
from tockd.api.reading import MAX_BODY_BYTES, SMALL_BODY_BYTES, Bodies, parse_json, payload_of
from tockd.client.remote import MAX_PAGE
from tockd.ops.paging import ByName
from tockd.ops.registry import OPERATIONS

MAKES_A_RUN = ("job.trigger", "run.rerun")
_NAMES_IN_A_PAGE = 1000

_bodies = Bodies(MAX_BODY_BYTES, room=4 * MAX_BODY_BYTES)


async def perform(
    gateway: Gateway,
    request: Request,
    name: str,
    to_payload: Callable[[Any], Any],
    finish: Finish | None = None,
    raw_bytes_allowed: bool = False,
) -> Any:
    """Nothing of a body is read before its sender is known."""
    caller = await gateway.caller(request)
    async with _bodies.of(request) as body:

        def read() -> Any:
            return to_payload(parse_json(body, raw_bytes_allowed) if body else None)

        is_small = len(body) <= SMALL_BODY_BYTES
        payload = read() if is_small else await asyncio.to_thread(read)
        _refuse_long_page(name, payload)
        key = Key.of(request, body)
        work: Awaitable[Any] = gateway.call(caller, name, payload, key=key, finish=finish, is_small=is_small)
        may_wait = name in OPERATIONS and "seconds" in OPERATIONS[name].request.model_fields
        return await (unless_gone(request, work) if may_wait else work)


async def by_name(gateway: Gateway, request: Request) -> Response:
    name = request.path_params["operation"]
    reply = await perform(gateway, request, name, lambda body: {} if body is None else body, raw_bytes_allowed=True)
    return json_reply(reply)


def at_its_route(name: str) -> Handler:
    shape = OPERATIONS[name].request
    defaults = {"limit": _NAMES_IN_A_PAGE} if issubclass(shape, ByName) else {}

    async def handle(gateway: Gateway, request: Request) -> Response:
        reply = await perform(gateway, request, name, lambda body: defaults | payload_of(request, shape, body))
        if name in MAKES_A_RUN:
            return created(request, reply)
        return json_reply(reply, headers=_next_page(request, name, reply) if request.method == "GET" else None)

    return handle


def created(request: Request, run: dict[str, Any]) -> Response:
    return json_reply(run, 201, {"location": f"{request.scope['root_path']}{API}/runs/{run['id']}"})


def _refuse_long_page(name: str, payload: Any) -> None:
    if isinstance(payload, dict) and "limit" in payload and name != "run.log" and name in OPERATIONS:
        with contextlib.suppress(TypeError, ValueError, OverflowError):  # validation has better words for those
            if OPERATIONS[name].route.startswith("GET") and float(payload["limit"]) > MAX_PAGE:
                raise invalid("limit", f"wants at most {MAX_PAGE:,}; follow the Link header for more")


def _next_page(request: Request, name: str, page: Any) -> dict[str, str] | None:
    """A listing that has a `limit`, and `before` or `after`, goes on from its `next` or a full page's last entry."""
    fields = OPERATIONS[name].request.model_fields
    cursor = next((key for key in ("before", "after") if key in fields), None)
    if not (cursor and "limit" in fields and page):
        return None
    by_name = issubclass(OPERATIONS[name].request, ByName)
    size = request.query_params.get("limit", _NAMES_IN_A_PAGE if by_name else fields["limit"].default or "inf")
    if isinstance(page, dict):
        last = page.get("next")
    elif len(page) < float(size):
        return None
    elif by_name:
        last = page[-1]["name"]
    else:
        last = next((page[-1][key] for key in ("seq", "id", "name") if key in page[-1]), None)
    query = [pair for pair in request.query_params.multi_items() if pair[0] != cursor]
    target = f"{quote(request.scope['path'], safe='/%')}?{urlencode([*query, (cursor, last)])}"
    return None if last is None else {"link": f'<{target}>; rel="next"'}
