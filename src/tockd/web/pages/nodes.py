"""Nodes, and the pause of the whole site."""

from starlette.responses import Response

from tockd.web.routing import page
from tockd.web.visit import Visit


@page("/nodes")
async def nodes(visit: Visit) -> Response:
    return await visit.render("nodes.html", nodes=await visit.call("node.list"), site=await visit.call("site.status"))


@nodes.action("drain")
async def drain(visit: Visit) -> Response:
    node = await visit.call("node.drain", **visit.filled("name", "draining"))
    return visit.done(f"{node['name']} {'takes no new runs' if node['draining'] else 'takes runs again'}.")


@nodes.action("forget")
async def forget(visit: Visit) -> Response:
    node = await visit.call("node.forget", **visit.filled("name"))
    return visit.done(f"Forgot {node['name']}.")


@nodes.action("pause")
async def pause(visit: Visit) -> Response:
    await visit.call("site.pause", **visit.filled("reason"))
    return visit.done("The site is paused.")


@nodes.action("unpause")
async def unpause(visit: Visit) -> Response:
    await visit.call("site.unpause")
    return visit.done("The site is no longer paused.")
