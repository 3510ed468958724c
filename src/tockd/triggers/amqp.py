"""Starts a run for each message of an AMQP queue, and acknowledges the message once the run is stored."""

import asyncio
import base64
import contextlib
import hashlib
import json
import logging
import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from tockd.actions.amqp import channel_to, written_passwords
from tockd.client.arguments import fault_in
from tockd.wire.errors import Invalid
from tockd.wire.failure import ActionFailed
from tockd.wire.framing import to_json

if TYPE_CHECKING:
    from aio_pika.abc import AbstractChannel, AbstractIncomingMessage, AbstractQueue

    Connect = Callable[[], contextlib.AbstractAsyncContextManager[AbstractChannel]]

log = logging.getLogger("tockd")

_LOOK_SECONDS = 0.2


def listen(
    fire: Callable[..., int],
    stop: threading.Event,
    url: str,
    queue: str,
    password: str | None = None,
    exchange: str | None = None,
    routing_key: str = "#",
    prefetch: Annotated[int, Field(ge=1, le=1000)] = 16,
) -> None:
    """It raises when the broker or the store is lost, and is started again. The broker keeps what is unacknowledged."""

    async def consume() -> None:
        async with channel_to(url, password) as channel:
            source = await _queue(channel, queue)
            await channel.set_qos(prefetch_count=prefetch)
            if exchange:
                await source.bind(exchange, routing_key)
            arrived: asyncio.Queue[AbstractIncomingMessage] = asyncio.Queue()
            tag = await source.consume(arrived.put)
            line = await channel.get_underlay_channel()
            while not stop.is_set():
                if line.is_closed or tag not in line.consumers:  # type: ignore[attr-defined]
                    raise ConnectionError(f'the connection is lost, or the queue "{queue}" is gone')
                try:
                    message = await asyncio.wait_for(arrived.get(), _LOOK_SECONDS)
                except TimeoutError:
                    continue
                await _deliver(fire, message, queue, lambda: channel_to(url, password))

    try:
        asyncio.run(consume())
    except asyncio.CancelledError:  # as the driver ends a call whose connection has closed
        raise ActionFailed("the connection to the broker is lost") from None


listen.faults_in = written_passwords  # type: ignore[attr-defined]


async def _queue(channel: "AbstractChannel", name: str) -> "AbstractQueue":
    """One that exists is taken as it is, whatever its type and arguments."""
    from aio_pika.exceptions import ChannelNotFoundEntity

    try:
        return await channel.get_queue(name)
    except ChannelNotFoundEntity:
        await channel.reopen()
        return await channel.declare_queue(name, durable=True)


async def _deliver(
    fire: Callable[..., int], message: "AbstractIncomingMessage", queue: str, connect: "Connect"
) -> None:
    # An id may be of any length, and hold anything.
    key = hashlib.sha256(message.message_id.encode(errors="replace")).hexdigest()[:32] if message.message_id else None
    try:
        await asyncio.to_thread(fire, _data_of(message), key=key)
    except Invalid as error:
        # Any other refusal is the job's fault and would meet every message, so those stay in the queue.
        if not any(path[:1] == ("data",) for path, _ in error.problems):
            raise
        async with connect() as channel:  # not the consumer's, which looking for a missing queue would close
            await _keep(channel, message, aside := f"{queue}.rejected")
        log.error(
            'the message %r of the AMQP queue "%s" is rejected, and kept in "%s": %s',
            message.message_id,
            queue,
            aside,
            error,
        )
        await message.reject(requeue=False)
    else:
        await message.ack()


async def _keep(channel: "AbstractChannel", message: "AbstractIncomingMessage", queue: str) -> None:
    """Returns once the broker has confirmed the copy, which leaves out what would expire, redirect or refuse it."""
    from aio_pika import DeliveryMode, Message

    kept = (
        "content_type",
        "content_encoding",
        "message_id",
        "correlation_id",
        "reply_to",
        "timestamp",
        "type",
        "app_id",
    )
    copy = Message(
        message.body,
        headers={name: value for name, value in message.headers.items() if name != "CC"},
        delivery_mode=DeliveryMode.PERSISTENT,
        **{name: getattr(message, name) for name in kept},
    )
    await _queue(channel, queue)
    await channel.default_exchange.publish(copy, queue, mandatory=True)


def _data_of(message: "AbstractIncomingMessage") -> dict[str, Any]:
    fields = ("exchange", "routing_key", "message_id", "correlation_id", "reply_to", "content_type")
    data = {name: getattr(message, name) for name in fields} | {"headers": _plain(message.headers)}
    try:
        text = message.body.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data | {"body": None, "body_base64": base64.b64encode(message.body).decode()}
    if not (message.content_type or "").startswith("text/"):
        with contextlib.suppress(ValueError, RecursionError):
            if not fault_in(value := json.loads(text)) and to_json(value):
                return data | {"body": value}
    return data | {"body": text}


def _plain(value: Any, depth: int = 0) -> Any:
    """Headers also hold times, decimals and bytes."""
    if isinstance(value, dict | list) and depth >= 16:
        return None
    if isinstance(value, dict):
        return {str(key): _plain(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner, depth + 1) for inner in value]
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    is_plain = value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)
