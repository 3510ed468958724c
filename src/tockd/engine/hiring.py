"""Starts workers, through a keeper process that is itself started on first need."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tockd.wire.framing import listen
from tockd.wire.home import Home
from tockd.worker import keeper, processes
from tockd.worker.files import WorkerFiles
from tockd.worker.journal import VERSION

_PACKAGE_PARENT = str(Path(keeper.__file__).parents[2])
_START_KEEPER = "import sys; sys.path.append(sys.argv.pop()); from tockd.worker.keeper import main; main()"


class Hiring:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._keeper: subprocess.Popen[bytes] | None = None
        self._line: socket.socket | None = None

    def hire(self, name: str, files: WorkerFiles) -> socket.socket:
        """Returns the line to the new worker, which can be written to at once. Raises OSError."""
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as closing:
            closing.enter_context(theirs)
            try:
                journal = os.open(files.journal, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
                closing.callback(os.close, journal)
                fcntl.flock(journal, fcntl.LOCK_EX)
                listener = closing.enter_context(listen(files.socket))
                request = name.encode().ljust(keeper.REQUEST_BYTES)
                socket.send_fds(self._keeper_line(), [request], [theirs.fileno(), listener.fileno(), journal])
            except OSError:
                ours.close()
                files.remove()
                raise
        ours.setblocking(False)
        return ours

    def close(self, wait: float = 0) -> None:
        if self._line:
            self._line.close()
        if self._keeper:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._keeper.wait(wait)

    def kill_all(self) -> None:
        """The keeper ends a killed worker's orphans, and leaves after its last worker."""
        while self._keeper and self._keeper.poll() is None:
            processes.signal_all(processes.descendants(self._keeper.pid), signal.SIGKILL)
            time.sleep(0.005)

    def _keeper_line(self) -> socket.socket:
        if self._line and self._keeper and self._keeper.poll() is None:
            return self._line
        self.close()
        ours, theirs = socket.socketpair()
        ours.settimeout(5)
        # Its own session and outputs: neither Ctrl-C nor a closed terminal may reach the workers.
        with theirs, open(self._home.scheduler_log, "ab") as log:
            self._keeper = subprocess.Popen(
                [
                    sys.executable,
                    "-ISc",
                    _START_KEEPER,
                    str(theirs.fileno()),
                    self._home.workers,
                    str(VERSION),
                    _PACKAGE_PARENT,
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env={name: value for name, value in os.environ.items() if name.startswith(("LC_", "LANG", "LD_"))},
                start_new_session=True,
            )
        self._line = ours
        return ours
