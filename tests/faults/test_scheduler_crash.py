"""Work outlives the scheduler, and what happened meanwhile is recorded truly."""

import pytest
from faults import functions
from faults.tools import AWAIT_GO, GATED, await_death, crash, ending, noted
from harness import Clock, eventually, is_alive


@pytest.mark.parametrize("ends", ["while it is down", "after it is back"])
def test_a_cron_run_ends_once_with_its_true_result_and_whole_log(site, ends):
    site.write("work.sh", f"seq 1 20000; echo $TOCKD_RUN_ID $PPID >> started; {AWAIT_GO}; seq 20001 90000; exit 7")
    site.tockd("apply", site.write("tick.yaml", 'schedule: "* * * * * *"\nscript: work.sh'))
    scheduler = site.serve()
    run_id, worker = noted(site, "started")
    crash(scheduler)
    site.tockd("job", "pause", "tick")
    if ends == "after it is back":
        site.serve()
        site.write("go", "")
    else:
        site.write("go", "")
        await_death(worker)
        site.serve()

    site.tockd("wait", run_id, status=1)
    shown = site.json("show", run_id)
    assert (shown["state"], shown["exit_code"], shown["attempt"]) == ("failed", 7, 1)
    assert site.tockd("logs", run_id).stdout == "".join(f"{number}\n" for number in range(1, 90001))
    assert len(site.lines("started")) == 1
    instants = [run["scheduled_at"] for run in site.client.runs(job="tick")]
    assert len(instants) == len(set(instants))


def test_an_accepted_run_survives_a_kill_straight_after(site):
    scheduler = site.serve()
    held = site.client.submit({"shell": "echo ran >> evidence"}, hold=True)
    crash(scheduler)
    while_down = site.tockd("submit", "--", "echo ran >> evidence").stdout.strip()
    held.release()
    site.serve()
    site.tockd("wait", held.id, while_down)
    assert site.lines("evidence") == ["ran", "ran"]


def test_a_workflow_goes_on_from_the_step_that_was_running(site):
    scheduler = site.serve()
    steps = [{"shell": "echo 1 >> steps"}, {"python": "faults.functions:gated"}, {"shell": "echo 3 >> steps"}]
    run = site.client.submit({"steps": steps})
    noted(site, "started")
    crash(scheduler)
    crash(site.serve())
    site.serve()
    site.write("go", "")
    assert ending(run, "state") == ("succeeded",)
    assert [(step["attempt"], step["result"]) for step in run.steps] == [(1, None), (1, 7), (1, None)]
    assert (site.lines("steps"), run.log()) == (["1", "3"], b"before\nafter\n")


def test_a_run_that_ended_during_an_outage_does_not_make_the_next_instant_an_overlap(site):
    clock = Clock("2027-01-04T08:59:00Z")
    with site.serving_on(clock):
        site.client.apply({"name": "tick", "schedule": "*/10 * * * *", "timezone": "UTC", "shell": GATED})
        clock.set("2027-01-04T09:00:00Z")
        _, worker = noted(site, "started")
    site.write("go", "")
    await_death(worker)
    clock.set("2027-01-04T09:15:00Z")
    with site.serving_on(clock):
        site.client.wait(timeout=20)
    assert [(run["state"], run["reason"]) for run in site.client.runs()] == [("failed", "exit_code")] * 2


def test_a_group_that_failed_in_time_during_an_outage_is_not_called_timed_out(site):
    clock = Clock("2027-01-04T09:00:00Z")
    with site.serving_on(clock):
        run = site.client.submit({"timeout": "1h", "steps": [{"shell": GATED}]})
        _, worker = noted(site, "started")
    site.write("go", "")
    await_death(worker)
    clock.advance(2 * 3600)
    with site.serving_on(clock):
        assert ending(run, "state") == ("failed",)


def test_a_task_that_awaits_another_outlives_the_scheduler(site):
    scheduler = site.serve()
    run = functions.await_child.submit()
    noted(site, "started")
    noted(site, "children")
    crash(scheduler)
    site.serve()
    site.write("go", "")
    assert run.result(20) == 7
    assert (run.attempt, len(site.lines("children"))) == (1, 1)


def test_a_clean_stop_leaves_work_running_and_nothing_else(sqlite_site):
    site = sqlite_site
    site.serve()
    run = site.client.submit({"shell": GATED})
    job, _ = noted(site, "started")
    functions.own_pid.submit().result(20)
    site.tockd("stop")
    assert is_alive(job)
    site.write("go", "")
    eventually(lambda: not site.processes())
    site.serve()
    assert ending(run, "exit_code", "attempt") == (7, 1)
