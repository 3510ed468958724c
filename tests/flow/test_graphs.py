"""Order, `needs`, `parallel`, `allow_failure` and what steps read of each other."""

from flow.tools import AT_ONCE, asked, broken, ended, find, ran, reached, states, step, steps, stuck, taken, trail


def test_nested_steps_run_in_order_and_a_failure_skips_the_rest(client):
    broken("c")
    run = ran(client, steps=[step("a"), {"name": "g", "steps": steps("b c d")}, step("e")])
    assert (run["state"], run["reason"], taken()) == ("failed", "step_failed", "a b c")
    assert states(run) == {"a": "succeeded", "g": "failed", "e": "skipped"}
    assert find(run, "d")["reason"] == "earlier_step_failed"


def test_a_join_waits_for_every_branch(client):
    broken("left")
    graph = [step("join", needs=["left", "right"]), stuck("left", needs="top"), step("right", needs="top"), step("top")]
    run = client.submit({"steps": graph})
    reached("left", "right")
    assert "join" not in trail()
    broken("")
    assert (ended(run)["state"], trail()[0], trail()[3:]) == ("succeeded", "top", ["join"])


def test_a_failure_in_a_graph_skips_only_what_needs_it(sqlite_client):
    broken("a")
    graph = [step("a"), step("b", needs="a"), step("c", needs="b"), step("x"), step("y", needs="x")]
    run = ran(sqlite_client, steps=graph)
    assert states(run) == {"a": "failed", "b": "skipped", "c": "skipped", "x": "succeeded", "y": "succeeded"}


def test_parallel_bounds_the_steps_under_way(sqlite_client):
    run = sqlite_client.submit({"parallel": 2, "steps": [{"name": name, "approve": True} for name in "abc"]})
    assert [one["name"] for one in asked(run, 2)] == ["a", "b"]
    sqlite_client.call("run.approve", {"id": run.id, "step": "b"})
    assert [one["name"] for one in asked(run, 2)] == ["a", "c"]


def test_an_allowed_failure_is_on_record_and_stops_nothing(sqlite_client):
    broken("a")
    run = ran(sqlite_client, steps=[step("a", allow_failure=True), step("b", when="steps.a.state == 'failed'")])
    assert (run["state"], states(run)) == ("succeeded", {"a": "failed", "b": "succeeded"})


def test_a_groups_retry_starts_it_over(client):
    broken("b")
    run = ran(client, steps=steps("a b"), retry=AT_ONCE)
    assert (run["state"], run["attempt"], taken()) == ("failed", 2, "a b a b")


def test_later_steps_read_output_result_and_exit_code(client):
    seen = "{{ steps.say.output }}/{{ steps.sum.result }}/{{ steps.bad.exit_code }}"
    job = [
        {"name": "g", "steps": [{"name": "say", "shell": "echo hello", "always": {"shell": "echo other"}}]},
        {"name": "sum", "python": "operator:add", "args": [2, 3]},
        {"name": "bad", "shell": "exit 7", "allow_failure": True},
        {"shell": 'echo "$SEEN" >> trail', "env": {"SEEN": seen}},
    ]
    assert (ran(client, steps=job)["state"], taken()) == ("succeeded", "hello/5/7")
