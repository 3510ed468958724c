"""`secret`."""

import sys

from tockd.cli.command import Command
from tockd.cli.text import local_time, table
from tockd.wire.errors import Invalid


def secret(command: Command) -> int | None:
    return command.subcommand({"ls": _ls, "set": _set, "rm": _rm})


def _ls(command: Command) -> None:
    """List the secrets' names."""
    command.parse()
    found = command.call("secret.list", {})
    rows = ((one["name"], local_time(one["changed_at"]), one["changed_by"]) for one in found)
    command.show(found, lambda: table(("NAME", "CHANGED", "BY"), rows))


def _set(command: Command) -> None:
    """Store a secret, whose value is on standard input."""
    command.add_argument("name", metavar="NAME")
    name = command.parse().name
    if sys.stdin.isatty():
        import getpass

        value = getpass.getpass(f"Value of {name}: ")
    else:
        try:
            value = sys.stdin.buffer.read(1 << 20).decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
        except UnicodeDecodeError:
            raise Invalid("a secret is UTF-8 text; give bytes in base64") from None
    command.show(command.call("secret.set", {"name": name, "value": value}), lambda: f"{name} is stored")


def _rm(command: Command) -> None:
    """Remove a secret."""
    command.add_argument("name", metavar="NAME")
    name = command.parse().name
    command.show(command.call("secret.remove", {"name": name}), lambda: f"{name} is removed")
