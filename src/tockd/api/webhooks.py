"""`POST /jobs/{name}/webhook`."""

import asyncio
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from starlette.requests import Request
from starlette.responses import Response

from tockd.api.gateway import Gateway, address_of
from tockd.api.problems import Refused, json_reply
from tockd.api.reading import Bodies, parse_json
from tockd.ops.webhooks import check_signature, deliver

MAX_WEBHOOK_BYTES = 1024 * 1024

# Apart from other bodies, since anyone can send these.
_bodies = Bodies(MAX_WEBHOOK_BYTES, room=32 * MAX_WEBHOOK_BYTES)


async def webhook(gateway: Gateway, request: Request) -> Response:
    name, headers = unquote(request.path_params["name"]), request.headers

    def receive(body: bytes) -> Response:
        delivery = check_signature(gateway.service, name, headers, body)
        if headers.get("x-github-event") == "ping" and not delivery.is_dated:
            return json_reply({"id": None, "duplicate": False})
        data = _data(body, headers.get("content-type", ""))
        reply = deliver(gateway.service, name, delivery, data, address_of(request))
        return json_reply(reply, 200 if reply["duplicate"] else 201)

    async with _bodies.of(request) as body:
        return await asyncio.to_thread(receive, body)


def _data(body: bytes, content_type: str) -> Any:
    if body.startswith(b"payload=") and "urlencoded" in content_type:  # GitHub's other way to send JSON
        return parse_json(unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" ")))
    try:
        return parse_json(body) if body else {}
    except Refused:
        if "json" in content_type:
            raise
        return body.decode(errors="replace")
