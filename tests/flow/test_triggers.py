"""Steps that start other jobs."""

import pytest
from flow.tools import AT_ONCE, asked, broken, ended, everything, find, ran, reached, resumed, step, steps, stuck, taken

import tockd

CHILD = {"name": "child", "steps": steps("x y")}
PARENT = {"name": "parent", "steps": [step("a"), {"name": "call", "trigger": "child"}, step("b")]}


def run_of(client, job):
    (run,) = client.runs(job=job)
    return client.run(run["id"])


def test_it_waits_and_hands_on_its_date_and_parameters(client):
    client.apply({"name": "child", "params": {"n": {"type": "int"}}, "shell": "echo $PARAM_N $TOCKD_DATE >> trail"})
    call = {"name": "call", "trigger": {"job": "child", "params": {"n": "{{ 6 * 7 + run.attempt }}"}}}
    run = ended(client.submit({"steps": [call, step("b")]}, date="2020-02-03"))
    assert (taken(), find(run, "call")["result"]) == ("43 2020-02-03 b", {"run": run_of(client, "child").id})


def test_without_waiting_the_other_run_is_on_its_own(sqlite_client):
    sqlite_client.apply({"name": "child", "approve": True})
    assert ran(sqlite_client, trigger={"job": "child", "wait": False})["state"] == "succeeded"
    assert asked(run_of(sqlite_client, "child"))


@pytest.mark.parametrize(
    ("trigger", "cause"),
    [("nobody", 'no stored job "nobody"'), ({"job": "child", "params": {"n": "1"}}, "no such param")],
)
def test_a_trigger_that_cannot_start_says_why(sqlite_client, trigger, cause):
    sqlite_client.apply(CHILD)
    run = ran(sqlite_client, trigger=trigger)
    assert (run["state"], cause in run["error"]) == ("failed", True)


@pytest.mark.parametrize("state", ["cancelled", "aborted"])
def test_a_cancel_or_timeout_cancels_the_other_run(client, clock, state):
    broken("x")
    client.apply({"name": "child", "steps": [stuck("x")], "always": step("tidy")})
    run = client.submit({"steps": [{"trigger": "child", "timeout": "1h"}], "always": step("last")})
    reached("x")
    run.cancel() if state == "cancelled" else clock.advance(3601)
    assert (ended(run)["steps"][0]["state"], run_of(client, "child").state) == (state, "cancelled")
    assert taken() == "x tidy last"


def test_a_resume_goes_on_inside_the_same_triggered_run(client):
    broken("y")
    client.apply(CHILD, PARENT)
    run = ended(client.trigger("parent"))
    assert (find(run, "call")["reason"], taken()) == ("run_failed", "a x y")
    broken("")
    assert (resumed(client, run)["state"], taken()) == ("succeeded", "y b")
    assert run_of(client, "child").state == "succeeded"


def test_a_triggered_run_that_was_mended_by_itself_is_not_repeated(sqlite_client):
    broken("y")
    sqlite_client.apply(CHILD, PARENT)
    run = ended(sqlite_client.trigger("parent"))
    broken("")
    resumed(sqlite_client, run_of(sqlite_client, "child"))
    assert (resumed(sqlite_client, run)["state"], taken()) == ("succeeded", "a x y y b")


@pytest.mark.parametrize(
    "wrap", [lambda call: call, lambda call: {"steps": [call]}, lambda call: call | {"foreach": [1]}]
)
def test_with_latest_a_changed_trigger_starts_the_job_that_it_now_names(sqlite_client, wrap):
    broken("y")
    sqlite_client.apply(CHILD, step("other"), {"name": "parent", **wrap({"trigger": "child"})})
    run = ended(sqlite_client.trigger("parent"))
    sqlite_client.apply({"name": "parent", **wrap({"trigger": "other"})})
    assert (resumed(sqlite_client, run, use="latest")["state"], taken()) == ("succeeded", "x y other")


def test_with_no_scheduler_run_and_resume_drive_the_triggered_run_too(site):
    broken("y")
    site.client.apply(CHILD)
    bystander = site.client.submit(step("bystander"))
    file = site.write("parent.yaml", "steps: [{trigger: child}]")
    run = site.json("run", file, status=1)
    follow = ["-f"] if site.url else []  # in a cluster a resume is otherwise left to the other nodes
    site.tockd("resume", run_of(site.client, "child").id, *follow, status=1)
    broken("")
    site.tockd("resume", run["id"], *follow, timeout=20)
    assert (taken(), bystander.state) == ("x y y y", "waiting")


def test_a_run_lends_its_place_in_a_queue_to_the_runs_that_it_waits_for(client):
    broken("y")
    client.call("queue.set", {"name": "narrow", "limit": 1})
    middle = {"name": "middle", "trigger": "child"}
    client.apply(CHILD | {"queue": "narrow", "retry": AT_ONCE}, middle)
    run = ran(client, trigger="middle", queue="narrow")
    assert (run_of(client, "child").queue, taken()) == ("narrow", "x y x y")
    broken("")
    assert (resumed(client, run)["state"], taken()) == ("succeeded", "y")


def test_a_cycle_is_refused_when_its_last_job_is_stored(sqlite_client):
    sqlite_client.apply({"name": "a", "trigger": "b"}, step("b"))
    with pytest.raises(tockd.Invalid, match="cycle"):
        sqlite_client.apply({"name": "b", "trigger": "a"})


@pytest.mark.parametrize("overlap", ["wait", "replace"])
def test_a_cycle_through_an_older_definition_fails_its_step(sqlite_client, overlap):
    sqlite_client.apply({"name": "a", "steps": [{"approve": True}, {"trigger": "b"}]}, step("b"))
    asked(run := sqlite_client.trigger("a"))
    sqlite_client.apply(step("a", overlap=overlap), {"name": "b", "trigger": "a"})
    run.release()
    assert ended(run)["state"] == "failed"
    assert "cycle" in run_of(sqlite_client, "b").error


def test_nesting_through_triggers_has_a_limit_and_never_stalls_the_scheduler(sqlite_client):
    def nested(inner):
        for _ in range(24):
            inner = {"steps": [inner]}
        return inner

    jobs = [{"name": f"job{n}", **nested({"trigger": f"job{n + 1}"})} for n in range(9)]
    sqlite_client.apply(*jobs, step("job9"))
    assert ended(sqlite_client.trigger("job0"))["state"] == "failed"
    assert "limit of 128 levels" in everything(run_of(sqlite_client, "job4").info())[-1]["error"]
    assert (ended(sqlite_client.trigger("job4"))["state"], taken()) == ("succeeded", "job9")
