"""The list of batches, and one with its members."""

from starlette.responses import Response

from tockd.web.paging import PAGE_SIZE
from tockd.web.routing import page
from tockd.web.visit import Visit


@page("/batches")
async def batches(visit: Visit) -> Response:
    found = await visit.call("batch.list", limit=PAGE_SIZE + 1, **visit.asked("job", "before"))
    older = found[PAGE_SIZE - 1]["id"] if len(found) > PAGE_SIZE else None
    return await visit.render("batches.html", batches=found[:PAGE_SIZE], older=older)


@page("/batches/{id}")
async def batch(visit: Visit) -> Response:
    shown = await visit.call("batch.show", id=visit.part("id"), limit=PAGE_SIZE + 1, **visit.asked("state", "after"))
    members = shown["members"]
    onward = members[PAGE_SIZE - 1]["id"] if len(members) > PAGE_SIZE else None
    return await visit.render("batch.html", batch=shown, members=members[:PAGE_SIZE], onward=onward)


@batch.action("close")
async def close(visit: Visit) -> Response:
    await visit.call("batch.close", id=visit.part("id"))
    return visit.done("The batch is closed.")


@batch.action("rerun")
async def rerun(visit: Visit) -> Response:
    reply = {"id": None, "after": 0, "more": True}
    while reply["more"]:
        reply = await visit.call(
            "batch.rerun", id=visit.part("id"), state="failed", into=reply["id"], after=reply["after"]
        )
    if not reply["id"]:
        return visit.done("Its failed members have all been run again already.")
    return visit.done("The failed members run again, as this batch.", visit.url("batches", reply["id"]))
