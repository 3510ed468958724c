"""Runs that start processes or other runs of their own."""

from itertools import accumulate

import pytest
from faults import functions
from faults.tools import AWAIT_GO, ending, noted
from harness import eventually, is_alive

LEAVES_ONE = f"setsid sh -c '{AWAIT_GO}; echo late' & echo $! >> left; echo done"
BOTH_KINDS = pytest.mark.parametrize(
    "action",
    [{"shell": LEAVES_ONE}, {"python": "faults.functions:shell", "args": [LEAVES_ONE]}],
    ids=["command", "function"],
)


@BOTH_KINDS
def test_leftovers_are_ended_and_the_run_says_so(sqlite_site, action):
    site = sqlite_site
    site.serve()
    run = site.client.submit(action)
    assert ending(run, "state", "reason") == ("succeeded", "leftovers_ended")
    assert not is_alive(*noted(site, "left"))
    assert "leftover" in site.tockd("show", run.id).stdout
    assert run.log() == b"done\n"


@BOTH_KINDS
def test_kept_leftovers_outlive_later_runs_and_write_to_their_own_log(sqlite_site, action):
    site = sqlite_site
    site.serve("--slots", 1)
    run = site.client.submit(action | {"leftovers": "keep"})
    assert ending(run, "state", "reason") == ("succeeded", None)
    later = site.client.submit(action).wait(20)
    site.client.submit({"shell": "kill -9 $PPID; sleep 600"}).wait(20)
    assert is_alive(*noted(site, "left"))
    site.write("go", "")
    eventually(lambda: run.log() == b"done\nlate\n", 20)
    assert later.log() == b"done\n"


def test_a_function_gets_the_true_exit_codes_of_its_subprocesses(sqlite_site):
    sqlite_site.serve("--slots", 1)
    for _ in range(2):
        assert functions.exit_codes.submit().result(20) == [*range(20), -9, 7]


def test_a_task_that_awaits_a_result_gives_up_its_slot(site):
    site.serve("--slots", 1)
    assert functions.factorial.submit(3).result(30) == 6


def test_a_backlog_of_tasks_that_await_others_does_not_get_a_process_each(sqlite_site):
    site = sqlite_site
    runs = functions.parent.map(range(12))
    site.serve("--slots", 1)
    assert [run.result(40) for run in runs] == list(range(12))
    assert max(accumulate(map(int, site.lines("parents")))) <= 4


def test_groups_hold_no_slot_and_a_queues_limit_does_not_count_steps(site):
    site.client.call("queue.set", {"name": "narrow", "limit": 1})
    site.serve("--slots", 1)
    steps = [{"steps": [{"shell": "echo a >> order"}, {"shell": "echo b >> order"}]}, {"shell": "echo c >> order"}]
    site.client.wait(site.client.submit_many([{"queue": "narrow", "steps": steps}] * 2), timeout=20)
    assert site.lines("order") == list("abcabc")


def test_a_command_with_no_program_is_not_taken_for_a_lost_worker(sqlite_site):
    site = sqlite_site
    site.serve()
    submitted = site.tockd("submit", "--", "", "argument", status=None)  # "$UNSET" argument
    assert submitted.returncode == 2 or ending(site.client.run(int(submitted.stdout)), "reason") == ("cannot_start",)
