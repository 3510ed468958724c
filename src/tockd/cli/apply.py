"""`check` and `apply`."""

from pathlib import Path
from typing import Any

from tockd.cli.command import Command, note_if_down
from tockd.cli.text import local_time, table
from tockd.jobfile.load import load_jobs


def check(command: Command) -> None:
    command.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a job file, or a folder of them")
    jobs = [{"name": job.mapping["name"], "file": str(job.path)} for job in load_jobs(command.parse().paths)]
    command.show(jobs, lambda: table((), [("ok", job["name"], job["file"]) for job in jobs]))


def apply(command: Command) -> None:
    command.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a job file, or a folder of them")
    command.add_argument("--dry-run", action="store_true", help="only show what would change")
    args = command.parse()
    jobs = [{"job": job.mapping, "source": str(job.path.absolute())} for job in load_jobs(args.paths)]
    changes = command.call("job.apply", {"jobs": jobs, "dry_run": args.dry_run})
    verb = "would be " if args.dry_run else ""
    command.show(changes, lambda: table((), [(verb + one["change"], one["name"], _details(one)) for one in changes]))
    if any(change["next_at"] for change in changes):
        note_if_down(command, "no schedule fires")


def _details(change: dict[str, Any]) -> str:
    keys = f"changed: {', '.join(change['keys'])}" if change["keys"] else ""
    next_run = f"next run {local_time(change['next_at'])}" if change["next_at"] else ""
    return "; ".join(filter(None, (keys, next_run)))
