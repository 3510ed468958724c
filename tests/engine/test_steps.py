import sys

from harness import eventually


def states(run):
    return [(step["name"], step["state"]) for step in run["steps"]]


def test_steps_run_in_order_through_nested_groups(client):
    inner = {"name": "inner", "steps": [{"shell": "echo 2"}, {"steps": [{"shell": "echo 3"}]}]}
    run = client.submit({"steps": [{"shell": "echo 1"}, inner, {"shell": "echo 4"}]}).wait()
    assert (run.state, run.log()) == ("succeeded", b"1\n2\n3\n4\n")
    assert len(run.steps[1]["steps"]) == 2
    assert [listed["id"] for listed in client.runs()] == [run.id]
    assert client.count(state="succeeded") == 1


def test_a_failed_step_skips_the_later_ones_and_fails_its_parents(client):
    inner = {"name": "b", "steps": [{"name": "b1", "shell": "exit 7"}, {"name": "b2", "shell": "echo no"}]}
    run = client.submit({"steps": [{"name": "a", "shell": "true"}, inner, {"name": "c", "shell": "echo no"}]}).wait()
    assert (run.state, run.log()) == ("failed", b"")
    assert states(run) == [("a", "succeeded"), ("b", "failed"), ("c", "skipped")]
    assert states(run.steps[1]) == [("b1", "failed"), ("b2", "skipped")]


def test_steps_inherit_settings_and_may_override_them(sqlite_site, sqlite_client):
    for folder in ("outer", "other"):
        (sqlite_site.folder / folder).mkdir()
    say = {"shell": 'echo "$A $B ${PWD##*/}"; exit 2'}
    steps = [
        say,
        {"env": {"B": "inner"}, "dir": "other", "steps": [say]},
        {"interpreter": [sys.executable], "steps": [{"shell": "print(6 * 7)"}]},
        say,
    ]
    job = {"env": {"A": "a", "B": "b"}, "dir": "outer", "exit_codes": {"succeeded": "0-2"}, "steps": steps}
    run = sqlite_client.submit(job).wait()
    assert (run.state, run.log()) == ("succeeded", b"a b outer\na inner other\n42\na b outer\n")


def test_groups_hold_no_slot(site, clock):
    job = {"shell": "true"}
    for _ in range(15):
        job = {"steps": [job]}
    with site.serving_on(clock, slots=1):
        assert [run.wait(30).state for run in site.client.submit_many([job] * 3)] == ["succeeded"] * 3


def test_cancelling_a_group_ends_its_step_and_starts_no_more(site, client, gate):
    steps = [{"name": "a", "shell": f"echo up > up; {gate.shell}", "retry": 2}, {"name": "b", "shell": "true"}]
    run = client.submit({"steps": steps, "retry": 2})
    eventually(lambda: site.lines("up"))
    assert states(run) == [("a", "running"), ("b", "waiting")]
    run.cancel()
    assert (run.wait().state, run.attempt) == ("cancelled", 1)
    assert states(run) == [("a", "cancelled"), ("b", "skipped")]
