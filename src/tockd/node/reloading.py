"""Takes up new settings and code by starting again under the same pid, with the HTTP port open throughout."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

from tockd.api.listening import Plan, open_listener, plan_for
from tockd.config.server import Address, parse_address
from tockd.config.settings import load_settings
from tockd.engine.engine import Engine
from tockd.wire.errors import Error, Invalid
from tockd.wire.home import Home

log = logging.getLogger("tockd")

_HANDED_OVER = "TOCKD_RELOADED"  # empty, or the listener's descriptor and the address that it was opened for
_REPLY_SECONDS = 0.1
_REHEARSAL_SECONDS = 120


class Reloader:
    def __init__(self, home: Home, listen: str | None) -> None:
        self.listening: tuple[Address, socket.socket] | None = None
        self._home = home
        self._listen = listen
        self._asked = False
        self._stopped = False
        self._handed_over = os.environ.pop(_HANDED_OVER, None)
        if self._handed_over is not None:
            _reap_inherited_children()

    def inherited_listener(self, plan: Plan | None) -> socket.socket | None:
        if not self._handed_over:
            return None
        descriptor, address = self._handed_over.split()
        listener = socket.socket(fileno=int(descriptor))
        listener.set_inheritable(False)
        if plan and plan.address == parse_address(address):
            return listener
        listener.close()
        return None

    def reload(self, engine: Engine) -> None:
        """From any thread. Raises `Invalid`, and changes nothing, if the new code cannot start on the new settings."""
        port = str(self.listening[1].getsockname()[1]) if self.listening else ""
        command = [sys.executable, "-Pm", __name__, self._home.path, self._listen or "", port]
        try:
            rehearsal = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_REHEARSAL_SECONDS
            )
            fault = (rehearsal.stderr.strip() or "the new code does not start") if rehearsal.returncode else None
        except (OSError, subprocess.TimeoutExpired) as error:
            fault = str(error)
        if fault:
            raise Invalid(f"not reloaded; the scheduler goes on as it was\n{fault}")
        self._asked = True
        threading.Timer(_REPLY_SECONDS, engine.stop).start()

    def stop(self, engine: Engine) -> None:
        self._stopped = True
        engine.stop()

    def start_again_if_asked(self) -> None:
        if not self._asked or self._stopped:
            return
        log.info("the scheduler is reloading")
        handed_over = ""
        if self.listening:
            address, listener = self.listening
            listener.set_inheritable(True)
            handed_over = f"{listener.fileno()} {address}"
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the new code can handle it
        arguments = [sys.executable, "-Pm", "tockd", *sys.argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {_HANDED_OVER: handed_over})


def _reap_inherited_children() -> None:
    """The old engine's keeper is still this process's child, and nothing here would wait for it."""

    def reap(pid: int) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)

    with contextlib.suppress(OSError):
        for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            threading.Thread(target=reap, args=(int(pid),), daemon=True).start()


def _rehearse(home: Home, listen: str, port_in_use: str) -> None:
    import_module("tockd.node.serving")
    if plan := plan_for(home, load_settings(home).server, listen):
        import_module("tockd.api.server")
        if str(plan.address.port) == port_in_use:  # it will be free by then, so only the host is tried
            plan = plan._replace(address=plan.address._replace(port=0))
        open_listener(plan).close()


if __name__ == "__main__":
    try:
        _rehearse(Home(sys.argv[1]), *sys.argv[2:])
    except Error as error:
        sys.exit(str(error))
