"""`token`."""

from __future__ import annotations

import sys

from tockd.cli.command import Command, given, note
from tockd.cli.text import local_time, table


def token(command: Command) -> int | None:
    return command.subcommand({"ls": _ls, "create": _create, "revoke": _revoke})


def _ls(command: Command) -> None:
    """List your tokens and sessions; for an admin, everyone's."""
    command.parse()
    found = command.call("token.list", {})
    rows = (
        (
            *(one["id"], one["name"], one["user"], one["role"] or one["kind"]),
            "expired" if one["expired"] else local_time(one["expires_at"]) if one["expires_at"] else "never",
        )
        for one in found
    )
    command.show(found, lambda: table(("ID", "NAME", "USER", "ROLE", "EXPIRES"), rows))


def _create(command: Command) -> None:
    """Make a token and print it. It cannot be shown again."""
    command.add_argument("name", metavar="NAME")
    command.add_argument("--role", metavar="ROLE", required=True, help="viewer, operator, author or admin")
    command.add_argument("--user", metavar="USER", help="whose it is (default: NAME, who is made if need be)")
    command.add_argument("--expires", metavar="DURATION", help='such as "30d", or "never" (default 90d)')
    request = given(command.parse(), "name", "role", "user", "expires")
    made = command.call("token.create", request | ({"expires": None} if request.get("expires") == "never" else {}))
    command.show(made, lambda: made["token"])
    if made["expires_at"] and sys.stderr.isatty():
        note(f"it expires {local_time(made['expires_at'])}")


def _revoke(command: Command) -> None:
    """End a token or a session."""
    command.add_argument("name", metavar="NAME", help="its name or id")
    revoked = command.call("token.revoke", {"name": command.parse().name})
    command.show(revoked, lambda: f"{revoked['name']} ({revoked['id']}) is revoked")
