"""`message`."""

from __future__ import annotations

import json

from tockd.cli.command import Command, given
from tockd.cli.text import local_time, table
from tockd.wire.errors import Invalid, WaitTimeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View


def message(command: Command) -> int | None:
    choices = (_ls, _publish, _consume, _ack, _fail, _extend, _replay)
    return command.subcommand({choice.__name__[1:]: choice for choice in choices})


def _ls(command: Command) -> None:
    """List messages, newest first."""
    command.add_argument("queue", metavar="QUEUE", nargs="?")
    command.add_argument("--state", help="only those in this state")
    command.add_argument("--dead", action="store_true", help="only the dead letters")
    command.add_argument("--before", metavar="ID", type=int, help="only those older than this one")
    command.add_argument("--limit", metavar="N", type=int, help="how many (default 50)")
    messages = command.call("message.list", given(command.parse(), "queue", "state", "dead", "before", "limit"))
    command.show(messages, lambda: table(("ID", "QUEUE", "COMMAND", "STATE", "TRIES", "ERROR"), map(_row, messages)))


def _row(one: View) -> tuple[object, ...]:
    last_line = one["error"] and one["error"].strip().rpartition("\n")[2]
    command, error = (text and json.dumps(text[:60], ensure_ascii=False)[1:-1] for text in (one["command"], last_line))
    return one["id"], one["queue"], command, one["state"], one["attempt"], error


def _publish(command: Command) -> None:
    """Store a message, and print its id."""
    command.add_argument("queue", metavar="QUEUE")
    command.add_argument("--command", metavar="TEXT", help="what its consumer is to do")
    data = command.add_mutually_exclusive_group()
    data.add_argument("--data", metavar="TEXT", help="its data, as text")
    data.add_argument("--data-json", metavar="JSON", help="its data, as a JSON value")
    command.add_argument("--priority", metavar="N", type=int, help="higher goes first (default 0)")
    command.add_argument("--delay", metavar="DURATION", help="not to be delivered for so long")
    command.add_argument("--retry", metavar="N", help="how often it may be delivered again (default 4)")
    command.add_argument("--key", help="a second message with the same key is the first one")
    args = command.parse()
    new = given(args, "command", "data", "priority", "delay", "key")
    if args.data_json is not None:
        try:
            new["data"] = json.loads(args.data_json)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"--data-json: {error}") from None
    ((message_id, _),) = command.call("message.publish", {"messages": [new]} | given(args, "queue", "retry"))
    command.show({"id": message_id}, lambda: message_id)


def _consume(command: Command) -> None:
    """Lease the next message, and print it as JSON. With none ready, exit with status 124."""
    command.add_argument("queue", metavar="QUEUE")
    command.add_argument("--lease", metavar="DURATION", default="30s", help="how long it is yours (default 30s)")
    command.add_argument("--wait", metavar="DURATION", default="0", help="how long to wait for one (default: not)")
    args = command.parse()
    from tockd.cli.control import seconds_in
    from tockd.client.messages import lease_when_ready

    request = {"queue": args.queue, "lease": args.lease}
    if not (leased := lease_when_ready(command.transport, request, seconds_in("--wait", args.wait))):
        raise WaitTimeout(f'no message is ready in "{args.queue}"')
    command.show(leased[0], lambda: json.dumps(leased[0]))


def _delivery(command: Command, *options: str) -> View:
    command.add_argument("id", metavar="ID", type=int)
    command.add_argument("--attempt", metavar="N", type=int, help="refuse if it has been delivered again since")
    return given(command.parse(), "id", "attempt", *options)


def _ack(command: Command) -> None:
    """Say that a message has been dealt with."""
    _show_state(command, command.call("message.ack", _delivery(command)))


def _fail(command: Command) -> None:
    """Give a message back, to be delivered again or to become a dead letter."""
    command.add_argument("--error", metavar="TEXT", help="why")
    command.add_argument("--dead", action="store_true", help="do not deliver it again")
    request = _delivery(command, "error", "dead")
    retry = not request.pop("dead", False)
    _show_state(command, command.call("message.fail", request | {"retry": retry}))


def _extend(command: Command) -> None:
    """Keep a leased message for longer."""
    command.add_argument("--lease", metavar="DURATION", help="how long from now (default 30s)")
    reply = command.call("message.extend", _delivery(command, "lease"))
    command.show(reply, lambda: f"{reply['id']} is leased until {local_time(reply['leased_until'])}")


def _replay(command: Command) -> None:
    """Put dead letters back in their queue, and print their ids."""
    command.add_argument("ids", metavar="ID", type=int, nargs="*")
    command.add_argument("--queue", help="all the dead letters of this queue")
    request = given(command.parse(), "ids", "queue")
    ids = page = command.call("message.replay", request)
    while page and "queue" in request:
        page = command.call("message.replay", request | {"before": page[0]})
        ids = page + ids
    command.show(ids, lambda: "\n".join(map(str, ids)))


def _show_state(command: Command, reply: View) -> None:
    command.show(reply, lambda: f"{reply['id']} {reply['state']}")
