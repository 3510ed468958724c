"""`resume` under the definition that the run had."""

import pytest
from flow.tools import AT_ONCE, asked, broken, ended, find, ran, resumed, states, step, steps, taken
from harness import eventually

import tockd


def test_a_failure_in_row_500_of_1000_repeats_nothing_that_succeeded(client):
    broken("b500")
    run = ran(client, steps=[step("first"), {"foreach": list(range(1, 1001)), "parallel": 8, "steps": steps("a b")}])
    assert run["state"] == "failed"
    assert sorted(taken().split()) == sorted(["first", *(f"{name}{n}" for name in "ab" for n in range(1, 1001))])
    broken("")
    run = resumed(client, run)
    assert (run["state"], taken(), run["steps"][1]["rows"]) == ("succeeded", "b500", {"total": 1000, "succeeded": 1000})


def test_it_goes_on_as_often_as_needed_under_the_same_id_and_date(client):
    broken("b")
    run = ended(client.submit({"steps": [{"steps": steps("a b c")}, step("d")]}, date="2020-02-03"))
    assert taken() == "a b"
    broken("c")
    assert (resumed(client, run)["state"], taken()) == ("failed", "b c")
    broken("")
    run = resumed(client, run)
    assert (run["state"], run["date"], taken(), client.count()) == ("succeeded", "2020-02-03", "c d", 1)
    assert [attempt["state"] for attempt in find(run, "b")["attempts"]] == ["failed", "succeeded"]


def test_closed_gates_open_gates_allowed_failures_and_outputs_stand(sqlite_client):
    broken("soft c")
    job = [
        step("a", when={"shell": "echo no >> trail; false"}),
        step("soft", allow_failure=True),
        step("c", when={"shell": "echo yes >> trail"}),
        step("d", when="steps.soft.output == 'said soft'"),
    ]
    run = ran(sqlite_client, steps=job)
    assert taken() == "no soft yes c"
    broken("")
    assert (resumed(sqlite_client, run)["state"], taken()) == ("succeeded", "c d")


def test_from_repeats_a_step_and_only_what_needs_it(client):
    graph = [step("a"), step("b", needs="a"), step("c", needs="b"), step("x", needs="a")]
    run = ran(client, steps=[{"steps": graph}, step("last")])
    taken()
    broken("b")
    run = resumed(client, run, from_step="b")
    assert (taken(), find(run, "c")["state"], states(run)["last"]) == ("b", "skipped", "skipped")
    broken("")
    assert (resumed(client, run)["state"], taken()) == ("succeeded", "b c last")


def test_rows_are_read_again_only_from_the_loop_itself(site, client):
    broken("b1")
    site.write("rows.csv", "value\n1\n2\n")
    run = ran(client, steps=[{"name": "each", "foreach": {"file": "rows.csv"}, "steps": steps("a b")}])
    site.write("rows.csv", "value\n9\n")
    taken()
    broken("")
    for request, words in [({}, "b1"), ({"from_step": "each/b"}, "b1 b2"), ({"from_step": "each"}, "a9 b9")]:
        assert (resumed(client, run, **request)["state"], taken()) == ("succeeded", words)


def test_in_nested_and_wide_loops_only_the_failed_rows_are_repeated(client):
    failing = [f"a{n}" for n in range(0, 50, 2)]
    broken(" ".join(failing))
    inner = step("a", foreach={"from": "chunk"}, parallel=20)
    run = ran(client, foreach={"rows": list(range(50)), "chunk": 40}, steps=[inner])
    taken()
    broken("")
    assert (resumed(client, run)["state"], sorted(taken().split())) == ("succeeded", sorted(failing))


def test_handlers_fire_again_only_around_what_is_repeated(sqlite_client):
    broken("b")
    job = [step("a", always=step("after_a")), step("b", on_failure=step("mend"), always=step("after_b"))]
    run = ran(sqlite_client, steps=job, always=step("last"))
    assert taken() == "a after_a b mend after_b last"
    assert (resumed(sqlite_client, run)["state"], taken()) == ("failed", "b mend after_b last")
    broken("")
    assert (resumed(sqlite_client, run)["state"], taken()) == ("succeeded", "b after_b last")


def test_when_only_always_failed_it_goes_on_from_its_failed_step(client):
    broken("y")
    run = ran(client, **step("a", always=steps("x y z")))
    assert (resumed(client, run)["state"], taken()) == ("failed", "a x y y")
    client.call("run.mark", {"id": run["id"], "step": "y", "state": "succeeded"})
    assert (resumed(client, run)["state"], taken()) == ("succeeded", "z")


def test_retries_and_time_limits_start_afresh(client, clock):
    broken("b")
    run = ran(client, steps=[step("a"), step("b", retry=AT_ONCE)], timeout="1h")
    assert taken() == "a b b"
    clock.advance(7200)
    assert (find(resumed(client, run), "b")["attempt"], taken()) == (4, "b b")


def test_a_resumed_group_goes_on_and_its_own_retry_still_starts_it_over(client):
    broken("b")
    run = ran(client, steps=steps("a b"), retry=AT_ONCE)
    assert taken() == "a b a b"
    assert (resumed(client, run)["state"], taken()) == ("failed", "b a b")


def test_a_run_cancelled_before_it_began_starts_from_the_top(sqlite_client):
    run = sqlite_client.submit({"steps": steps("a b")}, hold=True)
    run.cancel()
    assert (resumed(sqlite_client, run)["state"], taken()) == ("succeeded", "a b")


def test_resumed_runs_take_turns_with_the_other_runs_of_their_job(client, clock):
    client.apply({"name": "single", "overlap": "wait", "steps": [{"approve": True}]})
    old = []
    for _ in range(2):
        asked(run := client.trigger("single"))
        run.cancel()
        old.append(run)
    asked(running := client.trigger("single"))
    fresh = client.trigger("single")
    for run in old:
        clock.advance(1)
        client.call("run.resume", {"id": run.id})
    eventually(lambda: all("same job" in run.waiting_for for run in (fresh, *old)))
    for run in (running, fresh, *old):
        asked(run)
        run.release()
        assert ended(run)["state"] == "succeeded"


def test_what_cannot_be_resumed_is_refused(sqlite_client):
    done = ran(sqlite_client, steps=[{"name": "g", "steps": steps("load")}, {"name": "h", "steps": steps("load")}])
    refusals = [
        ({"id": sqlite_client.submit(step("a"), hold=True).id}, tockd.Conflict, "still held"),
        ({"id": done["id"]}, tockd.Conflict, "--from"),
        ({"id": done["steps"][0]["id"]}, tockd.Conflict, "is a step"),
        ({"id": done["id"], "from_step": "laod"}, tockd.NotFound, 'did you mean "load"'),
        ({"id": done["id"], "from_step": "load"}, tockd.Invalid, "g/load, h/load"),
    ]
    for request, error, words in refusals:
        with pytest.raises(error, match=words):
            sqlite_client.call("run.resume", request)
