"""From a job's settings and script to tockd's own keys."""

from __future__ import annotations

from tockd.dialects.xi import exits, job_launch, job_times, job_variables
from tockd.dialects.xi.exits import Refusal
from tockd.dialects.xi.job_settings import USUAL
from tockd.dialects.xi.site_names import START_VARIABLES, interpreters, node_names, own_name, store_start_variable
from tockd.wire.errors import Invalid, NotFound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tockd.client.transports import Transport
    from tockd.dialects.xi.job_settings import Settings

QUEUE = "btr"

_STOPPED = '{{ trigger.text }}\n\nThe job has stopped repeating. "btjchange -N" and its number make it ready again.'


def complete(scheduler: Transport, settings: Settings, terms: dict[str, Any], new_names: list[str]) -> dict[str, Any]:
    """Checks what the settings name, and fills in what follows from that. Returns the interpreter."""
    known, name = interpreters(scheduler), settings["interpreter"]
    if name not in known:
        raise Invalid(f'there is no interpreter "{name}"; btcilist shows them, and btcichange -A adds one')
    for variable in new_names:
        _require_variable(scheduler, variable)
    if settings["load"] is None:
        settings["load"] = known[name]["load"]
    settings["node"] = "" if settings["export"] == "Rem-runnable" else settings["node"] or terms["node"] or ""
    return known[name]


def _require_variable(scheduler: Transport, variable: str) -> None:
    host = variable.rpartition(":")[0].lower()
    if host and not any(host in (node, node.partition(".")[0]) for node in node_names(scheduler)):
        raise Refusal(exits.UNKNOWN_HOST, f"{variable}: a job can name only the variables of the nodes of its own site")
    try:
        scheduler.call("variable.get", {"name": (name := own_name(variable))})
    except NotFound:
        if name not in START_VARIABLES:
            advice = f'create it first, as with "btvar -C -s 0 {name}"'
            raise Refusal(exits.NO_VARIABLE, f'there is no variable "{name}"; {advice}') from None
        store_start_variable(scheduler, name)


def place_in_time(settings: Settings, terms: dict[str, Any], is_given: bool) -> None:
    """For a first time that is new: it was `given` with -T, or a repeat needs one."""
    minute = terms["now"] // 60_000_000 * 60
    if settings["repeat"]:
        settings["time"] = settings["time"] or minute + 60
        settings["day"] = job_times.day_of_month(settings["repeat"], settings["time"])
    elif is_given and 0 < settings["time"] < minute and not terms["is_admin"]:
        raise Invalid("the time in -T is past; a bare hh:mm means today, and yy/mm/dd,hh:mm names another day")


def mapping(
    settings: Settings, script: str, interpreter: dict[str, Any], sharing: dict[str, Any], terms: dict[str, Any]
) -> dict[str, Any]:
    owner = settings.get("owner") or terms["caller"]
    remembered = {key: value for key, usual in USUAL.items() if (value := settings[key]) != usual and (value or usual)}
    is_built_in = settings["interpreter"] == "sh" and interpreter["command"] == ["/bin/sh", "-s"]
    job = {
        "name": _name(settings["title"]),
        "literal": True,
        "shell": script if script.strip() else "#\n",
        "interpreter": interpreter["command"] if is_built_in else [settings["interpreter"]],
        "script_on_stdin": not job_launch.replaces_input(settings),
        "wrapper": job_launch.wrapper(settings, interpreter, {"owner": owner, "group": sharing["group"] or ""}),
        "dir": "/",
        "leftovers": "keep",
        "queue": QUEUE,
        "priority": settings["priority"],
        "load": settings["load"],
        "exit_codes": _exit_codes(settings["normal"], settings["error"]),
        "hooks": _hooks(settings, owner, terms["sends_mail"]),
        "meta": {"xi": remembered},
        **sharing,
    }
    if settings["conditions"]:
        job["wait_for"] = job_variables.wait_for(settings["conditions"])
    if settings["assignments"]:
        job["set"] = job_variables.stages_of(settings["assignments"])
    if settings["run_time"]:
        warning = {"timeout_signal": settings["signal"], "grace": settings["grace"]}
        job |= {"timeout": settings["run_time"], **(warning if all(warning.values()) else {"timeout_signal": "KILL"})}
    if settings["node"]:
        job["node"] = settings["node"]
    if settings["repeat"]:
        job |= job_times.repeat_keys(settings)
    elif settings["delete_hours"] or settings["ending"] == "Retain":
        job["keep"] = settings["delete_hours"] * 3600 or "forever"
    return job


def _name(title: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in title[:200]).strip() or "btr"


def _exit_codes(normal: list[int], error: list[int]) -> dict[str, list[str]]:
    """A code in both ranges belongs to the narrower, and in a tie is normal."""
    if normal[1] - normal[0] <= error[1] - error[0]:
        return {"succeeded": _without(normal, [256, 256]), "failed": _without(error, normal)}
    return {"succeeded": _without(normal, error), "failed": _without(error, [256, 256])}


def _without(whole: list[int], taken: list[int]) -> list[str]:
    sides = (whole[0], min(whole[1], taken[0] - 1)), (max(whole[0], taken[1] + 1), whole[1])
    return [f"{low}-{high}" for low, high in sides if low <= high]


def _hooks(settings: Settings, owner: str, sends_mail: bool) -> list[dict[str, Any]]:
    """Where the site has no mail server, output stays in the log, and mail that was asked for fails at once."""
    address, hooks = owner if "@" in owner else f"{owner}@localhost", []
    mail: dict[str, Any] = {"mail": address, "output": "include", **({} if sends_mail else {"retry": 0})}
    endings = ["succeeded", "failed"]
    if settings["write"]:
        hooks.append({"on": endings, "terminal": True, "output": "include"})
    if settings["repeat"]:
        hooks.append(mail | {"on": "failed", "mail": {"to": address, "text": _STOPPED}})
        endings = ["succeeded"]
    if settings["mail"]:
        hooks.append(mail | {"on": endings})
    elif sends_mail and not settings["write"]:
        hooks.append(mail | {"on": endings, "output": "required"})
    return hooks
