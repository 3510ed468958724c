"""A site whose config.yaml is out of reach: on a server, or in the home of another account's scheduler."""

import functools
import os
from typing import Any

from tockd.client.client import connect
from tockd.config.library import AskSite
from tockd.wire.errors import Invalid
from tockd.wire.home import Home


def is_distant() -> bool:
    return bool(os.environ.get("TOCKD_SERVER")) or Home().defers_to_another_account()


def its_library(context: Any) -> AskSite:
    @functools.cache
    def ask(name: str) -> dict[str, Any]:
        request = {"name": name, "context": context if isinstance(context, str) else None}
        with connect() as client:
            try:
                step: dict[str, Any] = client.call("library.step", request)
            except Invalid as error:  # the caller knows where in its file the name stands
                raise Invalid("; ".join(text for _, text in error.problems) or str(error)) from None
        return step

    return ask
