import pytest
from conditions.kit import ended, put, running, submit, values

import tockd

STAGES = ("start", "succeeded", "failed", "aborted", "cancelled")
COUNTED = {stage: f"{stage} += 1" for stage in STAGES}


def test_each_stage_fires_for_its_own_outcome(live):
    stages = COUNTED | {"while_running": ["busy += 1", "mode = working"]}
    put(live, mode="idle")
    run = running(live, set=stages)
    assert values(live) == {"start": 1, "busy": 1, "mode": "working"}
    run.cancel()
    assert ended(run) == "cancelled"
    for script in ("true", "exit 3", "kill -9 $$"):
        ended(submit(live, script, set=stages))
    assert values(live) == dict.fromkeys(STAGES, 1) | {"start": 4, "busy": 0, "mode": "idle"}


def test_exit_code_signal_and_templates(lite):
    ended(
        submit(
            lite, "exit 7", retry={"times": 1, "delay": 0}, set={"failed": ["rc = $exit_code", "n = {{ run.attempt }}"]}
        )
    )
    ended(submit(lite, "kill -9 $$", set={"aborted": ["sig = $signal", "killed = $exit_code"]}))
    assert values(lite) == {"rc": 7, "n": 2, "sig": 9, "killed": 137}


def test_bad_arithmetic_fails_the_run_and_changes_nothing(lite):
    put(lite, word="text")
    early = submit(lite, "echo ran > ran", lock="db", set={"start": ["a += 1", "word += 1"]})
    late = submit(lite, lock="db", retry=2, set={"succeeded": ["a += 1", "word += 1"], "failed": "told = yes"})
    for run in (early, late):
        assert ended(run) == "failed"
        assert 'cannot calculate with the text "text"' in run.error
    assert (late.reason, late.attempt, late.exit_code) == ("assignment", 1, 0)
    assert values(lite) == {"word": "text", "told": "yes"}
    assert not lite.lines("ran")


def test_a_secret_never_reaches_a_variable_or_a_reason(lite):
    secret = "{{ secrets.token }}"
    for keys in ({"set": {"start": f"a = {secret}"}}, {"wait_for": f"a = {secret}"}, {"lock": secret}):
        with pytest.raises(tockd.Invalid, match="secret"):
            submit(lite, **keys)


def test_what_fires_again(lite):
    run = submit(lite, "test -e fixed", retry={"times": 2, "delay": 0}, set=COUNTED)
    assert (ended(run), run.attempt, values(lite)) == ("failed", 3, {"start": 1, "failed": 1})
    again = lite.client.run(lite.client.call("run.rerun", {"id": run.id})["id"])
    assert (ended(again), values(lite)) == ("failed", {"start": 2, "failed": 2})
    lite.client.call("run.mark", {"id": again.id, "state": "succeeded"})
    assert values(lite) == {"start": 2, "failed": 2}
    lite.write("fixed", "")
    lite.client.call("run.resume", {"id": run.id})
    assert (ended(run), values(lite)) == ("succeeded", {"start": 3, "failed": 2, "succeeded": 1})


def test_resume_leaves_the_assignments_of_steps_that_succeeded(lite):
    steps = [{"shell": "true", "set": {"succeeded": "first += 1"}}, {"shell": "test -e fixed"}]
    run = submit(lite, steps=steps, lock="db", set={"while_running": "busy += 1"})
    assert ended(run) == "failed"
    lite.write("fixed", "")
    lite.client.call("run.resume", {"id": run.id})
    assert (ended(run), values(lite)) == ("succeeded", {"first": 1, "busy": 0})


def test_a_run_that_never_starts_leaves_counts_alone(lite):
    counted = {"start": "busy += 1", "cancelled": "busy -= 1", "while_running": "free -= 1"}
    put(lite, busy=0, free=1)
    submit(lite, wait_for="never = 1", set=counted).cancel()
    gated = [submit(lite, when=when, set=counted) for when in ("1 == 2", {"shell": "false"})]
    assert [ended(run) for run in gated] == ["skipped", "skipped"]
    assert values(lite) == {"busy": 0, "free": 1}


def test_submit_options(lite):
    options = ("--lock", "db", "--wait-for", "feed=Yes", "--set", "failed:rc = $exit_code", "--set", "start: n += 1")
    run = lite.client.run(int(lite.tockd("submit", *options, "--", "exit 4").stdout))
    lite.clock.advance(0)
    assert run.state == "waiting"
    put(lite, feed="Yes")
    assert (ended(run), values(lite)) == ("failed", {"feed": "Yes", "rc": 4, "n": 1})
    assert "STAGE:ASSIGNMENT" in lite.tockd("submit", "--set", "n += 1", "--", "true", status=2).stderr
