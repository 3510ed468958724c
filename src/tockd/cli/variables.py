"""`var`."""

from __future__ import annotations

from tockd.cli.command import Command, given, note
from tockd.cli.text import local_time, table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View


def var(command: Command) -> int | None:
    choices = {"ls": _ls, "get": _get, "set": _set, "add": _add, "update": _update, "rm": _rm, "log": _log}
    return command.subcommand(choices)


def _ls(command: Command) -> None:
    """List the variables."""
    command.parse()
    found = command.call("variable.list", {})
    rows = ((one["name"], _shown(one["value"]), local_time(one["changed_at"]), one["description"]) for one in found)
    command.show(found, lambda: table(("NAME", "VALUE", "CHANGED", "DESCRIPTION"), rows))


def _get(command: Command) -> None:
    """Print a variable's value."""
    command.add_argument("name", metavar="NAME")
    found = command.call("variable.get", {"name": command.parse().name})
    command.show(found, lambda: found["value"])


def _set(command: Command) -> int:
    """Set a variable, making it if it is new."""
    command.add_argument("name", metavar="NAME")
    command.add_argument("value", metavar="VALUE")
    command.add_argument("--description", metavar="TEXT")
    command.add_argument("--mode", help="who else may read or set it: see tockd share")
    command.add_argument("--group", help="the group that the mode speaks of")
    command.add_argument("--if-new", dest="only_if_new", action="store_true", help="only if it does not exist")
    args = _with_conditions(command).parse()
    request = given(args, "name", "value", "description", "only_if", "only_if_new", "mode", "group")
    return _report(command, command.call("variable.set", request), quiet=True)


def _add(command: Command) -> int:
    """Add a whole number to a variable, and print the result."""
    command.add_argument("name", metavar="NAME")
    command.add_argument("amount", metavar="N", type=int, nargs="?", default=1)
    args = _with_conditions(command).parse()
    return _report(command, command.call("variable.add", given(args, "name", "amount", "only_if")))


def _update(command: Command) -> int:
    """Make assignments such as "count *= 2", all or none, and print the results."""
    command.add_argument("assignments", metavar="ASSIGNMENT", nargs="+")
    args = _with_conditions(command).parse()
    return _report(command, command.call("variable.update", given(args, "assignments", "only_if")))


def _rm(command: Command) -> None:
    """Remove a variable."""
    command.add_argument("name", metavar="NAME")
    removed = command.call("variable.remove", {"name": command.parse().name})
    command.show(removed, lambda: f"{removed['name']} is removed")


def _log(command: Command) -> None:
    """Show the latest changes: when, to what, and by whom."""
    command.add_argument("name", metavar="NAME", nargs="?")
    command.add_argument("--limit", metavar="N", type=int, help="at most so many (default 50)")
    changes = command.call("variable.log", given(command.parse(), "name", "limit"))
    rows = (
        (local_time(one["at"]), one["name"], _shown(one["value"]), f"run {one['run']}" if one["run"] else one["by"])
        for one in changes
    )
    command.show(changes, lambda: table(("WHEN", "NAME", "VALUE", "BY"), rows))


def _with_conditions(command: Command) -> Command:
    text = 'only if this holds, such as "state = idle"; else exit 1'
    command.add_argument("--if", dest="only_if", metavar="CONDITION", action="append", help=text)
    return command


def _report(command: Command, reply: View, quiet: bool = False) -> int:
    is_told = reply["changed"] and not quiet
    command.show(reply, lambda: "\n".join(map(str, reply["values"].values())) if is_told else "")
    if not reply["changed"]:
        note(f"not changed: {'; '.join(reply['unmet'])}")
    return 0 if reply["changed"] else 1


def _shown(value: object) -> str:
    return "(removed)" if value is None else str(value) if str(value).isprintable() else ascii(value)
