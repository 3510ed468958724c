"""`events`."""

from __future__ import annotations

import json
import time

from tockd.cli.command import Command, given
from tockd.cli.text import local_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View

_POLL_SECONDS = 0.2


def events(command: Command) -> None:
    command.add_argument("-f", "--follow", action="store_true", help="go on; with --json, one object a line")
    command.add_argument("--after", metavar="SEQ", type=int, help="begin after this number (default: the latest)")
    command.add_argument("--limit", metavar="N", type=int, help="at most so many transactions (default 50)")
    args = command.parse()
    page = command.call("event.list", given(args, "after", "limit"))
    if not args.follow:
        command.show(page, lambda: "\n".join(map(_line, page)))
        return
    after = args.after or 0
    while True:
        for event in page:
            print(json.dumps(event) if args.json else _line(event), flush=True)
            after = event["seq"]
        if not page:
            time.sleep(_POLL_SECONDS)
        page = command.call("event.list", {"after": after, "limit": 1000})


def _line(event: View) -> str:
    details = {
        key: value for key, value in event.items() if key not in ("seq", "at", "by", "what") and value is not None
    }
    if "runs" in details:
        details["runs"] = ",".join(
            str(first) if first == last else f"{first}-{last}" for first, last in details["runs"]
        )
    words = " ".join(f"{key}={value}" for key, value in details.items())
    return f"{event['seq']}  {local_time(event['at'])}  {event['by']}  {event['what']}  {words}"
