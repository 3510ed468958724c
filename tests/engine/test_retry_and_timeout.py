from datetime import datetime

from harness import eventually


def test_retry_means_so_many_further_attempts(client):
    retry = {"times": 3, "delay": 0}
    hopeless = client.submit({"shell": "echo $TOCKD_ATTEMPT; exit 7", "retry": retry}).wait()
    assert (hopeless.state, hopeless.attempt, hopeless.log()) == ("failed", 4, b"1\n2\n3\n4\n")
    assert [attempt["exit_code"] for attempt in hopeless.attempts] == [7] * 4
    lucky = client.submit({"shell": "[ $TOCKD_ATTEMPT = 2 ]", "retry": retry}).wait()
    assert (lucky.state, lucky.attempt, lucky.exit_code, lucky.reason) == ("succeeded", 2, 0, None)


def test_delays_grow_unless_one_is_given(client, clock):
    def delays(retry):
        run, found = client.submit({"shell": "false", "retry": retry}), []
        for attempt in (1, 2, 3):
            eventually(lambda attempt=attempt: (run.attempt, run.state) == (attempt, "waiting"))
            found.append(datetime.fromisoformat(run.due_at).timestamp() - clock.now / 1e6)
            clock.advance(found[-1])
        assert (run.wait().state, run.attempt) == ("failed", 4)
        return found

    first, second, third = delays(3)
    assert 0 < first < second < third
    assert delays({"times": 3, "delay": "30s"}) == [30, 30, 30]


def test_a_run_between_attempts_can_be_cancelled(client):
    run = client.submit({"shell": "false", "retry": {"times": 1, "delay": "1h"}})
    eventually(lambda: run.reason == "retry")
    run.cancel()
    assert (run.state, run.attempt) == ("cancelled", 1)
    client.wait(timeout=30)


def test_a_step_repeats_alone_and_a_group_from_its_start(client):
    retry = {"times": 1, "delay": 0}
    flaky = {"shell": "echo b; [ $TOCKD_ATTEMPT = 2 ]", "retry": retry}
    assert client.submit({"steps": [{"shell": "echo a"}, flaky]}).wait().log() == b"a\nb\nb\n"
    steps = [{"shell": "echo a"}, {"shell": "echo b; [ -e tried ] || { touch tried; exit 1; }"}, {"shell": "echo c"}]
    group = client.submit({"steps": steps, "retry": retry}).wait()
    assert (group.state, group.attempt, group.log()) == ("succeeded", 2, b"a\nb\na\nb\nc\n")
    assert [step["state"] for step in group.steps] == ["succeeded"] * 3


def test_a_timeout_counts_for_each_attempt(client):
    run = client.submit({"shell": "sleep 600", "timeout": 0.1, "retry": {"times": 1, "delay": 0}}).wait()
    assert [(one["state"], one["reason"]) for one in run.attempts] == [("aborted", "timeout")] * 2


def test_a_function_times_out_and_the_next_one_runs(sqlite_client):
    run = sqlite_client.submit({"python": "time:sleep", "args": [600], "timeout": 0.2}).wait()
    assert (run.state, run.reason) == ("aborted", "timeout")
    assert sqlite_client.submit({"python": "operator:add", "args": [1, 2]}).result() == 3


def test_a_groups_timeout_ends_a_step_that_waits(client, clock):
    client.call("queue.set", {"name": "shut", "paused": True})
    run = client.submit({"timeout": "1h", "steps": [{"shell": "true", "queue": "shut"}, {"shell": "true"}]})
    eventually(lambda: run.state == "running")
    clock.advance(3599)
    assert run.state == "running"
    clock.advance(1)
    assert (run.wait().state, run.reason) == ("aborted", "timeout")
    assert run.steps[1]["state"] == "skipped"


def test_a_groups_timeout_ends_a_step_that_runs(site):
    site.serve()
    inner = {"steps": [{"shell": "sleep 600", "retry": 5}]}
    run = site.client.submit({"timeout": 0.3, "steps": [inner, {"shell": "echo late"}]}).wait(30)
    assert (run.state, run.reason, run.log()) == ("aborted", "timeout", b"")
