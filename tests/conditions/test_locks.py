import os
import signal
import subprocess

import pytest
from conditions.kit import ended, running, submit, until, waits
from harness import eventually, is_alive


def test_thousands_on_one_held_lock_hold_up_no_other_run(live):
    holder = running(live, lock="db", name="backup")
    blocked = live.client.submit_many([{"shell": "true", "lock": "db"}] * 5000)
    assert ended(submit(live)) == "succeeded"
    for run in (blocked[0], blocked[-1]):
        assert [wait["text"] for wait in waits(live, run)] == [f'the lock "db", which run {holder.id} (backup) holds']
    assert live.client.count(state="waiting") == 5000


def test_steps_and_runs_that_are_waited_for_borrow(live):
    live.client.apply({"name": "inner", "lock": "db", "steps": [{"shell": "true", "lock": "db"}]})
    steps = [{"shell": "true", "lock": "db"}, {"trigger": {"job": "inner", "wait": True}}]
    assert ended(submit(live, lock="db", steps=steps)) == "succeeded"


def test_a_run_that_is_not_waited_for_does_not_borrow(lite):
    lite.client.apply({"name": "inner", "lock": "db", "shell": "true"})
    outer = submit(lite, lock="db", steps=[{"trigger": {"job": "inner", "wait": False}}, {"shell": until("go")}])
    inner = lite.client.run(eventually(lambda: lite.client.runs(job="inner"))[0]["id"])
    assert [wait["blocked_by"] for wait in waits(lite, inner)] == [outer.id]
    lite.write("go", "")
    assert ended(inner) == "succeeded"


def test_a_lock_for_each_row(lite):
    script = 'mkdir "$ROW_AREA"; touch "$ROW_AREA.seen"; ' + until("n.seen -a -e s.seen") + '; rmdir "$ROW_AREA"'
    steps = [{"shell": script, "lock": "area-{{ row.area }}"}]
    rows = [{"area": area} for area in "nnnsss"]
    assert ended(submit(lite, foreach=rows, parallel=6, steps=steps)) == "succeeded"


@pytest.mark.parametrize("fate", ["cancelled", "aborted"])
def test_a_lock_outlasts_every_process_of_its_holder(lite, fate):
    script = "setsid sh -c 'trap \"\" TERM; echo $$ > child; exec sleep 600' & echo $PPID > worker; wait"
    holder = submit(lite, script, lock="db", grace="200ms")
    eventually(lambda: lite.lines("child") and lite.lines("worker"))
    follower = submit(lite, '! kill -0 "$(cat child)"', lock="db")
    if fate == "cancelled":
        holder.cancel()
    else:
        os.kill(int(lite.lines("worker")[0]), signal.SIGKILL)
    assert (ended(holder), ended(follower)) == (fate, "succeeded")


def test_a_lock_is_held_across_a_killed_scheduler(site):
    scheduler = site.serve()
    holder = running(site, lock="db")
    follower = submit(site, "test -e go", lock="db")
    scheduler.kill()
    scheduler.wait()
    site.serve()
    assert (ended(submit(site)), follower.state) == ("succeeded", "waiting")
    site.write("go", "")
    assert (ended(holder), holder.attempt, ended(follower)) == ("succeeded", 1, "succeeded")


@pytest.mark.parametrize("first_is_killed", [False, True])
def test_lone_runs_share_locks(sqlite_site, first_is_killed):
    site = sqlite_site
    site.write("first.yaml", f"lock: db\nshell: echo $$ > pid; {until('go')}")
    site.write("second.yaml", "lock: db\nshell: test -e go")
    first = site.spawn("run", "first.yaml", stdout=subprocess.DEVNULL)
    eventually(lambda: site.lines("pid"))
    submit(site, lock="db", priority=9)  # the best waiter, which no scheduler is there to start
    second = site.spawn("run", "second.yaml", stdout=subprocess.DEVNULL)
    eventually(lambda: site.client.count(state="waiting") == 2)
    if first_is_killed:
        first.kill()
        first.wait()
    site.write("go", "")
    eventually(lambda: not is_alive(int(site.lines("pid")[0])))
    assert second.wait(30) == 0
