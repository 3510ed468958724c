"""`batch`, and the rerun of a batch's members."""

from __future__ import annotations

import json
import sys

from tockd.cli.command import Command, given, note
from tockd.cli.text import fields, local_time, table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tockd.cli.text import View

_PAGE = 10_000
_MEMBERS_AS_TEXT = 50


def batch(command: Command) -> int | None:
    return command.subcommand({"ls": _ls, "show": _show, "close": _close})


def _ls(command: Command) -> None:
    """List batches, newest first, with their progress."""
    command.add_argument("--job", metavar="NAME", help="only this job's")
    command.add_argument("--before", metavar="ID", type=int, help="only those older than this one")
    command.add_argument("--limit", metavar="N", type=int, help="how many (default 50)")
    batches = command.call("batch.list", given(command.parse(), "job", "before", "limit"))
    rows = (
        (one["id"], one["name"], one["state"], _progress(one), one["report"], local_time(one["created_at"]))
        for one in batches
    )
    command.show(batches, lambda: table(("ID", "NAME", "STATE", "PROGRESS", "REPORT", "OPENED"), rows))


def _show(command: Command) -> None:
    """Show a batch: its progress, its members and what they have said."""
    command.add_argument("id", metavar="ID", type=int)
    command.add_argument("--state", help="only the members in this state")
    command.add_argument("--xml", action="store_true", help="print the whole report as Aspire's batch document")
    args = command.parse()
    request = given(args, "id", "state")
    if args.xml and args.json:
        command.error("give either --xml or --json")
    if args.xml:
        from tockd.dialects.aspire.document import write_document

        write_document(*_in_pages(command, request), sys.stdout.buffer)
        return
    if command.wants_json:
        _print_whole(command, request)
        return
    shown = command.call("batch.show", request | {"limit": _MEMBERS_AS_TEXT})
    summary = {name: shown[name] for name in ("id", "name", "state")} | {
        "progress": _progress(shown),
        "closes": local_time(shown["closes_at"]),
        "flush": shown["flush"] and f"run {shown['flush']}",
        "report": shown["report"] and f"run {shown['report']} of {shown['report_to']}",
        "data": json.dumps(shown["data"]) if shown["data"] else None,
    }
    print(fields(summary), *map(_message_line, shown["messages"]), sep="\n")
    if rows := [(one["id"], one["key"], one["state"], _last_word(one)) for one in shown["members"]]:
        print(f"\n{table(('MEMBER', 'KEY', 'STATE', 'SAID'), rows)}")
    if len(rows) == _MEMBERS_AS_TEXT < shown["size"]:
        note(f"these are the first {len(rows)}; choose with --state, or see all with --json")


def _in_pages(command: Command, request: View) -> tuple[View, Iterator[list[View]]]:
    """The batch, and its members a page at a time, as there may be millions."""

    def pages(page: list[View]) -> Iterator[list[View]]:
        while page:
            yield page
            following = request | {"limit": _PAGE, "after": page[-1]["id"]}
            page = command.call("batch.show", following)["members"] if len(page) == _PAGE else []

    shown = command.call("batch.show", request | {"limit": _PAGE})
    return shown, pages(shown.pop("members"))


def _print_whole(command: Command, request: View) -> None:
    shown, pages = _in_pages(command, request)
    print(json.dumps(shown)[:-1], '"members": [', sep=", ", end="")
    for number, page in enumerate(pages):
        print(", " * bool(number), json.dumps(page)[1:-1], sep="", end="")
    print("]}")


def _close(command: Command) -> None:
    """Close an open batch now, without waiting for its size or its time."""
    command.add_argument("id", metavar="ID", type=int)
    closed = command.call("batch.close", {"id": command.parse().id})
    command.show(closed, lambda: f"{closed['id']} {closed['state']}, {_progress(closed)}")


def rerun_members(command: Command, request: View) -> None:
    reply = command.call("batch.rerun", request)
    ids = reply["runs"]
    while reply["more"]:
        reply = command.call("batch.rerun", request | {"into": reply["id"], "after": reply["after"]})
        ids += reply["runs"]
    if not ids:
        note(f"batch {request['id']} has no such member that is yet to be run again")
    command.show({"batch": reply["id"], "runs": ids}, lambda: "\n".join(map(str, ids)))


def _progress(shown: View) -> str:
    others = "".join(f", {count:,} {state}" for state, count in shown["counts"].items() if state != "succeeded")
    return f"{shown['done']:,} of {shown['size']:,}{others}"


def _message_line(message: View) -> str:
    line = " ".join(f"{message['level']}: {message['text']}".split())
    return "".join(letter if letter.isprintable() else "?" for letter in line[:200])


def _last_word(member: View) -> str:
    return _message_line(member["messages"][-1]) if member["messages"] else ""
