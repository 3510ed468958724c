"""`run`."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tockd.cli.command import Command, given, note
from tockd.cli.progress import Display, LiveDisplay, PlainDisplay
from tockd.client.following import Follower
from tockd.client.transports import DirectTransport, LocalTransport
from tockd.jobfile.load import load_jobs
from tockd.wire.errors import Invalid, did_you_mean

if TYPE_CHECKING:
    from tockd.client.transports import Transport

_TRIGGER_KEYS = ("schedule", "overlap")


def run(command: Command) -> int:
    command.add_argument("file", metavar="FILE", type=Path)
    command.add_argument("--job", metavar="NAME", help="which job, if the file has several")
    command.add_param_option()
    command.add_date_option()
    args = command.parse()
    entry = {"job": job_in(args.file, args.job), "params": dict(args.param), **given(args, "date")}
    ended = run_and_follow(command.transport, entry, progress_to_stderr=args.json)
    command.show(ended, str)
    return 0 if ended["state"] == "succeeded" else 1


def job_in(file: Path, name: str | None) -> dict[str, Any]:
    jobs = {job.mapping["name"]: job.mapping for job in load_jobs([file])}
    if name is None and len(jobs) > 1:
        raise Invalid(f"{file} has several jobs; choose one with --job: {', '.join(jobs)}")
    if name is not None and name not in jobs:
        raise Invalid(f'{file} has no job "{name}"{did_you_mean(name, jobs)}')
    return {key: value for key, value in jobs[name or next(iter(jobs))].items() if key not in _TRIGGER_KEYS}


def run_and_follow(local: LocalTransport, entry: dict[str, Any], progress_to_stderr: bool = False) -> dict[str, Any]:
    stream = sys.stderr if progress_to_stderr else sys.stdout
    display = LiveDisplay(stream) if stream.isatty() else PlainDisplay(stream)
    with _interruptions() as interruptions:
        run_id = local.call("run.submit", {"entries": [entry], "environment": dict(os.environ)})[0][0]
        with _driven(local, run_id) as transport, contextlib.closing(display):
            _follow(transport, run_id, display, interruptions)
            ended: dict[str, Any] = transport.call("run.show", {"id": run_id})
    return ended


@contextlib.contextmanager
def _driven(local: LocalTransport, run_id: int) -> Iterator["Transport"]:
    if local.scheduler_is_up():
        yield local
        return
    from tockd.engine.site import Site
    from tockd.node.node import lone_engine

    with lone_engine(Site(local.home, local.url), run_id) as service:
        yield DirectTransport(service)


def _follow(transport: "Transport", run_id: int, display: Display, interruptions: list[int]) -> None:
    follower = Follower(transport, run_id)
    cancelled = False
    while True:
        for view in follower.news():
            display.before_output(view)
            for _, data in follower.output(view):
                display.output(view, data)
            display.after_output(view)
        if follower.done:
            return
        if interruptions and not cancelled:
            cancelled = True
            transport.call("run.cancel", {"ids": [run_id]})
            note("cancelling; interrupt again to leave without waiting")
        follower.pause()


@contextlib.contextmanager
def _interruptions() -> Iterator[list[int]]:
    """The first interruption is only noted, so that it can become an orderly cancel."""
    seen: list[int] = []

    def interrupted(number: int, _: object) -> None:
        if seen:
            raise KeyboardInterrupt
        seen.append(number)

    wanted = [one for one in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(one) != signal.SIG_IGN]
    before = {number: signal.signal(number, interrupted) for number in wanted}
    try:
        yield seen
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
