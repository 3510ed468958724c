"""`node`."""

from __future__ import annotations

import time

from tockd.cli.command import Command
from tockd.cli.text import local_time, table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View

_POLL_SECONDS = 0.25


def node(command: Command) -> int | None:
    verbs = {"ls": _ls, "drain": _drain, "undrain": _undrain, "forget": _forget}
    return command.subcommand({**verbs, "publish": _publish, "new-key": _new_key})


def _ls(command: Command) -> None:
    """List the nodes, with what each has in hand."""
    command.parse()
    nodes = command.call("node.list", {})
    headings = ("NAME", "STATE", "BUSY", "LOAD", "LABELS", "SETTINGS", "VERSION", "SEEN")
    command.show(nodes, lambda: table(headings, map(_row, nodes)))


def _row(one: View) -> tuple[object, ...]:
    load = f"{one['load']} of {one['load_limit']}" if one["load_limit"] is not None else one["load"] or None
    busy, labels = f"{one['busy']} of {one['slots']}", ",".join(one["labels"]) or None
    settings = f"differ: {','.join(one['settings_differ'])}" if one["settings_differ"] else "same"
    return one["name"], _state(one), busy, load, labels, settings, one["version"], local_time(one["seen_at"])


def _drain(command: Command) -> None:
    """Let a node finish the runs that it has begun, and give it no others."""
    command.add_argument("name", metavar="NAME")
    command.add_argument("--wait", action="store_true", help="return only when it has nothing left")
    args = command.parse()
    shown = command.call("node.drain", {"name": args.name, "draining": True})
    while args.wait and shown["runs"]:
        time.sleep(_POLL_SECONDS)
        shown = command.call("node.drain", {"name": args.name, "draining": True})
    _show(command, shown)


def _undrain(command: Command) -> None:
    """Let a drained node take work again."""
    command.add_argument("name", metavar="NAME")
    _show(command, command.call("node.drain", {"name": command.parse().name, "draining": False}))


def _forget(command: Command) -> None:
    """Give up a node that is gone for good: its runs count as lost, and their locks are freed."""
    command.add_argument("name", metavar="NAME")
    _show(command, command.call("node.forget", {"name": command.parse().name}))


def _publish(command: Command) -> None:
    """Make this home's config.yaml and hook key the site's."""
    from tockd.node.joining import publish_settings

    command.parse()
    changed = publish_settings(command.local.home, command.local.url)
    command.show(
        {"changed": changed}, lambda: f"the site has this home's settings; changed: {', '.join(changed) or 'none'}"
    )


def _new_key(command: Command) -> None:
    """Give up a key that is lost, with all that it sealed, and make this home's the site's."""
    from tockd.node.joining import replace_key

    command.parse()
    replace_key(command.local.home, command.local.url)
    command.show({"key": command.local.home.key}, lambda: "the site has this home's key; set its secrets again")


def _show(command: Command, shown: View) -> None:
    command.show(shown, lambda: f"{shown['name']} is {_state(shown)}; runs in hand: {shown['runs']}")


def _state(one: View) -> str:
    drain = ", draining" if one["runs"] else ", drained"
    return f"{one['state']}{drain if one['draining'] else ''}"
