"""Messages, as a consumer has them."""

import traceback
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from tockd.client.entries import start_option
from tockd.client.waiting import wait_for_messages

if TYPE_CHECKING:
    from tockd.client.transports import Transport


class Message:
    """In a `with` block it is acknowledged at the end, or failed with the traceback of what the block raises."""

    def __init__(self, transport: "Transport", view: dict[str, Any], lease: Any) -> None:
        self.id: int = view["id"]
        self.queue: str = view["queue"]
        self.command: str | None = view["command"]
        self.data: Any = view["data"]
        self.priority: int = view["priority"]
        self.attempt: int = view["attempt"]
        self._transport = transport
        self._lease = lease
        self._is_settled = False

    def ack(self) -> None:
        """Raises `Conflict` if the lease ran out and another consumer has been given the message."""
        self._call("message.ack")
        self._is_settled = True

    def fail(self, error: object = None, *, retry: bool = True) -> None:
        """With `retry=False` it becomes a dead letter at once."""
        text = str(error or "").encode(errors="replace").decode().replace("\0", "?")
        self._call("message.fail", retry=retry, **({"error": text} if text else {}))
        self._is_settled = True

    def extend(self, lease: Any = None) -> None:
        """Keeps the message for so long from now: by default, for as long as it was first leased."""
        self._call("message.extend", lease=self._lease if lease is None else start_option(lease))

    def _call(self, operation: str, **details: Any) -> None:
        self._transport.call(operation, {"id": self.id, "attempt": self.attempt, **details})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._is_settled:
            return
        if error is None:
            self.ack()
        else:
            self.fail("".join(traceback.format_exception(error)))

    def __repr__(self) -> str:
        return f"<Message {self.id} of {self.queue}>"


def consume(transport: "Transport", queue: str, lease: Any, wait: float | None, prefetch: int) -> Iterator[Message]:
    request = {"queue": queue, "lease": start_option(lease), "count": prefetch}
    while leased := wait_for_messages(transport, request, wait):
        yield from (Message(transport, view, request["lease"]) for view in leased)
