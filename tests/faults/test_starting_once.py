"""Claims that never started, reboots, and requests that are sent again."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults import functions
from faults.tools import GATED, await_death, crash, ending, freeze, kill, noted, tamper, warm_worker
from harness import eventually, is_alive

from tockd.wire import framing

ONCE = {"shell": "echo $TOCKD_ATTEMPT >> evidence"}


def claimed_but_not_started(site):
    scheduler = site.serve("--slots", 1)
    freeze(worker := warm_worker(site))
    run = site.client.submit(ONCE)
    eventually(lambda: run.state == "running")
    return scheduler, worker, run


def reboot(site):
    kill(*site.processes())
    tamper(site, "UPDATE claims SET boot = 'an earlier boot'")


@pytest.mark.parametrize("scheduler_too", [False, True], ids=["worker", "worker and scheduler"])
def test_a_claim_that_never_started_spends_no_attempt(site, scheduler_too):
    scheduler, worker, run = claimed_but_not_started(site)
    if scheduler_too:
        crash(scheduler)
    kill(worker)
    if scheduler_too:
        site.serve()
    assert ending(run, "state", "attempt") == ("succeeded", 1)
    assert site.lines("evidence") == ["1"]


def test_a_claim_that_its_worker_has_yet_to_read_is_not_handed_out_again(site):
    scheduler, worker, run = claimed_but_not_started(site)
    crash(scheduler)
    site.serve()
    site.client.submit({"shell": "true"}).wait(20)
    os.kill(worker, signal.SIGCONT)
    assert ending(run, "state", "attempt") == ("succeeded", 1)
    await_death(worker)
    assert site.lines("evidence") == ["1"]


def test_a_cancelled_claim_that_never_started_stays_unstarted(site):
    _, worker, run = claimed_but_not_started(site)
    run.cancel()
    kill(worker)
    assert ending(run, "state", "attempt") == ("cancelled", 0)
    assert site.lines("evidence") == []


def test_after_a_reboot_a_claim_with_no_record_of_a_start_counts_as_lost(site):
    *_, run = claimed_but_not_started(site)
    reboot(site)
    site.serve()
    assert ending(run, "state", "reason") == ("aborted", "lost")
    assert site.lines("evidence") == []


@pytest.mark.parametrize("damage", ["none", "torn", "gone"])
def test_after_a_reboot_each_run_follows_its_on_lost(site, damage):
    site.serve()
    command, task = site.client.submit({"shell": GATED}), functions.gated.submit()
    noted(site, "started", 2)
    reboot(site)
    for journal in (site.home / "workers").glob("*.journal"):
        if damage == "torn":
            journal.write_bytes(journal.read_bytes()[:-5] + bytes(300) + b"\n")
        elif damage == "gone":
            journal.unlink()
    site.write("go", "")
    site.serve()
    assert ending(command, "state", "reason", "attempt") == ("aborted", "lost", 1)
    assert ending(task, "state", "attempt") == ("succeeded", 2)
    assert len(site.lines("started")) == 3


def test_a_result_from_before_a_reboot_is_kept(site):
    scheduler = site.serve()
    run = site.client.submit({"shell": GATED})
    _, worker = noted(site, "started")
    crash(scheduler)
    site.write("go", "")
    await_death(worker)
    reboot(site)
    site.serve()
    assert ending(run, "state", "exit_code") == ("failed", 7)


def test_a_stranger_with_a_dead_jobs_process_id_is_left_alone(sqlite_site):
    site = sqlite_site
    site.serve()
    run = site.client.submit({"shell": GATED})
    job, _ = noted(site, "started")
    (journal,) = (site.home / "workers").glob("*.journal")
    eventually(lambda: f"[{job}," in journal.read_text())
    kill(*site.processes())
    site.tockd("ls")  # start times are in ticks, and this takes several
    stranger = site.spawn("wait", run.id)
    journal.write_text(journal.read_text().replace(f"[{job},", f"[{stranger.pid},"))
    assert is_alive(stranger.pid)
    site.serve()
    assert stranger.wait(20) == 1


@pytest.mark.parametrize("then", ["answers", "dies"])
def test_a_request_whose_reply_is_lost_makes_one_run(site, then):
    scheduler = site.serve()
    public, hidden = str(site.home / "tockd.sock"), str(site.home / "hidden.sock")
    os.rename(public, hidden)

    def swallow_one_reply(listener):
        line = socket.socket(fileno=framing.connect(hidden).detach())
        with listener, listener.accept()[0] as caller, line:
            line.sendall(caller.makefile("rb").readline())
            reply = line.makefile("rb").readline()
            os.rename(hidden, public)
            if then == "dies":
                crash(scheduler)
            caller.shutdown(socket.SHUT_RDWR)
        return reply

    with ThreadPoolExecutor() as threads:
        swallowed = threads.submit(swallow_one_reply, framing.listen(public))
        printed = site.tockd("submit", "--hold", "--", "true").stdout
    assert b'"ok"' in swallowed.result()
    assert [run["id"] for run in site.client.runs()] == [int(printed)]


def test_racing_submits_with_one_key_make_one_run(site):
    site.serve()
    with ThreadPoolExecutor(8) as threads:
        ids = set(threads.map(lambda number: site.client.submit(ONCE, key=f"key-{number // 8}").id, range(80)))
    site.client.wait(timeout=20)
    assert len(ids) == len(site.lines("evidence")) == 10
