"""Actions and triggers that other packages provide through entry points."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from tockd.model.problems import Misplaced
from tockd.wire.errors import did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ACTIONS = "tockd.actions"
TRIGGERS = "tockd.triggers"
CONVERTERS = "tockd.converters"


@cache
def installed(group: str) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=group)}


def load(group: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = installed(group)[name].load()
    return function


def check_settings(group: str, name: str, settings: Any, given_by_tockd: int = 0) -> None:
    """A plugin's settings are its function's parameters, after the first `given_by_tockd`."""
    if not isinstance(settings, Mapping):
        raise Misplaced("wants a mapping", name)
    try:
        parameters = list(inspect.signature(load(group, name)).parameters.values())[given_by_tockd:]
    except Exception as error:
        raise Misplaced(f"the plugin cannot be loaded: {error!r}", name) from None
    named = {one.name: one for one in parameters if one.kind is not one.VAR_KEYWORD}
    for key in settings if len(named) == len(parameters) else ():
        if key not in named:
            raise Misplaced(f"unknown key{did_you_mean(key, named)}", name, key)
    for key, parameter in named.items():
        if parameter.default is parameter.empty and key not in settings:
            raise Misplaced("is required", name, key)
    for key, text in getattr(load(group, name), "faults_in", lambda _: ())(settings):
        raise Misplaced(text, name, key)
