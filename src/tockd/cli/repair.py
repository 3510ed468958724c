"""`resume`, `mark` and `approve`."""

import os
import sys
from typing import Any

from tockd.cli.command import Command, given, note
from tockd.cli.text import outcome
from tockd.client.transports import LocalTransport
from tockd.wire.errors import Conflict, Invalid


def resume(command: Command) -> int:
    command.epilog = "With no scheduler up it runs the rest itself, and follows it, as tockd run does."
    command.add_argument("id", metavar="ID", type=int)
    command.add_argument("--from", dest="from_step", metavar="STEP", help="also repeat this step, and all after it")
    which = command.add_mutually_exclusive_group()
    which.add_argument("--latest", dest="use", action="store_const", const="latest", help="use the job as it is now")
    which.add_argument(
        "--original", dest="use", action="store_const", const="original", help="use it as the run had it"
    )
    command.add_argument("-f", "--follow", action="store_true", help="follow it to its end")
    args = command.parse()
    request = given(args, "id", "from_step", "use")
    if args.use != "original" and (job := _job_file_now(command, args.id, args.use)):
        request["job"] = job
        if not isinstance(command.transport, LocalTransport):  # which needs to know the job's own folder
            request["source"] = command.call("run.show", {"id": args.id})["source"]

    def begin() -> tuple[int, int]:
        run = command.call("run.resume_with" if "job" in request else "run.resume", request)
        return run["id"], run["since"]

    if args.follow or not (command.transport.url or command.transport.scheduler_is_up()):
        from tockd.cli.run import follow_to_end, report

        return report(command, follow_to_end(command.transport, begin, args.json))
    run_id, _ = begin()
    command.show(command.call("run.show", {"id": run_id}) if args.json else None, lambda: run_id)
    return 0


def _job_file_now(command: Command, run_id: int, use: str | None) -> dict[str, Any] | None:
    """The latest definition of a run that `tockd run` made is in its file."""
    run = command.call("run.show", {"id": run_id})
    if not run["source"] or not (use or os.path.exists(run["source"])):
        return None
    from pathlib import Path

    from tockd.cli.run import job_in

    try:
        return job_in(Path(run["source"]), run["name"], run["context"])
    except Invalid as error:
        if use:
            raise
        raise Conflict(f"the job's file has changed, and has a fault; mend it, or say --original\n{error}") from None


def mark(command: Command) -> None:
    command.add_argument("id", metavar="ID", type=int)
    command.add_argument("step", metavar="STEP", nargs="?", help="its name, or its id if it is in a loop")
    command.add_argument("state", choices=["succeeded"])
    command.add_argument("--note", metavar="TEXT", help="why, for the record")
    step = command.call("run.mark", given(command.parse(), "id", "step", "state", "note"))
    command.show(step, lambda: f"{step['id']} {step['name']} {outcome(step)}")
    if step["root"] and step["reason"] == "marked" and sys.stderr.isatty():
        note(f"to go on past it: tockd resume {step['root']}")


def approve(command: Command) -> None:
    command.add_argument("id", metavar="ID", type=int, help="the run, or its approval step")
    command.add_argument("step", metavar="STEP", nargs="?", help="which step, if several are waiting")
    command.add_argument("--reject", action="store_true", help="refuse it: the step fails")
    command.add_argument("--note", metavar="TEXT", help="why, for the record")
    args = command.parse()
    step = command.call("run.approve", given(args, "id", "step", "note") | {"approved": not args.reject})
    command.show(step, lambda: f"{step['id']} {step['name']} {outcome(step)}")
