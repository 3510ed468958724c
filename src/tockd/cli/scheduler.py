"""`serve`, `start`, `stop` and `status`."""

from __future__ import annotations

import argparse
import os
import sys
import time

from tockd.cli.command import Command, note
from tockd.cli.text import fields
from tockd.client.transports import NoScheduler
from tockd.wire.errors import Unreachable

_PATIENCE = 60.0
_POLL_SECONDS = 0.02


def serve(command: Command) -> None:
    args = _parse_serve_options(command, shows=False)
    from tockd.node.own_log import OwnLog
    from tockd.node.serving import serve_until_signalled

    own_log = OwnLog(command.transport.home, args.log_format, args.log_file)
    serve_until_signalled(command.transport.home, command.transport.url, args.slots, args.node, own_log)


def start(command: Command) -> int:
    import subprocess

    args = _parse_serve_options(command, shows=True)
    transport = command.transport
    if transport.scheduler_is_up():
        return _report(command, "was already running")
    transport.home.create()
    options = [f"--{name}={value}" for name in ("slots", "node") if (value := getattr(args, name))]
    options += [f"--log-format={args.log_format}"]
    options += [f"--log-file={os.path.abspath(args.log_file)}"] if args.log_file else []
    with open(transport.home.scheduler_log, "a+", errors="replace") as log:
        logged_before = log.tell()
        child = subprocess.Popen(
            [sys.executable, "-Pm", "tockd", "serve", *options],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=os.environ | {"TOCKD_HOME": transport.home.path},
            start_new_session=True,
        )
        until = time.monotonic() + _PATIENCE
        while not transport.scheduler_is_up():
            if child.poll() is not None:
                log.seek(logged_before)
                sys.stderr.write(log.read())
                return child.returncode or Unreachable.exit_status
            if time.monotonic() > until:
                raise Unreachable(f"the scheduler (pid {child.pid}) is not up yet; see {transport.home.scheduler_log}")
            time.sleep(_POLL_SECONDS)
    return _report(command, "is running")


def stop(command: Command) -> None:
    import fcntl
    import signal

    command.parse()
    try:
        before = command.transport.scheduler.call("site.status", {})
    except NoScheduler as absent:
        command.show({"up": False}, absent.__str__)
        return
    os.kill(before["pid"], signal.SIGTERM)
    until = time.monotonic() + _PATIENCE
    with open(command.transport.home.lock, "rb") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > until:
                    raise Unreachable(f"the scheduler (pid {before['pid']}) has not stopped yet") from None
                time.sleep(_POLL_SECONDS)
    going_on = f"; {before['busy']} running now will go on, and be recorded at the next start" if before["busy"] else ""
    command.show({"up": False, "busy": before["busy"]}, lambda: f"the scheduler has stopped{going_on}")


def status(command: Command) -> int:
    command.parse()
    try:
        state = command.transport.scheduler.call("site.status", {})
    except NoScheduler as absent:
        command.show({"up": False}, absent.__str__)
        return absent.exit_status
    summary = {
        "scheduler": f"running, pid {state['pid']}",
        "node": state["node"],
        "home": state["home"],
        "store": state["store"],
        "slots": f"{state['busy']} of {state['slots']} busy",
        "paused": state["paused"] and f'{state["paused"]}; nothing starts until "tockd unpause"',
        "trouble": state["trouble"],
        "old settings kept": state["settings_fault"],
    }
    command.show({"up": True, **state}, lambda: fields(dict(summary)))
    return Unreachable.exit_status if state["trouble"] else 0


def _report(command: Command, what: str) -> int:
    state = command.transport.scheduler.call("site.status", {})
    command.show({"up": True, **state}, lambda: f"the scheduler {what}, pid {state['pid']}, home {state['home']}")
    if state["paused"]:
        note(f'the site is {state["paused"]}; nothing starts until "tockd unpause"')
    return 0


def _parse_serve_options(command: Command, shows: bool) -> argparse.Namespace:
    command.add_argument(
        "--slots", metavar="N", type=int, help="how many actions at once (default: 8, or the CPU count)"
    )
    command.add_argument("--node", metavar="NAME", help="this node's name in run records (default: the host's)")
    command.add_argument("--log-format", choices=("text", "json"), default="text", help="of the scheduler's own log")
    command.add_argument("--log-file", metavar="FILE", help="write that log here, and reopen it on SIGHUP")
    args = command.parse(shows)
    if args.slots is not None and args.slots < 1:
        command.error("--slots must be at least 1")
    return args
