"""Logging in and out."""

import asyncio
import re

from starlette.background import BackgroundTask
from starlette.responses import Response

from tockd.api.gateway import address_of
from tockd.ops import logins
from tockd.web.rendering import compile_templates
from tockd.web.routing import page
from tockd.web.visit import Visit

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@page("/login", is_open=True)
async def login(visit: Visit) -> Response:
    """A link's secret follows its `#`, so it reaches no proxy's log, and only pressing the button spends it."""
    response = await visit.render("login.html")
    response.background = BackgroundTask(asyncio.to_thread, compile_templates)  # while the user types
    return response


@login.action("password")
async def by_password(visit: Visit) -> Response:
    name, password = visit.form.get("name", "").strip(), visit.form.get("password", "")
    service, via = visit.gateway.service, address_of(visit.request)
    return _entered(visit, await asyncio.to_thread(logins.log_in, service, name, password, via))


@login.action("link")
async def by_link(visit: Visit) -> Response:
    service, secret, via = visit.gateway.service, visit.form.get("secret", "").strip(), address_of(visit.request)
    return _entered(visit, await asyncio.to_thread(logins.log_in_by_link, service, secret, via))


def _entered(visit: Visit, session: str) -> Response:
    wanted = visit.query.get("next", "")
    is_ours = _OWN_PATH.fullmatch(wanted) and wanted.startswith(visit.url())
    response = visit.done(to=wanted if is_ours else visit.url())
    visit.set_cookie(response, "session", session, logins.SESSION_SECONDS)
    return response


@page("/logout")
async def logout(visit: Visit) -> Response:
    return visit.done(to=visit.url())


@logout.action("logout")
async def end_session(visit: Visit) -> Response:
    await asyncio.to_thread(logins.log_out, visit.gateway.service, visit.caller, visit.cookie("session"))
    response = visit.done("You are logged out.", visit.url("login"))
    visit.set_cookie(response, "session", "", 0)
    return response
