"""`user`."""

from __future__ import annotations

import getpass
import sys

from tockd.cli.command import Command, given
from tockd.cli.text import table
from tockd.wire.errors import Invalid, Unreachable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View

_ROLES = "viewer, operator, author or admin"


def user(command: Command) -> int | None:
    return command.subcommand(
        {"ls": _ls, "me": _me, "add": _add, "set": _set, "rm": _rm, "password": _password, "link": _link}
    )


def _ls(command: Command) -> None:
    """List the users."""
    command.parse()
    found = command.call("user.list", {})
    command.show(found, lambda: _table(found))


def _me(command: Command) -> None:
    """Say who the scheduler takes you for."""
    command.parse()
    me = command.call("user.me", {})
    command.show(me, lambda: f"{me['name']}: {me['role']}" + "".join(f", in {group}" for group in me["groups"]))


def _add(command: Command) -> None:
    """Add a user."""
    command.add_argument("--role", metavar="ROLE", required=True, help=_ROLES)
    command.add_argument("--restore", action="store_true", help="take a removed user's name, and all that it owns")
    _save(command, "user.add", "restore")


def _set(command: Command) -> None:
    """Change a user's role, account or groups."""
    command.add_argument("--role", metavar="ROLE", help=_ROLES)
    _save(command, "user.change")


def _save(command: Command, operation: str, *options: str) -> None:
    command.add_argument("name", metavar="NAME")
    command.add_argument("--account", metavar="ACCOUNT", help='the Unix account that is this user, or "" for none')
    command.add_argument("--groups", metavar="A,B", type=lambda text: text.replace(",", " ").split())
    request = given(command.parse(), "name", "role", "account", "groups", *options)
    saved = command.call(operation, request | ({"account": None} if request.get("account") == "" else {}))
    command.show(saved, lambda: _table([saved]))


def _rm(command: Command) -> None:
    """Remove a user, and end its tokens and sessions."""
    command.add_argument("name", metavar="NAME")
    removed = command.call("user.remove", {"name": command.parse().name})
    command.show(removed, lambda: f"{removed['name']} is removed")


def _password(command: Command) -> None:
    """Set a password, typed or read from standard input."""
    command.add_argument("name", metavar="NAME", nargs="?", help="default: you")
    name, me = command.parse().name, command.call("user.me", {})
    request = {"name": name or me["name"]} | ({} if me["role"] == "admin" else {"current": _ask("Current password")})
    request["password"] = _ask("New password")
    if sys.stdin.isatty() and _ask("Again") != request["password"]:
        raise Invalid("the two passwords differ")
    done = command.call("user.password", request)
    command.show(done, lambda: f"the password of {done['name']} is set")


def _ask(prompt: str) -> str:
    return getpass.getpass(f"{prompt}: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


def _link(command: Command) -> None:
    """Print a link that logs a user in to the console once, within 15 minutes."""
    command.add_argument("name", metavar="NAME", nargs="?", help="default: you")
    made = command.call("user.link", {"name": command.parse().name or command.call("user.me", {})["name"]})
    if not made["url"]:
        raise Unreachable('no console is being served; start the scheduler with "tockd start", and ask again')
    command.show(made, lambda: made["url"])


def _table(found: list[View]) -> str:
    rows = (
        (one["name"], one["role"], one["account"], ",".join(one["groups"]), "set" if one["has_password"] else None)
        for one in found
    )
    return table(("NAME", "ROLE", "ACCOUNT", "GROUPS", "PASSWORD"), rows)
