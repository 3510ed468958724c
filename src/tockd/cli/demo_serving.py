"""`demo --serve`: the made-up shop's scheduler, until it is interrupted."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from tockd.cli.command import note
from tockd.cli.demo_history import play_history
from tockd.client.transports import LocalTransport
from tockd.wire.errors import Unreachable
from tockd.wire.home import Home
from tockd.worker import processes

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def serve_shop(folder: Path, home: Home, listen: str) -> None:
    for number in _ENDINGS:
        signal.signal(number, signal.default_int_handler)
    processes.become_subreaper()
    try:
        note("Running three weeks of a made-up shop's jobs...")
        play_history(folder, home)
        with open(home.scheduler_log, "ab") as log:
            command = [sys.executable, "-Pm", "tockd", "serve", f"--listen={listen}"]
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        local = LocalTransport()
        while not local.scheduler_is_up():
            if child.poll() is not None:
                raise Unreachable(Path(home.scheduler_log).read_text(errors="replace").strip()[-2000:])
            time.sleep(0.02)
        _invite(local, home)
        child.wait()
    except KeyboardInterrupt:
        pass
    finally:
        _end_descendants()


def _invite(local: LocalTransport, home: Home) -> None:
    local.call("job.trigger", {"name": "rebuild-search"})
    secret = local.call("user.link", {"name": local.call("user.me", {})["name"]})["secret"]
    print(
        f"\nOpen the console with this link. It works once, within 15 minutes:\n\n"
        f"  {local.call('site.status', {})['url']}/login#{secret}\n\n"
        f"Commands reach this site with TOCKD_HOME={shlex.quote(home.path)}. Ctrl-C ends it.",
        flush=True,
    )


def _end_descendants() -> None:
    """Workers outlive a scheduler by design, but not a scratch one."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            processes.signal_all(processes.descendants(os.getpid()), signal.SIGKILL)
            os.wait()
