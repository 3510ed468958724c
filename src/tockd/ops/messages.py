"""Operations on messages."""

import time
from functools import lru_cache
from itertools import groupby
from typing import Annotated, Any

from pydantic import Field, field_validator

from tockd.engine import leasing
from tockd.engine.creating import create, create_once, draft
from tockd.engine.ending import end_now, finish
from tockd.engine.lanes import MessageLane
from tockd.engine.steps import reopen
from tockd.engine.timers import fire_timers
from tockd.engine.transaction import Transaction
from tockd.engine.transitions import leave_line, touch
from tockd.model.definition import Definition
from tockd.model.fields import Duration, Name, PositiveDuration, Priority, RunId, Shape, Text
from tockd.model.messages import DEFAULT_REDELIVERIES
from tockd.model.outcome import Verdict
from tockd.model.policies import Retry
from tockd.model.run import Lot, Run
from tockd.model.states import ABORTED, FAILED, FINAL, RUNNING, SUCCEEDED, WAITING, State
from tockd.ops.control import MAX_IDS
from tockd.ops.lookup import run_with
from tockd.ops.registry import operation
from tockd.ops.service import Call
from tockd.ops.submitting import MAX_ARGUMENT_BYTES, MAX_RUNS_IN_SUBMIT
from tockd.ops.views import View, time_view
from tockd.ops.waiting import MAX_WAIT_SECONDS, wait_until
from tockd.store import line, listings
from tockd.store.connection import Access
from tockd.timing.instants import SECOND
from tockd.wire.errors import Conflict, Invalid, NotFound
from tockd.wire.framing import to_json
from tockd.wire.spans import to_spans

MAX_PAGE = 10_000
_DEAD: tuple[State, ...] = (FAILED, ABORTED)


class NewMessage(Shape):
    command: Annotated[Text, Field(max_length=10_000)] | None = None
    data: Any = None
    priority: Priority = 0
    delay: Duration = 0
    key: Name | None = None  # a second message with the same key is the first one


class Publish(Shape):
    queue: Name
    messages: Annotated[list[NewMessage], Field(min_length=1, max_length=MAX_RUNS_IN_SUBMIT)]
    retry: Retry = Retry(times=DEFAULT_REDELIVERIES)
    meta: dict[str, Any] | None = None


@operation("message.publish", "POST /messages", "operator", Access.APPEND)
def publish(tx: Transaction, request: Publish) -> Any:
    """Stores all of them or none. Returns the ids, in order, as spans."""
    definition = _definition(request.queue, request.retry.times, request.retry.delay)
    tx.site.catalogue.store(tx.db, definition)
    ids: list[int] = []
    for (priority, delay, key), alike in groupby(request.messages, lambda one: (one.priority, one.delay, one.key)):
        messages = list(alike)
        like = draft(tx, definition, None, tx.now + round(delay * SECOND))
        like.priority, like.meta = priority, to_json(request.meta) if request.meta else None
        names = [_name(message) for message in messages]
        payloads = [_payload(message, len(ids) + index) for index, message in enumerate(messages)]
        if key:
            like.name, like.payload = names[0], payloads[0]
            ids += [create_once(tx, like, key)] * len(messages)
        else:
            ids += create(tx, like, len(messages), name=names, payload=payloads)
    return to_spans(ids)


@lru_cache(maxsize=256)
def _definition(queue: str, times: int, delay: float | None) -> Definition:
    return Definition.of_message({"queue": queue, "retry": {"times": times, "delay": delay}})


def _name(message: NewMessage) -> str:
    command = (message.command or "")[:80]
    return command if command.strip() and command.isprintable() else "message"


def _payload(message: NewMessage, position: int) -> str:
    try:
        text = to_json({"command": message.command, "data": message.data})
    except (ValueError, RecursionError) as error:
        raise Invalid.listing([(("messages", position, "data"), f"is not JSON: {error}")]) from None
    if len(text) > MAX_ARGUMENT_BYTES:
        fault = f"is {len(text):,} bytes of JSON; the limit is {MAX_ARGUMENT_BYTES:,}"
        raise Invalid.listing([(("messages", position, "data"), fault)])
    return text


class Lease(Shape):
    queue: Name
    lease: PositiveDuration = 30.0
    count: Annotated[int, Field(ge=1, le=1000)] = 1
    seconds: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = 0  # how long to wait for one


@operation("message.lease", "POST /messages/lease", "operator", None)
def lease(call: Call, request: Lease) -> Any:
    """The best ready messages, which are the caller's alone until their lease runs out."""
    until = time.monotonic() + request.seconds

    def may_have_one(tx: Transaction) -> bool:
        lane = MessageLane(tx, request.queue)
        # With no scheduler up, it is the consumer who ends leases and delays.
        return bool(lane.room > 0 and lane.first(1)) or (not call.service.engine and _timers_are_due(tx))

    def take(tx: Transaction) -> list[View]:
        if not call.service.engine and _timers_are_due(tx):
            fire_timers(tx)
        taken = leasing.take(tx, request.queue, request.count, tx.now + round(request.lease * SECOND))
        return [message_view(message) for message in taken]

    while wait_until(call.service, request.queue, until, may_have_one):
        if (taken := call.transact(Access.WRITE, take)) or time.monotonic() >= until:
            return taken
    return []


