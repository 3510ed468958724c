"""Validates, authorises and transacts: the one way into every operation."""

import json
from typing import Any

import tockd.ops.catalogue  # noqa: F401 (fills the registry)
from tockd.engine.transaction import Transaction
from tockd.model.identity import RANK, Identity
from tockd.model.problems import validate
from tockd.ops.lookup import Asking
from tockd.ops.registry import OPERATIONS, Addition
from tockd.ops.service import Call, Service
from tockd.store import receipts
from tockd.store.connection import Access
from tockd.wire.errors import Forbidden, NotFound, Unreachable, did_you_mean
from tockd.wire.framing import to_json


def dispatch(
    service: Service,
    identity: Identity,
    name: str,
    payload: Any,
    receipt: str | None = None,
    earlier_on_line: list[str] | None = None,
) -> Any:
    """A change that is asked for again under the same `receipt` is made once, and gets the first reply.

    A caller that asks for more on one line has had its earlier replies, so their receipts can go.
    """
    if not (operation := OPERATIONS.get(name)):
        raise NotFound(f'there is no operation "{name}"{did_you_mean(name, OPERATIONS)}')
    if RANK[identity.role] < RANK[operation.role]:
        raise Forbidden(f"{name} needs the role {operation.role}, and {identity.name} has the role {identity.role}")
    service.site.refresh_settings()
    request = validate(operation.request, payload, context=Asking(service.site, identity))
    if operation.access is None:
        return operation.handler(Call(service, identity), request)
    access = operation.access
    if isinstance(request, Addition) and (request.needs_the_lock or (request.is_light and service.has_turn_to_itself)):
        access = Access.WRITE
    if access is Access.READ or receipt is None:
        return service.transact(access, identity, lambda tx: operation.handler(tx, request))
    # Or one caller could read the reply to another.
    scoped = f"{receipt} {name} {identity.name}"

    def once(tx: Transaction) -> Any:
        if (earlier := receipts.find(tx.db, scoped)) is not None:
            return json.loads(earlier)
        reply = operation.handler(tx, request)
        receipts.add(tx.db, scoped, to_json(reply))
        for spent in earlier_on_line or ():
            receipts.delete(tx.db, spent)
        return reply

    try:
        reply = service.transact(access, identity, once)
    except Unreachable:  # the connection may have broken after the commit went through
        reply = service.transact(access, identity, once)
    if earlier_on_line is not None:
        earlier_on_line[:] = [scoped]
    return reply
