"""Killed workers, keepers and Python processes: the job is ended first, and the loss is on record."""

import pytest
from faults import functions
from faults.tools import GATED, STUBBORN_TREE, await_death, crash, ending, kill, noted, parent_of, warm_worker
from harness import is_alive

LOST = ("aborted", "lost", 1)
TREE = f"echo $$ $PPID >> started\n{STUBBORN_TREE}"


@pytest.mark.parametrize("with_keeper", [False, True], ids=["worker", "worker and keeper"])
def test_a_killed_workers_job_is_ended_and_not_repeated(site, with_keeper):
    site.serve()
    run = site.client.submit({"shell": TREE, "retry": 2})
    job, worker = noted(site, "started")
    tree = noted(site, "tree", 3)
    kill(worker, *[parent_of(worker)] * with_keeper)
    assert ending(run, "state", "reason", "attempt") == LOST
    assert not any(map(is_alive, [job, *tree]))
    assert ending(site.client.submit({"shell": "true"}), "state") == ("succeeded",)


def test_a_job_whose_every_supervisor_was_killed_is_ended_at_the_next_start(site):
    scheduler = site.serve()
    run = site.client.submit({"shell": TREE})
    job, worker = noted(site, "started")
    tree = noted(site, "tree", 3)
    kill(scheduler.pid, worker, parent_of(worker))
    site.serve()
    assert ending(run, "state", "reason", "attempt") == LOST
    assert not any(map(is_alive, [job, *tree]))


@pytest.mark.parametrize(
    "child",
    ["sleep 600 & echo $! >> child", "(sleep 600 & echo $! >> orphan); cat orphan >> child"],
    ids=["child", "orphan"],
)
def test_a_job_with_an_empty_environment_is_ended_when_worker_and_keeper_die(sqlite_site, strays, child):
    site = sqlite_site
    site.serve()
    run = site.client.submit({"exec": ["env", "-i", "sh", "-c", f"echo $$ $PPID >> started; {child}; exec sleep 600"]})
    job, worker = noted(site, "started")
    strays += [job, *noted(site, "child")]
    kill(worker, parent_of(worker))
    assert ending(run, "state", "reason", "attempt") == LOST
    assert not any(map(is_alive, strays))


@pytest.mark.parametrize("victims", ["caller", "worker", "worker and keeper"])
def test_a_lost_task_is_ended_and_then_run_again(sqlite_site, victims):
    site = sqlite_site
    site.serve()
    run = functions.gated.submit()
    caller, worker = noted(site, "started")
    kill(*{"caller": [caller], "worker": [worker], "worker and keeper": [worker, parent_of(worker)]}[victims])
    noted(site, "started", 2)
    assert not is_alive(caller)
    site.write("go", "")
    assert run.result(20) == 7
    assert [attempt["reason"] for attempt in run.attempts] == ["lost", None]


def test_a_killed_caller_loses_its_function_and_its_children(site):
    site.serve()
    run = site.client.submit({"python": "faults.functions:shell", "args": [TREE], "grace": 0.1})
    shell, caller = noted(site, "started")
    tree = noted(site, "tree", 3)
    kill(caller)
    assert ending(run, "state", "reason", "attempt") == LOST
    assert not any(map(is_alive, [shell, *tree]))


def test_repeats_after_a_loss_are_bounded(site):
    site.serve()
    run = site.client.submit({"shell": "echo ran >> evidence; kill -9 $PPID; sleep 600", "on_lost": "retry"})
    assert ending(run, "state", "reason", "attempt") == ("aborted", "lost", 4)
    assert len(site.lines("evidence")) == 4


def test_a_groups_retry_does_not_repeat_a_lost_step(sqlite_site):
    site = sqlite_site
    site.serve()
    step = {"shell": "echo ran >> evidence; kill -9 $PPID; sleep 600"}
    run = site.client.submit({"retry": {"times": 2, "delay": 0}, "steps": [{"steps": [step]}]})
    assert run.wait(20).state != "succeeded"
    assert site.lines("evidence") == ["ran"]


def test_a_loss_leaves_other_workers_jobs_alone(sqlite_site):
    site = sqlite_site
    site.serve()
    bystander = site.client.submit({"shell": GATED})
    _, worker = noted(site, "started")
    assert ending(site.client.submit({"shell": "kill -9 $PPID; sleep 600"}), "state", "reason", "attempt") == LOST
    kill(parent_of(worker))
    assert ending(site.client.submit({"shell": "true"}), "state") == ("succeeded",)
    site.write("go", "")
    assert ending(bystander, "exit_code", "attempt") == (7, 1)


def test_the_death_of_an_idle_process_costs_no_attempt(sqlite_site):
    site = sqlite_site
    site.serve("--slots", 1)
    kill(warm_worker(site), functions.own_pid.submit().result(20))
    for run in (site.client.submit({"shell": "true"}), functions.own_pid.submit()):
        assert ending(run, "state", "attempt") == ("succeeded", 1)


def test_a_keeper_ends_a_killed_workers_job_while_the_scheduler_is_down(sqlite_site):
    site = sqlite_site
    scheduler = site.serve()
    site.client.submit({"shell": TREE})
    job, worker = noted(site, "started")
    tree = noted(site, "tree", 3)
    crash(scheduler)
    kill(worker)
    await_death(job, *tree)
