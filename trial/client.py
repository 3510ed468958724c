"""A client process: makes the requests that it reads from a pipe, and consumes messages. It adds to the evidence:

asked TAG SIZE              before a request
accepted TAG ID...          once it has been answered
cancel ID                   before it cancels
leased ID ATTEMPT, acked ID ATTEMPT
"""

import contextlib
import os
import sys
import threading
import time
from typing import Any

import tockd
from trial import load
from trial.jobs import note, work
from trial.load import Request

RECORD_BYTES = 32  # so that several clients can share one pipe
_MOST_WAITING = 2500
_MOST_TRIES = 100
_ENV = {name: os.environ[name] for name in ("EVIDENCE", "PAUSE", "LD_PRELOAD") if name in os.environ}


def encode(request: Request) -> bytes:
    return " ".join(map(str, request)).ljust(RECORD_BYTES).encode()


def submit(client: tockd.Client, request: Request) -> list[Any]:
    kind, tag, size = request.kind, request.tag, request.size
    numbers = range(first := request.number * load.NUMBERS_FOR_REQUEST, first + size)
    task = work.options(client=client, name=tag, env=_ENV, retry=load.AGAIN["retry"])
    match kind:
        case "tasks":
            return task.options(name="tasks").map(numbers)  # one definition for all, so that blocks grow
        case "single":
            return task.options(queue="single", env=_ENV | {"MARK": "single"}).map(400 * one for one in numbers)
        case "messages" | "inbox":
            return client.publish_many(kind, [{"command": tag}] * size, retry=load.AGAIN["retry"])
        case "batch":
            with client.batch(report_to="report") as batch:
                return task.options(batch=batch).map(numbers)
        case "pooled":
            pool = {"size": 4, "max_wait": "1s", "flush": load.telling("flush", _ENV), "report_to": "report"}
            return [task.options(name="pooled", batch=pool, key=tag).submit(numbers[0])]
        case "keyed":
            return [client.submit(load.spec_for(request, _ENV), key=tag)]
    return client.submit_many([load.spec_for(request, _ENV) | {"name": tag}] * size)


def make(client: tockd.Client, request: Request) -> None:
    """Only a request with a key may be made again when it is not known to have arrived."""
    for _ in range(_MOST_TRIES):
        with contextlib.suppress(tockd.Unreachable):
            if client.count(state="waiting") < _MOST_WAITING:
                break
        time.sleep(0.1)
    note("asked", request.tag, request.size)
    for _ in range(_MOST_TRIES if request.kind in ("keyed", "pooled") else 1):
        try:
            runs = submit(client, request)
        except (tockd.Unreachable, tockd.Conflict):
            time.sleep(0.1)
            continue
        note("accepted", request.tag, *(run.id for run in runs))
        if request.kind == "cancelled":
            time.sleep(0.1)
            cancel(runs[0])
        return


def cancel(run: Any) -> None:
    note("cancel", run.id)
    for _ in range(_MOST_TRIES):
        with contextlib.suppress(tockd.Unreachable):
            with contextlib.suppress(tockd.Conflict, tockd.NotFound):  # it has ended, or been pruned too
                run.cancel()
            return
        time.sleep(0.1)


def consume(client: tockd.Client, parent: int) -> None:
    while os.getppid() == parent:
        with contextlib.suppress(tockd.Unreachable, tockd.Conflict, tockd.NotFound):
            for message in client.consume("messages", lease="3s", wait=5, prefetch=3):
                note("leased", message.id, message.attempt)
                if (message.id + message.attempt) % 10:
                    message.ack()
                    note("acked", message.id, message.attempt)
                else:
                    message.fail("as planned")
        time.sleep(0.1)


def main() -> None:
    def crash(failure: threading.ExceptHookArgs) -> None:
        sys.excepthook(failure.exc_type, failure.exc_value, failure.exc_traceback)
        os._exit(1)

    threading.excepthook = crash
    client = tockd.connect()
    threading.Thread(target=consume, args=(client, os.getppid()), daemon=sys.argv[1:] != ["consume"]).start()
    while record := os.read(0, RECORD_BYTES):
        kind, number, size = record.decode().split()
        make(client, Request(kind, int(number), int(size)))


if __name__ == "__main__":
    main()
