import contextlib
import random

import pytest
from conditions.kit import ended, put, running, submit, values

import tockd

SEMAPHORE = {"wait_for": "free > 0", "set": {"while_running": "free -= 1"}}


def pause(site, queue, paused=True):
    site.client.call("queue.set", {"name": queue, "paused": paused})


def history(site, name):
    return site.client.call("variable.log", {"name": name, "limit": 10_000})


def test_all_conditions_must_hold_at_once(live):
    run = submit(live, wait_for=["a = Yes", "b >= 10"])
    for change in ({"a": "Yes"}, {"b": 9}, {"a": "No"}, {"b": 10}):
        put(live, **change)
        assert run.state == "waiting"
    put(live, a="Yes")
    assert ended(run) == "succeeded"


def test_a_condition_follows_the_variables_in_its_value(live):
    put(live, done=2, wanted=5)
    runs = [submit(live, wait_for="done >= {{ vars.wanted }}") for _ in range(4)]
    put(live, wanted=3)
    assert {run.state for run in runs} == {"waiting"}
    put(live, wanted=2)
    assert {ended(run) for run in runs} == {"succeeded"}


def test_a_long_value_from_a_template_fails_only_its_run(live):
    put(live, long=random.Random(1).randbytes(4000).hex())
    run = submit(live, wait_for="a = {{ vars.long }}")
    assert (ended(run), "at most 200" in run.error) == ("failed", True)


def test_wait_timeout(live):
    run = submit(live, wait_for="feed = Yes", wait_timeout="1h", set={"aborted": "gave_up = 1"})
    live.clock.advance(0)
    live.clock.advance(3599)
    assert run.state == "waiting"
    live.clock.advance(1)
    assert (run.state, run.reason, values(live)) == ("aborted", "wait_timeout", {"gave_up": 1})


def test_no_one_gives_up_on_what_has_come(live):
    runs = [submit(live, wait_for="feed = Yes", wait_timeout="1h", queue="q") for _ in range(3)]
    pause(live, "q")
    put(live, feed="Yes")
    live.clock.advance(7200)
    pause(live, "q", False)
    assert [ended(run) for run in runs] == ["succeeded"] * 3


def test_a_semaphore_is_never_exceeded_and_goes_by_priority_across_queues(live):
    put(live, free=0)
    places = [(1, "b"), (9, "a"), (7, "a"), (8, "a"), (6, "a"), (5, "b"), (4, "a")]
    runs = {submit(live, priority=rank, queue=queue, **SEMAPHORE).id: rank for rank, queue in places}
    put(live, free=2)
    live.client.wait(runs, 30)
    changes = history(live, "free")
    assert [runs[run] for run in dict.fromkeys(one["run"] for one in changes if one["run"])] == [9, 8, 7, 6, 5, 4, 1]
    assert (min(one["value"] for one in changes), changes[-1]["value"]) == (0, 2)


@pytest.mark.parametrize("fate", ["run.cancel", "run.hold", "run.remove", "run.edit", "skipped"])
def test_a_woken_waiter_that_drops_out_hands_on(lite, fate):
    first = submit(lite, wait_for="go = 1", queue="q", priority=1, **{"when": "1 == 2"} if fate == "skipped" else {})
    second = submit(lite, wait_for="go = 1", queue="q")
    elsewhere = submit(lite, wait_for="go = 1")
    pause(lite, "q")
    put(lite, go=1)
    assert ended(elsewhere) == "succeeded"
    if fate != "skipped":
        lite.client.call(fate, {"id": first.id, "at": "+1h"} if fate == "run.edit" else {"ids": [first.id]})
    pause(lite, "q", False)
    assert ended(second) == "succeeded"


def test_a_forced_run_keeps_to_locks_and_is_woken_past_its_paused_queue(lite):
    running(lite, lock="db")
    ahead, forced = (submit(lite, lock="db", queue="q", priority=rank) for rank in (1, 0))
    pause(lite, "q")
    lite.client.call("run.release", {"ids": [forced.id], "force": True})
    assert forced.state == "waiting"
    lite.write("go", "")
    assert (ended(forced), ahead.state) == ("succeeded", "waiting")


def test_random_meddling_loses_no_waiter_and_no_count(live):
    chance, runs, locks = random.Random(7), [], {}
    put(live, free=2, gate=0)
    for _ in range(60):
        lock = chance.choice(["x", "y"])
        keys = {"queue": chance.choice("ab"), "priority": chance.randrange(3), "lock": lock, **SEMAPHORE}
        keys["wait_for"] = chance.sample(["free > 0", "gate = 1"], 2)
        runs.append(submit(live, **keys))
        locks[runs[-1].id] = lock
        put(live, gate=chance.randrange(2))
        pause(live, chance.choice("ab"), chance.random() < 0.5)
        with contextlib.suppress(tockd.Conflict):
            one, verb = chance.choice(runs[-8:]).id, chance.choice(["cancel", "hold", "release", "edit"])
            live.client.call(f"run.{verb}", {"id": one, "priority": 2} if verb == "edit" else {"ids": [one]})
    put(live, gate=1)
    for queue in "ab":
        pause(live, queue, False)
    for held in live.client.runs(state="held"):
        live.client.run(held["id"]).release()
    assert {ended(run) for run in runs} == {"succeeded", "cancelled"}
    counts = [one["value"] for one in history(live, "free")]
    assert (min(counts) >= 0, counts[-1]) == (True, 2)
    holders = {"x": [], "y": []}
    for one in history(live, "free")[1:]:
        holders[locks[one["run"]]].append(one["run"])
    assert all(order[::2] == order[1::2] for order in holders.values())


def test_a_run_is_woken_by_a_job_that_its_own_has_stopped_following(lite):
    lite.client.apply({"name": "lead", "shell": "true"}, {"name": "job", "after": ["lead"], "shell": "true"})
    run = lite.client.trigger("job")
    lite.client.apply({"name": "job", "shell": "true"})
    assert run.state == "waiting"
    lite.client.trigger("lead")
    assert ended(run) == "succeeded"


def test_a_wait_that_times_out_names_what_it_waited_for(sqlite_site):
    sqlite_site.serve()
    run = sqlite_site.client.submit({"shell": "true", "wait_for": "feed = Yes", "wait_timeout": "0.1s"}).wait(30)
    assert (run.reason, run.error) == ("wait_timeout", "it gave up waiting for feed = Yes")


def test_like_runs_whose_conditions_differ_wait_each_for_its_own(sqlite_site):
    sqlite_site.serve()
    first, second = sqlite_site.client.submit_many([{"shell": "true", "wait_for": "turn = {{ run.id }}"}] * 2)
    sqlite_site.client.wait(timeout=30)
    sqlite_site.tockd("var", "set", "turn", second.id)
    assert (second.wait(30).state, first.state) == ("succeeded", "waiting")
