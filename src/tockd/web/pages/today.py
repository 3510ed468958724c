"""Today."""

from starlette.responses import Response

from tockd.web.routing import page
from tockd.web.visit import Visit


@page("/")
async def today(visit: Visit) -> Response:
    return await visit.render("today.html", runs=await visit.call("run.list"))
