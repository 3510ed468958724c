"""What a batch or cron of the TYPE nql runs. It is a delegate: see `engine/delegates.py`."""

import sys
from contextlib import closing
from typing import Any

from tockd.client.current import current
from tockd.client.transports import LocalTransport, new_receipt
from tockd.dialects.sushee.query import answer
from tockd.dialects.sushee.session import ALLOWANCE
from tockd.wire.failure import ActionFailed


def as_owner(query: str, allowance: int) -> None:
    with closing(LocalTransport()) as transport:

        def call(name: str, payload: Any) -> Any:
            request = {"id": current().id, "operation": name, "payload": payload, "receipt": new_receipt()}
            return transport.call("run.act", request)

        reply = answer(call, str(query), "COMMAND", min(allowance, ALLOWANCE))
    sys.stdout.buffer.write(reply.text().encode())
    sys.stdout.buffer.flush()
    if reply.errors:
        raise ActionFailed(f"{len(reply.errors)} of {len(reply.parts)} commands failed: {reply.errors[0]}")
