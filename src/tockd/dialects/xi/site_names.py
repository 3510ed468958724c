"""What the system variables, the holiday table and the interpreters are called in tockd."""

from __future__ import annotations

from tockd.wire.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tockd.client.transports import Transport

HOLIDAYS = "holidays"
FIXED = {"STARTLIM": 15, "STARTWAIT": 30}  # they only answer scripts that read them
USUAL_INTERPRETER: dict[str, Any] = {"load": 1000, "nice": 24}

_OWN_NAMES = {
    "LOADLEVEL": "site.load_limit",
    "CLOAD": "site.load",
    "MACHINE": "site.node",
    "LOGJOBS": "site.run_log",
    "LOGVARS": "site.variable_log",
}
_XI_NAMES = {own: name for name, own in _OWN_NAMES.items()}


def own_name(variable: str) -> str:
    if variable in FIXED:
        raise Invalid(f'{variable} has no effect here, since a start is one step; "tockd queue" can space starts out')
    return _OWN_NAMES.get(variable, variable)


def xi_name(variable: str) -> str:
    return _XI_NAMES.get(variable, variable)


def with_xi_names(message: str) -> str:
    return " ".join(map(xi_name, message.split(" ")))


def interpreters(scheduler: Transport) -> dict[str, dict[str, Any]]:
    """By name, `sh` first. Each has `command`, `load`, `nice` and `stored`."""
    found = {"sh": USUAL_INTERPRETER | {"command": ["/bin/sh", "-s"], "stored": False}}
    for one in scheduler.call("interpreter.list", {}):
        found[one["name"]] = USUAL_INTERPRETER | one["meta"].get("xi", {}) | one
    return found