def _timers_are_due(tx: Transaction) -> bool:
    return (due := line.next_due(tx.db)) is not None and due <= tx.now


class Delivery(Shape):
    id: RunId
    attempt: RunId | None = None  # if given, it is refused when the message has gone to another consumer since


class Failure(Delivery):
    error: Text = "its consumer failed it"
    retry: bool = True  # false sends it straight to the dead letters

    @field_validator("error")
    @classmethod
    def _short(cls, text: str) -> str:
        return text[-20_000:]


class Extension(Delivery):
    lease: PositiveDuration = 30.0  # from now


@operation("message.ack", "POST /messages/{id}/ack", "operator", Access.WRITE)
def ack(tx: Transaction, request: Delivery) -> Any:
    """It counts even after the lease has run out, so long as no one else has been given the message."""
    message = _delivered(tx, request)
    if message.state == RUNNING:
        end_now(tx, message, Verdict(SUCCEEDED))
    elif message.state == WAITING and leave_line(tx, message):
        finish(tx, Lot.of(message), Verdict(SUCCEEDED))
    elif message.state != SUCCEEDED:
        raise Conflict(f"message {message.id} is {message.state}, so it cannot be acknowledged")
    return {"id": message.id, "state": message.state}


@operation("message.fail", "POST /messages/{id}/fail", "operator", Access.WRITE)
def fail(tx: Transaction, request: Failure) -> Any:
    """It is delivered again after a delay or, when its retries are spent, becomes a dead letter."""
    message = _leased(tx, request)
    end_now(tx, message, Verdict(FAILED, "rejected", error=request.error, repeatable=request.retry))
    return {"id": message.id, "state": message.state}


@operation("message.extend", "POST /messages/{id}/extend", "operator", Access.WRITE)
def extend(tx: Transaction, request: Extension) -> Any:
    leasing.extend(tx, message := _leased(tx, request), tx.now + round(request.lease * SECOND))
    return {"id": message.id, "leased_until": time_view(message.timeout_at)}


def _delivered(tx: Transaction, request: Delivery) -> Run:
    message = message_with(tx, request.id)
    if request.attempt not in (None, message.attempt):
        raise Conflict(f"the lease on message {message.id} ran out, and it has been delivered again")
    if message.state == RUNNING and message.progress:
        raise Conflict(f"message {message.id} is with run {message.progress}, whose outcome will settle it")
    return message


def _leased(tx: Transaction, request: Delivery) -> Run:
    if (message := _delivered(tx, request)).state != RUNNING:
        raise Conflict(f"message {message.id} is {message.state}, and under no lease")
    return message


def message_with(tx: Transaction, message_id: int) -> Run:
    if (run := run_with(tx, message_id)).kind != "message":
        raise NotFound(f"run {message_id} is no message")
    return run


class MessagePage(Shape):
    queue: Name | None = None
    state: State | None = None
    dead: bool = False  # only those whose deliveries are spent
    before: RunId | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50


@operation("message.list", "GET /messages", "viewer", Access.READ)
def list_messages(tx: Transaction, request: MessagePage) -> Any:
    """Newest first. For the next page, give the last id as `before`."""
    states = [state for state in _DEAD if request.state in (None, state)] if request.dead else [request.state]
    return [message_view(message) for message in _newest(tx, request.queue, states, request.before, request.limit)]


def _newest(tx: Transaction, queue: str | None, states: Any, before: int | None, limit: int) -> list[Run]:
    filters = (listings.Filter(state, None, queue, before, messages_only=True) for state in states)
    found = [message for which in filters for message in listings.newest(tx.db, which, limit)]
    return sorted(found, key=lambda message: -message.id)[:limit]


class Replay(Shape):
    ids: Annotated[list[RunId], Field(max_length=MAX_IDS)] = Field(default_factory=list)
    queue: Name | None = None  # all its dead letters, or as many as one call takes
    before: RunId | None = None


@operation("message.replay", "POST /messages/replay", "operator", Access.WRITE)
def replay(tx: Transaction, request: Replay) -> Any:
    """Puts messages that have ended back in their queue, under the same ids and with all their retries."""
    if bool(request.ids) == bool(request.queue):
        raise Invalid.listing([(("ids",), 'give either these or "queue"')])
    named = [message_with(tx, message_id) for message_id in dict.fromkeys(request.ids)]
    messages = named or _newest(tx, request.queue, _DEAD, request.before, MAX_PAGE // 10)
    for message in messages:
        if message.state not in FINAL:
            raise Conflict(f"message {message.id} is still {message.state}")
        touch(tx, message)
        reopen(tx, message, "", due_at=tx.now)
    return sorted(message.id for message in messages)


def message_view(message: Run) -> View:
    return leasing.contents(message) | {
        "state": message.state,
        "key": message.key,
        "error": message.error,
        "owner": message.owner,
        "created_at": time_view(message.created_at),
        "due_at": time_view(message.due_at),
        "leased_until": time_view(message.timeout_at) if message.state == RUNNING else None,
        "ended_at": time_view(message.ended_at),
    }
