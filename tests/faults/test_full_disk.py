"""A full disk, made from a small tmpfs."""

import contextlib
import errno
import os
import subprocess

import pytest
from faults.tools import GATED, await_death, ending, kill, noted
from harness import eventually

import tockd


@pytest.fixture
def small_disk(sqlite_site):
    mounted = []

    def mount(folder, size):
        if os.geteuid():
            pytest.skip("mounting a tmpfs needs root")
        folder.mkdir(parents=True)
        options = f"size={size},mode=700"
        done = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"cannot mount a tmpfs: {done.stderr.strip()}")
        mounted.append(folder)
        return folder

    yield mount
    sqlite_site.client.close()
    kill(*sqlite_site.processes())
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(folder):
    with open(folder / "filler", "wb", buffering=0) as filler, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):  # noqa: PT012
        while True:
            filler.write(bytes(65536))
    yield
    (folder / "filler").unlink()


def test_a_full_store_refuses_submits_whole_and_loses_nothing(sqlite_site, small_disk):
    site = sqlite_site
    disk = small_disk(site.home, "8m")
    scheduler = site.serve()
    running = site.client.submit({"steps": [{"shell": f"({GATED}) || true"}, {"shell": "echo second >> evidence"}]})
    job, _ = noted(site, "started")
    accepted = []
    with filled(disk):
        with pytest.raises(tockd.Unreachable, match="full"):  # noqa: PT012
            while True:
                accepted += site.client.submit_many([{"shell": "echo $TOCKD_RUN_ID >> accepted"}] * 3)
        site.write("go", "")
        await_death(job)
        refused = site.tockd("submit", "--", "echo refused >> evidence", status=5)
        assert "disk is full" in refused.stderr or "No space left" in refused.stderr
        eventually(lambda: site.client.call("site.status")["trouble"])
    site.client.wait(timeout=30)
    assert scheduler.poll() is None
    assert (running.state, site.lines("evidence")) == ("succeeded", ["second"])
    assert sorted(map(int, site.lines("accepted"))) == [run.id for run in accepted]
    assert site.client.count() == site.client.count(state="succeeded") == len(accepted) + 1
    eventually(lambda: not site.client.call("site.status")["trouble"])


def test_a_log_that_cannot_be_written_is_drained_and_marked_as_cut(sqlite_site, small_disk):
    site = sqlite_site
    small_disk(site.home / "logs", "256k")
    site.serve()
    flood = "head -c 5000000 /dev/zero; exit 7"
    command = site.client.submit({"shell": flood})
    assert ending(command, "state", "exit_code") == ("failed", 7)
    function = site.client.submit({"python": "faults.functions:shell", "args": [flood]})
    assert ending(function, "state", "result") == ("succeeded", 7)
    for run in (command, function):
        assert "cut: No space left" in site.tockd("show", run.id).stdout


def test_a_script_that_cannot_be_written_out_waits_for_room(sqlite_site, small_disk):
    site = sqlite_site
    for name in ("logs", "engines"):
        (site.home / name).mkdir(parents=True)
    disk = small_disk(site.home / "workers", "256k")
    site.serve("--slots", 1)
    script = {"shell": "#!/bin/sh\necho ran >> evidence"}
    site.client.submit(script).wait(20)
    with filled(disk):
        run = site.client.submit(script)
        with contextlib.suppress(tockd.WaitTimeout):
            run.wait(0.5)
    assert ending(run, "state", "error", "attempt") == ("succeeded", None, 1)
    assert site.lines("evidence") == ["ran", "ran"]
