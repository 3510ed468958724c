import pytest
from harness import eventually

import tockd


def test_a_delayed_run_starts_at_its_time_and_not_before(client, clock):
    delayed = client.submit({"shell": "true"}, delay="5m")
    timed = client.submit({"shell": "true"}, at="2026-06-01T12:00:00+02:00")
    clock.advance(299)
    client.wait(timeout=30)
    assert (delayed.state, timed.state) == ("waiting", "waiting")
    assert "2026-06-01T09:05:00Z" in delayed.waiting_for
    clock.advance(1)
    assert (delayed.wait().state, timed.state) == ("succeeded", "waiting")
    client.call("run.edit", {"id": timed.id, "at": "now"})
    assert timed.wait().state == "succeeded"


def test_one_run_of_many_can_be_held_released_or_cancelled(client, clock):
    runs = client.submit_many([{"shell": "true", "delay": 60}] * 5)
    runs[1].hold()
    runs[3].cancel()
    clock.advance(60)
    client.wait(timeout=30)
    assert [run.state for run in runs] == ["succeeded", "held", "succeeded", "cancelled", "succeeded"]
    runs[1].release()
    assert runs[1].wait().state == "succeeded"
    with pytest.raises(tockd.Conflict):
        runs[1].hold()


def test_order_is_priority_then_due_time_then_arrival_across_queues(site, clock):
    def job(word, **more):
        return {"shell": f"echo {word} >> order", "delay": 20, **more}

    with site.serving_on(clock, slots=1):
        runs = site.client.submit_many(
            [job("f", priority=-1), job("d"), job("e", queue="q"), job("c", delay=10), job("b", priority=5), job("a")]
        )
        site.client.call("run.edit", {"id": runs[-1].id, "priority": 9})
        clock.advance(20)
        site.client.wait(runs)
    assert site.lines("order") == list("abcdef")


@pytest.mark.parametrize("set_by", ["command", "config"])
def test_a_limit_holds_back_only_its_own_queue(site, clock, gate, set_by):
    if set_by == "config":
        site.write("home/config.yaml", "queues:\n  narrow: {limit: 2}")
    with site.serving_on(clock):
        if set_by == "command":
            site.tockd("queue", "set", "narrow", "--limit", 2)
        runs = site.client.submit_many([{"shell": gate.shell, "queue": "narrow"}] * 4)
        assert site.client.submit({"shell": "true"}).wait().state == "succeeded"
        assert [run.state for run in runs] == ["running", "running", "waiting", "waiting"]
        assert "narrow" in runs[3].waiting_for
        site.client.call("queue.set", {"name": "narrow", "limit": 3})
        eventually(lambda: runs[2].state == "running")
        assert runs[3].state == "waiting"
        gate.open()
        assert {run.wait().state for run in runs} == {"succeeded"}


def test_a_limit_counts_the_run_and_not_its_steps(site, client):
    client.call("queue.set", {"name": "serial", "limit": 1})
    jobs = [{"queue": "serial", "steps": [{"shell": f"echo {job}{n} >> order"} for n in (1, 2)]} for job in "ab"]
    client.wait(client.submit_many(jobs), timeout=30)
    assert site.lines("order") == ["a1", "a2", "b1", "b2"]


def test_a_step_that_names_its_runs_queue_does_not_wait_for_its_own_run(client, clock):
    client.call("queue.set", {"name": "serial", "limit": 1})
    run = client.submit({"queue": "serial", "steps": [{"shell": "true", "queue": "serial"}]})
    clock.advance(0)
    assert run.steps[0]["waiting_for"] is None
    assert run.wait().state == "succeeded"


def test_a_paused_queue_starts_nothing_and_lets_the_running_finish(client, gate):
    running = client.submit({"shell": gate.shell, "queue": "q"})
    eventually(lambda: running.state == "running")
    client.call("queue.set", {"name": "q", "paused": True})
    waiting = client.submit({"shell": "true", "queue": "q"})
    gate.open()
    client.wait(timeout=30)
    assert (running.state, waiting.state) == ("succeeded", "waiting")
    assert "paused" in waiting.waiting_for
    client.call("queue.set", {"name": "q", "paused": False})
    assert waiting.wait().state == "succeeded"


def test_a_repeated_key_returns_the_first_run(site, client):
    def job(key):
        return {"shell": f"echo {key} >> ran", "key": key}

    first = client.submit(job("a")).wait()
    runs = client.submit_many([job("b"), job("a"), job("b"), job("c")])
    assert (runs[1], runs[2]) == (first, runs[0])
    client.wait()
    assert sorted(site.lines("ran")) == ["a", "b", "c"]
