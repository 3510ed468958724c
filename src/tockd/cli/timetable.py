"""`next` and `backfill`."""

from __future__ import annotations

import os

from tockd.cli.command import Command, given, note, note_if_down
from tockd.cli.text import local_time, table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View


def next(command: Command) -> None:
    command.add_argument("what", metavar="CRON|JOB|FILE")
    command.add_argument("--job", metavar="NAME", help="which job, if the file has several")
    command.add_argument("--timezone", metavar="ZONE", help="in place of the job's, or the site's")
    command.add_argument("--calendar", metavar="NAME", help="in place of the job's")
    command.add_argument("--after", metavar="TIME", help="default: now")
    command.add_argument("-n", dest="count", metavar="N", type=int, help="how many (default 5)")
    args = command.parse()
    request, timing = given(args, "after", "count"), given(args, "timezone", "calendar")
    if os.path.isfile(args.what) or args.what.lower().endswith((".yaml", ".yml", ".json", ".xml")):
        from pathlib import Path

        from tockd.cli.run import one_job

        mapping = one_job(Path(args.what), args.job).mapping
        timing = {
            key: mapping[key] for key in ("schedule", "timezone", "calendar", "day_starts") if key in mapping
        } | timing
    elif args.what.startswith("@") or len(args.what.split()) >= 5 or "*" in args.what:
        timing["schedule"] = args.what
    else:
        request["name"] = args.what
    coming = command.call("schedule.next", request | {"timing": timing})
    command.show(coming["instants"], lambda: _in_words(coming))
    if coming["paused"]:
        note("the job is paused, so these will not run")


def _in_words(coming: View) -> str:
    from datetime import datetime
    from zoneinfo import ZoneInfo

    zone = ZoneInfo(coming["timezone"])
    where = ", ".join(filter(None, (coming["timezone"], coming["calendar"] and f"calendar {coming['calendar']}")))
    times = (f"  {datetime.fromisoformat(one).astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}" for one in coming["instants"])
    return "\n".join([f"{'; '.join(coming['words'])} ({where})", *times])


def backfill(command: Command) -> None:
    command.add_argument("name", metavar="NAME")
    command.add_argument("--from", dest="first", metavar="YYYY-MM-DD", required=True, help="the first business date")
    command.add_argument("--to", dest="last", metavar="YYYY-MM-DD", required=True, help="the last, which is included")
    command.add_argument("--again", action="store_true", help="also repeat what has succeeded")
    command.add_argument("--dry-run", action="store_true", help="only show what would run")
    command.add_param_option()
    args = command.parse()
    request = given(args, "name", "first", "last", "again", "dry_run") | {"params": dict(args.param)}
    made = command.call("job.backfill", request)
    rows = ((run["id"], run["date"], local_time(run["scheduled_at"])) for run in made)
    command.show(made, lambda: table(("ID", "DATE", "INSTANT"), rows) if made else "nothing is missing for those dates")
    if made and not args.dry_run:
        note_if_down(command, "these wait")
