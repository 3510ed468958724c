"""Today: what failed, what is late, what is running and what comes next."""

from starlette.responses import Response

from tockd.ops.overview import MOST_COMING
from tockd.web.routing import page
from tockd.web.timescale import Scale
from tockd.web.visit import Visit
from tockd.web.wording import seconds_of


@page("/")
async def today(visit: Visit) -> Response:
    site = await visit.call("site.overview", **visit.asked("hours"))
    scale = Scale(seconds_of(site["start"]), seconds_of(site["end"]))
    scheduler = await visit.call("site.status")
    return await visit.render("today.html", site=site, scale=scale, scheduler=scheduler, most_coming=MOST_COMING)
