"""A scratch site for one test: its home, its commands, its scheduler, and the end of all its processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import tockd
from tockd.testing import Clock as Clock
from tockd.testing import serving_on
from tockd.wire.home import Home

TOCKD = str(Path(sys.executable).with_name("tockd"))
PATIENCE = 60


def lacks(what):
    """A test that lacks its server says how to get it, and fails in CI."""
    if os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


def eventually(condition, patience=PATIENCE):
    """Returns the condition's first true value."""
    until = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < until, "the condition never came true"
        time.sleep(0.01)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class ScratchSite:
    def __init__(self, folder, url, monkeypatch):
        self.folder = folder
        self.home = folder / "home"
        self.url = url
        self._children = []
        for name in [name for name in os.environ if name.startswith("TOCKD_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("TOCKD_HOME", str(self.home))
        monkeypatch.setenv("TOCKD_LISTEN", "off")  # a test that wants HTTP serves with --listen
        if url:
            monkeypatch.setenv("TOCKD_DB", url)
        monkeypatch.chdir(folder)
        self.client = tockd.connect()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        for child in self._children:
            child.kill()
            child.communicate()
        while processes := self.processes():
            for pid in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def lines(self, name):
        """What jobs have written to a file of the scratch folder so far."""
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def tockd(self, *arguments, status=0, **options):
        """Runs a command to its end, and checks its exit status unless `status` is None."""
        options = {"text": True, "timeout": PATIENCE, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([TOCKD, *map(str, arguments)], capture_output=True, **options)
        assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.tockd(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments, **options):
        self._children.append(subprocess.Popen([TOCKD, *map(str, arguments)], stdin=subprocess.DEVNULL, **options))
        return self._children[-1]

    def serve(self, *options, **popen_options):
        """Starts a real `tockd serve`, and returns its process once it answers."""
        process = self.spawn("serve", *options, **popen_options)

        def answers():
            assert process.poll() is None, "the scheduler has exited"
            with contextlib.suppress(tockd.Unreachable):
                return (
                    os.path.exists(self.home / "tockd.sock") and self.client.call("site.status")["pid"] == process.pid
                )

        eventually(answers)
        return process

    def serving_on(self, clock, slots=None):
        """A scheduler inside the test, on a clock that the test moves. Its workers are real."""
        return serving_on(clock, Home(self.home), self.url, slots)

    def processes(self):
        """The living processes that this site has given rise to: schedulers, keepers, workers and jobs."""
        marks = {"environ": f"TOCKD_HOME={self.home}\0", "cmdline": f"{self.home}/workers\0"}
        found = []
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with contextlib.suppress(OSError):
                if any(mark.encode() in Path(f"/proc/{pid}/{file}").read_bytes() for file, mark in marks.items()):
                    found.append(pid)
        return [pid for pid in found if pid != os.getpid() and is_alive(pid)]
