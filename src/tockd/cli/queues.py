"""`queue`."""

from __future__ import annotations

from tockd.cli.command import Command, given, note
from tockd.cli.text import table
from tockd.wire.errors import did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View


def queue(command: Command) -> int | None:
    return command.subcommand({"ls": _ls, "set": _set, "pause": _pause, "unpause": _unpause})


def _ls(command: Command) -> None:
    """List the queues, with what is in each."""
    command.parse()
    queues = command.call("queue.list", {})
    rows = (
        (one["name"], _state(one), one["limit"], one["rate"], one["running"], one["waiting"], one["held"])
        for one in queues
    )
    command.show(queues, lambda: table(("NAME", "STATE", "LIMIT", "RATE", "RUNNING", "WAITING", "HELD"), rows))


def _set(command: Command) -> None:
    """Set how many of a queue's runs may run at once, and how often one may start."""
    command.add_argument("name", metavar="NAME")
    command.add_argument("--limit", metavar="N", help='a number, or "none" for what config.yaml says')
    command.add_argument("--rate", metavar="RATE", help='such as "10/s" or "100/5m", or "none"')
    args = command.parse()
    if not (changes := given(args, "limit", "rate")):
        command.error("give --limit or --rate")
    changes = {key: None if text.lower() == "none" else text for key, text in changes.items()}
    _change(command, {"name": args.name} | changes)


def _pause(command: Command) -> None:
    """Start no more of a queue's runs. Those that are running go on."""
    command.add_argument("name", metavar="NAME")
    _change(command, {"name": command.parse().name, "paused": True})


def _unpause(command: Command) -> None:
    """Let a paused queue's runs start again."""
    command.add_argument("name", metavar="NAME")
    _change(command, {"name": command.parse().name, "paused": False})


def _change(command: Command, change: View) -> None:
    known = [one["name"] for one in command.call("queue.list", {})]
    if change["name"] not in known:
        note(f'no run has used a queue called "{change["name"]}" yet{did_you_mean(change["name"], known)}')
    changed = command.call("queue.set", change)
    rate = f", rate {changed['rate']}" if changed["rate"] else ""
    command.show(changed, lambda: f"{changed['name']} is {_state(changed)}, limit {changed['limit'] or 'none'}{rate}")


def _state(queue: View) -> str:
    return "paused" if queue["paused"] else "open"
