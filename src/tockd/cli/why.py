"""`why`."""

from __future__ import annotations

from tockd.cli.command import Command
from tockd.cli.text import outcome
from tockd.wire.errors import NotFound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.cli.text import View


def why(command: Command) -> None:
    command.add_argument("what", metavar="ID|JOB", help="a run's id, or a stored job's name or number")
    what = command.parse().what
    answer = _by_number(command, int(what)) if what.isascii() and what.isdigit() else _by_name(command, what)
    if answer["waits"] and not command.transport.url and not command.transport.scheduler_is_up():
        down = {"kind": "scheduler", "text": "a scheduler: none is running", "fix": "tockd start", "blocked_by": None}
        others = [wait for wait in answer["waits"] if wait["kind"] != "slot"]
        answer["waits"] = [*others, {"run": answer.get("id"), "name": answer.get("name", what), **down}]
    if not answer["waits"]:
        run = command.call("run.show", {"id": answer["id"]})
        command.show(answer, lambda: f"run {run['id']} waits for nothing: {outcome(run)}\n{run['error'] or ''}".strip())
        return
    late = [f"{what} is late for {answer['date']}"] if answer.get("late") else []
    command.show(answer, lambda: "\n".join([*late, *map(_paragraph, answer["waits"])]))


def _by_name(command: Command, name: str) -> View:
    answer: View = command.call("job.why", {"name": name})
    return answer


def _by_number(command: Command, number: int) -> View:
    """Runs and jobs draw their numbers from one sequence."""
    try:
        answer: View = command.call("run.why", {"id": number})
    except NotFound:
        listed = command.call("work.list", {"ids": [number]})
        if not listed["rows"]:
            raise
        return _by_name(command, listed["rows"][0][listed["columns"].index("name")])
    return answer


def _paragraph(wait: View) -> str:
    who = f"run {wait['run']} ({wait['name']})" if wait["run"] else wait["name"]
    return f"{who} waits for {wait['text']}" + (f"\n    {wait['fix']}" if wait["fix"] else "")
