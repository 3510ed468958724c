"""`wait`, and the commands that change runs."""

from __future__ import annotations

from tockd.cli.command import Command, given, note, note_if_down
from tockd.client.waiting import wait_for
from tockd.wire.errors import Invalid, WaitTimeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CANCEL_PATIENCE = 60.0


def wait(command: Command) -> int:
    command.add_argument("ids", metavar="ID", type=int, nargs="*")
    command.add_argument("--timeout", metavar="DURATION", help="give up after so long, with exit status 124")
    args = command.parse()
    timeout = None if args.timeout is None else seconds_in("--timeout", args.timeout)
    note_if_down(command, "this may wait")
    unsuccessful = wait_for(command.transport, args.ids or None, timeout)
    if args.json:
        command.show([command.call("run.show", {"id": run_id}) for run_id in args.ids], str)
    elif unsuccessful:
        from tockd.cli.text import outcome

        for run_id in unsuccessful:
            note(f"run {run_id} {outcome(command.call('run.show', {'id': run_id}))}")
    return 1 if unsuccessful else 0


def seconds_in(option: str, text: str) -> float:
    from tockd.timing.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise Invalid(f"{option}: {error}") from None


def cancel(command: Command) -> None:
    command.add_argument("--no-wait", action="store_true", help="return before their processes are gone")
    ids, args = _ids(command)
    states = command.call("run.cancel", {"ids": ids})
    ending = [run["id"] for run in states if run["state"] in ("waiting", "running")]
    if ending and not args.no_wait and command.transport.scheduler_is_up():
        try:
            wait_for(command.transport, ending, _CANCEL_PATIENCE)
        except WaitTimeout as error:
            note(str(error))
        now = {run_id: command.call("run.show", {"id": run_id})["state"] for run_id in ending}
        states = [run | {"state": now.get(run["id"], run["state"])} for run in states]
    _show_states(command, states)


def hold(command: Command) -> None:
    _show_states(command, command.call("run.hold", {"ids": _ids(command)[0]}))


def release(command: Command) -> None:
    command.add_argument(
        "--force", action="store_true", help="start now, whatever its time, queue or conditions say (locks hold)"
    )
    ids, args = _ids(command)
    _show_states(command, command.call("run.release", {"ids": ids, "force": args.force}))


def rm(command: Command) -> None:
    removed = command.call("run.remove", {"ids": _ids(command)[0]})
    _show_states(command, [{"id": run_id, "state": "removed"} for run_id in removed])


def edit(command: Command) -> None:
    command.add_argument("id", metavar="ID", type=int)
    command.add_argument("--at", metavar="TIME", help='when it is due: "now", "20:15", "+10m" or RFC 3339')
    command.add_argument("--priority", metavar="N", type=int, help="higher goes first")
    args = command.parse()
    if not (changes := given(args, "at", "priority")):
        raise Invalid("nothing to change: give --at or --priority")
    run = command.call("run.edit", {"id": args.id, **changes})
    command.show(run, lambda: f"{run['id']} {run['state']}, due {run['due_at']}, priority {run['priority']}")


def rerun(command: Command) -> None:
    command.add_argument("id", metavar="ID", type=int, nargs="?")
    command.add_argument("--batch", metavar="ID", type=int, help="run this batch's members again, as a new batch")
    command.add_argument("--state", help='with --batch: only the members in this state; "failed" covers aborted')
    command.add_argument("--rounds", metavar="N", type=int, help="with --batch: the most times to run one (default 20)")
    command.add_argument("--latest", action="store_true", help="use the job as it is stored now, not as the run had it")
    args = command.parse()
    if (args.id is None) == (args.batch is None) or (args.batch is None and given(args, "state", "rounds")):
        command.error("give a run's ID, or else --batch ID with any --state and --rounds")
    if args.batch is not None:
        from tockd.cli.batches import rerun_members

        rerun_members(command, {"id": args.batch} | given(args, "state", "rounds", "latest"))
        return
    run = command.call("run.rerun", {"id": args.id, "latest": args.latest})
    if run["job_has_changed"]:
        note(f'this uses the definition that run {args.id} had; "{run["job"]}" has changed since (see --latest)')
    command.show(run, lambda: run["id"])


def _ids(command: Command) -> tuple[list[int], Any]:
    command.add_argument("ids", metavar="ID", type=int, nargs="+")
    args = command.parse()
    return list(dict.fromkeys(args.ids)), args


def _show_states(command: Command, states: list[dict[str, Any]]) -> None:
    command.show(states, lambda: "\n".join(f"{run['id']} {run['state']}" for run in states))
