"""The table of pages. A page's forms post to the page's own path, so one that fails is shown again in place."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from starlette.responses import Response

from tockd.web.visit import Visit

Handler = Callable[[Visit], Awaitable[Response]]


@dataclass(frozen=True)
class Page:
    path: str
    show: Handler
    is_open: bool  # to those who have not logged in
    actions: dict[str, Handler] = field(default_factory=dict)

    def action(self, name: str) -> Callable[[Handler], Handler]:
        """Handles the form whose field `do` is `name`."""
        return lambda handler: self.actions.setdefault(name, handler)


PAGES: dict[str, Page] = {}


def page(path: str, is_open: bool = False) -> Callable[[Handler], Page]:
    return lambda show: PAGES.setdefault(path, Page(path, show, is_open))
