"""One request for a page: who asks, what they typed, and the ways to answer."""

import asyncio
import datetime
import functools
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlencode
from zoneinfo import ZoneInfo

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from tockd.api.gateway import Gateway
from tockd.model.identity import RANK, Identity
from tockd.model.modes import Right, Sharing, allows, parse_mode
from tockd.ops.registry import OPERATIONS
from tockd.web.rendering import templates
from tockd.wire.errors import Error, Invalid, Unauthenticated

_LONGEST_NOTICE = 300


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.gateway: Gateway = request.app.state.gateway
        self.query = request.query_params
        self.prefix: str = request.scope.get("root_path", "")
        self.user: Identity | None = None
        self.form: ImmutableMultiDict[str, str] = ImmutableMultiDict()
        self.error: Error | None = None  # why the form that was posted has failed
        self.seq = 0  # the last event before the page was read
        self.pause: str | None = None

    @property
    def caller(self) -> Identity:
        if self.user is None:
            raise Unauthenticated("log in first")
        return self.user

    @functools.cached_property
    def zone(self) -> ZoneInfo:
        return self.gateway.service.site.settings.zone

    @functools.cached_property
    def now(self) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self.gateway.service.site.now() / 1e6, self.zone)

    async def call(self, operation: str, /, **payload: Any) -> Any:
        return await self.gateway.call(self.caller, operation, payload)

    def may(self, operation: str, thing: Mapping[str, Any] | None = None, right: str = "operate") -> bool:
        """Whether to offer a button. `thing` is a view with `owner`, `group` and `mode`."""
        if RANK[self.caller.role] < RANK[OPERATIONS[operation].role]:
            return False
        if not (thing and thing.get("mode")):
            return True
        sharing = Sharing(thing["owner"], thing["group"], parse_mode(thing["mode"]))
        return allows(sharing, self.caller, Right[right.upper()])

    def part(self, name: str) -> str:
        """A parameter of the path."""
        return unquote(self.request.path_params[name])

    def asked(self, *names: str) -> dict[str, str]:
        """Those of the query's fields that are filled in."""
        return {name: value for name in names if (value := self.query.get(name, "").strip())}

    def filled(self, *names: str) -> dict[str, str]:
        """Those of the form's fields that are filled in."""
        return {name: value for name in names if (value := self.form.get(name, "")).strip()}

    def fault(self, field: str) -> str | None:
        """What the operation said of the field whose path, joined by dots, this is."""
        problems = self.error.problems if isinstance(self.error, Invalid) else ()
        return next((text for path, text in problems if ".".join(map(str, path)) == field), None)

    @property
    def path(self) -> str:
        """Of this page, without the proxy's prefix."""
        return "/".join(quote(part, safe="%") for part in self.request.scope["path"][len(self.prefix) :].split("/"))

    def url(self, /, *parts: object, **query: object) -> str:
        return f"{self.prefix}/{'/'.join(quote(str(part), safe='') for part in parts)}{_query(query)}"

    def here(self, /, **changes: object) -> str:
        """This page's address, with some of its query changed. None takes a field out."""
        return f"{self.prefix}{self.path or '/'}{_query({**self.query, **changes})}"

    async def render(self, template: str, /, status: int = 200, **values: Any) -> Response:
        is_refresh = "tockd-live" in self.request.headers
        notice = "" if is_refresh else unquote(self.cookie("notice"))
        values |= {"visit": self, "url": self.url, "may": self.may, "notice": notice}
        response = HTMLResponse(await asyncio.to_thread(_rendered, template, values), status)
        if notice:
            self.set_cookie(response, "notice", "", 0)
        return response

    def done(self, notice: str = "", to: str | None = None) -> Response:
        """Ends an action: goes to a page, by default this one, which shows the notice once."""
        response = RedirectResponse(to or self.here(), 303)
        if notice:
            self.set_cookie(response, "notice", quote(notice[:_LONGEST_NOTICE], safe="", errors="replace"), 30)
        return response

    def cookie(self, name: str) -> str:
        return self.request.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        public = self.gateway.service.site.settings.server.url or ""
        over_tls = self.request.scope["scheme"] == "https" or self.request.headers.get("origin", "")[:6] == "https:"
        secure = over_tls or public.startswith(f"https://{self.request.headers.get('host')}")
        response.set_cookie(
            self._cookie_name(name), value, seconds, path=self.prefix or "/", secure=secure, httponly=True
        )

    def _cookie_name(self, name: str) -> str:
        """Browsers share cookies between a host's ports, and two sites there must not end each other's sessions."""
        port = self.request.headers.get("host", "").rpartition(":")[2]
        return f"tockd-{name}-{port}" if port.isascii() and port.isdecimal() else f"tockd-{name}"


def _rendered(template: str, values: dict[str, Any]) -> bytes:
    return templates().get_template(template).render(values).encode(errors="replace")


def _query(fields: Mapping[str, object]) -> str:
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    return f"?{urlencode(given, errors='replace')}" if given else ""
