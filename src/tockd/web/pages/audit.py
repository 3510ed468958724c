"""The audit trail."""

from starlette.responses import Response

from tockd.web.routing import page
from tockd.web.visit import Visit


@page("/audit")
async def audit(visit: Visit) -> Response:
    asked = visit.asked("by", "what", "about", "before")
    found = await visit.call("event.search", by_users=not (visit.query.get("all") or "by" in asked), **asked)
    return await visit.render("audit.html", events=found["events"], older=found["next"])
