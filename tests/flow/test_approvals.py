"""`approve`, and `release` with and without `--force`."""

import pytest
from flow.tools import asked, broken, ended, find, reached, resumed, states, step, stuck, taken
from harness import eventually

import tockd

ASK = {"name": "ask", "approve": "Go on?"}


def test_a_run_waits_for_its_approval_and_records_the_answer(client):
    run = client.submit({"steps": [step("a"), ASK, step("b")]})
    assert "Go on?" in asked(run)[0]["waiting_for"]
    assert taken() == "a"
    client.call("run.approve", {"id": run.id, "note": "checked"})
    assert (find(ended(run), "ask")["result"]["note"], taken()) == ("checked", "b")
    with pytest.raises(tockd.Conflict):
        client.call("run.approve", {"id": run.id})


def test_a_rejection_fails_the_step_and_a_resume_asks_again(client):
    run = client.submit({"steps": [step("a"), ASK | {"retry": 3}, step("b")]})
    asked(run)
    client.call("run.approve", {"id": run.id, "approved": False})
    assert states(ended(run)) == {"a": "succeeded", "ask": "failed", "b": "skipped"}
    client.call("run.resume", {"id": run.id})
    asked(run)
    run.release()
    assert (ended(run)["state"], taken()) == ("succeeded", "a b")


def test_an_approval_times_out(client, clock):
    run = client.submit(ASK | {"timeout": "1h"})
    asked(run)
    clock.advance(3601)
    assert (ended(run)["state"], run.reason) == ("aborted", "timeout")


def test_among_several_approvals_one_must_be_named(sqlite_client):
    run = sqlite_client.submit(ASK | {"foreach": [1, 2], "parallel": 2})
    first, second = asked(run, 2)
    with pytest.raises(tockd.Conflict, match=f"{first['id']} .*{second['id']}"):
        run.release()
    for one in (first, second):
        sqlite_client.call("run.approve", {"id": one["id"]})
    assert ended(run)["state"] == "succeeded"


def force(client, run):
    client.call("run.release", {"ids": [run.id], "force": True})


def test_force_overrides_a_hold_a_time_a_full_queue_and_overlap(client):
    broken("first")
    client.call("queue.set", {"name": "narrow", "limit": 1})
    client.apply(stuck("first", queue="narrow"), {"name": "single", "overlap": "wait", "steps": [ASK]})
    client.trigger("first")
    asked(client.trigger("single"))
    reached("first")
    for run in [client.submit(step("a", queue="narrow")), client.submit(step("b"), hold=True, delay="1d")]:
        force(client, run)
        assert ended(run)["state"] == "succeeded"
    force(client, second := client.trigger("single"))
    assert asked(second)


def test_force_starts_a_waiting_retry_but_gives_no_approval(sqlite_client):
    broken("a")
    run = sqlite_client.submit({"steps": [step("a", retry={"times": 1, "delay": "1h"}), ASK]})
    eventually(lambda: find(run.info(), "a")["reason"] == "retry")
    broken("")
    force(sqlite_client, run)
    asked(run)
    force(sqlite_client, run)
    assert (states(run.info()), taken()) == ({"a": "succeeded", "ask": "held"}, "a a")


def test_an_approval_that_was_given_is_not_asked_again(sqlite_client):
    broken("a")
    run = sqlite_client.submit({"steps": [ASK, step("a")]})
    asked(run)
    run.release()
    view = ended(run)
    broken("")
    assert resumed(sqlite_client, view)["state"] == "succeeded"
