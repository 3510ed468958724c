"""Finding runs, and cancelling or rerunning several."""

import contextlib
import re
from typing import Any

from starlette.responses import Response

from tockd.model.states import FINAL
from tockd.web.routing import page
from tockd.web.visit import Visit
from tockd.web.wording import counted
from tockd.wire.errors import Conflict, Error, Invalid, NotFound

_FILTERS = ("name", "state", "job", "queue", "owner", "date", "since", "until", "ended_since")
_PAGE = 50
_MOST_STRETCHES = 3
_RUN_ID = re.compile(r"#?([0-9]{1,18})")


@page("/runs")
async def runs(visit: Visit) -> Response:
    asked = visit.asked(*_FILTERS)
    if list(asked) == ["name"] and (typed := _RUN_ID.fullmatch(asked["name"])) and not visit.error:
        with contextlib.suppress(NotFound):
            return visit.done(to=visit.url("runs", (await visit.call("run.why", id=typed[1]))["id"]))
    found: list[dict[str, Any]] = []
    before, fault = visit.query.get("before") or None, None
    try:
        for _ in range(_MOST_STRETCHES):
            stretch = await visit.call("run.search", **asked, before=before, limit=_PAGE - len(found))
            found, before = found + stretch["runs"], stretch["next"]
            if not before or len(found) == _PAGE:
                break
    except Invalid as error:
        before, fault = None, error
    return await visit.render("runs.html", 422 if fault else 200, runs=found, before=before, asked=asked, fault=fault)


@runs.action("cancel")
async def cancel(visit: Visit) -> Response:
    states = await visit.call("run.cancel", ids=_chosen(visit))
    over = sum(one["state"] in FINAL - {"cancelled"} for one in states)
    return visit.done(f"Cancelled {counted(len(states) - over, 'run')}." + (f" {over} had ended." if over else ""))


@runs.action("rerun")
async def rerun(visit: Visit) -> Response:
    """Oldest first, as they first ran."""
    ids, faults = _chosen(visit), []
    for run_id in reversed(ids):
        try:
            await visit.call("run.rerun", id=run_id)
        except Error as error:
            faults.append(error)
    if len(faults) == len(ids):
        raise faults[0]
    started = f"Started {counted(len(ids) - len(faults), 'new run')}"
    if faults:
        raise Conflict("\n".join([f"{started}. These were not run again:", *map(str, faults)]))
    return visit.done(f"{started}.")


def _chosen(visit: Visit) -> list[str]:
    if not (ids := visit.form.getlist("ids")):
        raise Invalid("choose some runs first")
    return list(dict.fromkeys(ids))
