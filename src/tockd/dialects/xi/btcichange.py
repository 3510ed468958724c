"""`btcichange`: adds, changes or deletes a command interpreter."""

from __future__ import annotations

from tockd.dialects.xi import exits
from tockd.dialects.xi.exits import Refusal
from tockd.dialects.xi.options import Option, Syntax, whole_number
from tockd.dialects.xi.servers import connect, require_admin
from tockd.dialects.xi.site_names import USUAL_INTERPRETER, interpreters
from tockd.wire.errors import Invalid, did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SYNTAX = Syntax(
    "btcichange",
    "name",
    Option("A", "add"),
    Option("D", "delete"),
    Option("U", "update", help="the default"),
    Option("p", "path", "PATH", "the program"),
    Option("a", "args", "WORDS", "its fixed arguments; a shell needs -s"),
    Option("L", "load-level", "N", "the load of its jobs, unless they give one (1000)"),
    Option("N", "nice", "N", "from 0 to 39, where 20 is the usual (24)"),
    Option("n", "new-name", "NAME"),
    Option("t", "set-arg0-title", help="a job's title is its $0"),
    Option("i", "set-arg0-name", help="the program is (the default)"),
    Option("e", "expand-args", refused="arguments are passed to a script, and never written into its text"),
    Option("u", "no-expand-args", help="the default"),
)

_VERBS = ("add", "delete", "update")
_CHANGES = {"path", "args", "load-level", "nice", "new-name", "set-arg0-title"}


def run(arguments: list[str]) -> None:
    wanted, operands = SYNTAX.settle(arguments, (_VERBS, ("set-arg0-title", "set-arg0-name")))
    if len(operands) != 1:
        raise Invalid("wants the name of one interpreter, after the options")
    name, verb = operands[0], next((verb for verb in _VERBS if verb in wanted), "update")
    new_name = wanted.get("new-name", name)
    require_admin(scheduler := connect(), "change interpreters")
    known = interpreters(scheduler)
    if verb != "add" and name not in known:
        raise Invalid(f'there is no interpreter "{name}"{did_you_mean(name, known) or "; -A adds one"}')
    if new_name in known and (verb == "add" or new_name != name):
        raise Refusal(exits.NAME_CLASH, f'there is an interpreter "{new_name}" already')
    if name == "sh" and (verb == "delete" or new_name != name):
        raise Invalid("sh is the default interpreter, and cannot be deleted or renamed")
    if verb == "delete":
        if _CHANGES & wanted.keys():
            raise Invalid("-D deletes the interpreter, so it goes with no other change")
        scheduler.call("interpreter.remove", {"name": name})
    elif verb == "add":
        if "path" not in wanted:
            raise Invalid("-A wants the program, with -p")
        scheduler.call("interpreter.set", {"name": new_name, **_changed(USUAL_INTERPRETER | {"command": [""]}, wanted)})
    else:
        replaces = name if new_name != name else None
        scheduler.call("interpreter.set", {"name": new_name, "replaces": replaces, **_changed(known[name], wanted)})


def _changed(old: dict[str, Any], wanted: dict[str, str]) -> dict[str, Any]:
    if not wanted.get("path", "/").startswith("/"):
        raise Invalid(f'-p wants the full path of a program; got "{wanted["path"]}"')
    words = wanted["args"].split() if "args" in wanted else old["command"][1:]
    load = whole_number(wanted["load-level"], "-L", 1, 65535) if "load-level" in wanted else old["load"]
    nice = whole_number(wanted["nice"], "-N", 0, 39) if "nice" in wanted else old["nice"]
    titled = "set-arg0-title" in wanted or (old["titled"] and "set-arg0-name" not in wanted)
    own = {"load": load, "nice": nice, "titled": titled}
    return {"command": [wanted.get("path", old["command"][0]), *words], "meta": {"xi": own}}
