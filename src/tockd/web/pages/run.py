"""One run or step, and the buttons that repair it."""

from collections import Counter
from typing import Any

from starlette.responses import Response

from tockd.model.states import FINAL, RUNNING
from tockd.ops.outlining import ROWS_IN_PAGE, URGENCY
from tockd.web.graph import HEIGHT, WIDTH, lay_out
from tockd.web.log_pieces import piece_before
from tockd.web.routing import page
from tockd.web.timescale import Scale
from tockd.web.visit import Visit

View = dict[str, Any]


@page("/runs/{id}")
async def run(visit: Visit) -> Response:
    view = await visit.call("run.outline", id=_id(visit), **visit.asked("step", "state", "skip"))
    steps, focus, has_ended = view["steps"], view["focus"], view["state"] in FINAL
    for step in steps:
        if has_ended and not step["id"]:
            step["state"] = "skipped"
    counts = Counter(step["state"] for step in steps)
    attempt = _attempt(visit, focus)
    may_grow = focus["state"] == RUNNING and attempt == focus["attempt"]
    skip = view["skip"]
    listed = _listed(visit, steps) if not view["rows"] else steps
    shown = listed[skip : skip + ROWS_IN_PAGE] if not view["rows"] else steps
    return await visit.render(
        "run.html",
        run=view,
        focus=focus,
        has_ended=has_ended,
        graph=lay_out(steps) if len(steps) > 1 else None,
        box={"width": WIDTH, "height": HEIGHT},
        counts={state: counts[state] for state in URGENCY if counts[state]},
        listed=len(listed),
        shown=shown,
        skip=skip,
        page_size=ROWS_IN_PAGE,
        scale_of=lambda runs: Scale.around(runs, visit.now.timestamp()),
        attempt=attempt,
        may_grow=may_grow,
        log=attempt and await piece_before(visit, focus["id"], attempt, focus["log_sizes"][attempt - 1], may_grow),
        waits=[] if has_ended else await _waits(visit),
        files=await visit.call("run.files", id=view["id"]),
    )


def _id(visit: Visit) -> str:
    return visit.part("id")


def _attempt(visit: Visit, focus: View) -> int:
    """0 if there is no log."""
    attempts = range(1, len(focus["log_sizes"]) + 1)
    return next((one for one in attempts if str(one) == visit.query.get("attempt")), len(attempts))


def _listed(visit: Visit, steps: list[View]) -> list[View]:
    """In the job's order if they fit on one page, and otherwise with the failures first."""
    state, text = visit.query.get("state"), visit.query.get("find", "").strip().casefold()
    found = [step for step in steps if state in (None, "", step["state"]) and text in (step["name"] or "").casefold()]
    return sorted(found, key=lambda step: URGENCY.index(step["state"])) if len(found) > ROWS_IN_PAGE else found


async def _waits(visit: Visit) -> list[View]:
    """Steps that wait for the same thing are told of once."""
    waits: dict[object, View] = {}
    for wait in (await visit.call("run.why", id=_id(visit)))["waits"]:
        if wait["kind"] != "running":
            key = wait["run"] if wait["kind"] == "approval" else wait["text"]
            waits.setdefault(key, wait | {"count": 0})["count"] += 1
    return list(waits.values())


def _whole(visit: Visit) -> str:
    """The address of this page without the step that was chosen, so that it follows the work again."""
    return visit.url("runs", _id(visit))


@run.action("resume")
async def resume(visit: Visit) -> Response:
    resumed = await visit.call("run.resume", **{"id": _id(visit)} | visit.filled("id", "from_step", "use"))
    return visit.done("Resumed.", visit.url("runs", resumed["id"]))


@run.action("rerun")
async def rerun(visit: Visit) -> Response:
    new = await visit.call("run.rerun", id=_id(visit), latest=visit.form.get("use") == "latest")
    return visit.done(f"Started run {new['id']}.", visit.url("runs", new["id"]))


@run.action("cancel")
async def cancel(visit: Visit) -> Response:
    (now,) = await visit.call("run.cancel", ids=[_id(visit)])
    words = {"cancelled": "Cancelled.", "running": "Cancelling: its processes are being ended."}
    return visit.done(words.get(now["state"], f"It is {now['state']}."))


@run.action("hold")
async def hold(visit: Visit) -> Response:
    await visit.call("run.hold", ids=[_id(visit)])
    return visit.done("Held.")


@run.action("release")
async def release(visit: Visit) -> Response:
    await visit.call("run.release", ids=[_id(visit)], **visit.filled("force"))
    return visit.done("Released.", _whole(visit))


@run.action("mark")
async def mark(visit: Visit) -> Response:
    marked = await visit.call("run.mark", state="succeeded", **visit.filled("id", "note"))
    return visit.done("Marked as succeeded." + (" Resume the run to go on." if marked["root"] else ""))


@run.action("approve")
async def approve(visit: Visit) -> Response:
    decided = await visit.call("run.approve", **visit.filled("id", "approved", "note"))
    return visit.done("Approved." if decided["state"] == "succeeded" else "Rejected.", _whole(visit))
