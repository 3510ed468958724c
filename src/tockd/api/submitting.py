"""`POST /runs` and `/runs/bulk`, which take job mappings as they are written in files."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from tockd.api.endpoint import API
from tockd.api.gateway import Finish, Gateway
from tockd.api.operations import created, perform
from tockd.api.problems import invalid, json_reply
from tockd.client.entries import START_KEYS, without_arguments
from tockd.engine.transaction import Transaction
from tockd.ops.lookup import run_with
from tockd.ops.views import run_view
from tockd.wire.errors import Invalid
from tockd.wire.spans import from_spans


async def submit(gateway: Gateway, request: Request) -> Response:
    return created(request, await _store(gateway, request, _the_run, several=False))


async def submit_many(gateway: Gateway, request: Request) -> Response:
    return json_reply({"ids": from_spans(await _store(gateway, request, None, several=True))}, 201)


def _the_run(tx: Transaction, spans: list[list[int]]) -> Any:
    return run_view(run_with(tx, spans[0][0]))


async def _store(gateway: Gateway, request: Request, finish: Finish | None, several: bool) -> Any:
    positions: list[int] = []  # of each entry's first run

    def to_payload(body: Any) -> Any:
        if request.scope["query_string"] and request.query_params:
            raise invalid(next(iter(request.query_params)), "belongs in the body")
        if not isinstance(body, list if several else dict):
            one, many = f"{API}/runs takes one job mapping", f"{API}/runs/bulk takes a list of them"
            raise Invalid(f"the body has the wrong type: {one}, and {many}")
        return {"entries": _entries(body if isinstance(body, list) else [body], positions)}

    try:
        return await perform(gateway, request, "run.submit", to_payload, finish)
    except Invalid as error:
        if not positions or not error.problems or error.problems[0][0] == ("Idempotency-Key",):
            raise
        problems = []
        for path, text in error.problems:
            if path and path[0] == "entries":
                path = (positions[int(path[1])], *path[2:])
            elif len(positions) == 1:
                path = (0, *path)
            problems.append((path if several else path[1:], text))
        raise Invalid.listing(problems) from None


def _entries(specs: list[Any], positions: list[int]) -> list[dict[str, Any]]:
    """As a client makes them, except that no path is looked up: the caller's files are not the scheduler's."""
    entries: list[dict[str, Any]] = []
    previous = None
    for position, spec in enumerate(specs):
        job, call = without_arguments(spec) if isinstance(spec, dict) else (spec, None)
        if not isinstance(job, dict):
            positions.clear()
            raise Invalid.listing([((position,), "wants a job mapping")])
        if (spelling := (repr(job), call is None)) != previous or "key" in job:
            previous = spelling
            start = {key: value for key in START_KEYS if (value := job.pop(key, None)) is not None}
            entries.append(start | {"job": job})
            positions.append(position)
        if call is None:
            entries[-1]["count"] = entries[-1].get("count", 0) + 1
        else:
            entries[-1].setdefault("calls", []).append(call)
    return entries
