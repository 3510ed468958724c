"""`on_failure` and `always`, after each way that a step can end."""

from flow.tools import AT_ONCE, asked, broken, ended, find, ran, reached, states, step, steps, stuck, taken
from harness import eventually

HANDLERS = {"on_failure": step("mend"), "always": step("tidy")}


def test_after_success_only_always_runs(sqlite_client):
    assert (ran(sqlite_client, **step("a", **HANDLERS))["state"], taken()) == ("succeeded", "a tidy")


def test_handlers_run_once_after_the_last_retry_from_the_inside_out(client):
    broken("a")
    run = ran(client, steps=[step("a", retry=AT_ONCE, **HANDLERS), step("b")], on_failure=step("outer"))
    assert (run["state"], find(run, "a")["exit_code"], taken()) == ("failed", 1, "a a mend tidy outer")


def test_a_failed_handler_hides_neither_the_cause_nor_always(sqlite_client):
    broken("mend tidy")
    run = ran(sqlite_client, shell="exit 7", **HANDLERS)
    assert (run["state"], run["exit_code"], taken()) == ("failed", 7, "mend tidy")


def test_a_failed_always_fails_a_step_that_had_succeeded(sqlite_client):
    broken("tidy")
    assert (ran(sqlite_client, **step("a", **HANDLERS))["state"], taken()) == ("failed", "a tidy")


def test_a_cancel_runs_always_but_not_on_failure(client):
    broken("a")
    run = client.submit({"steps": [stuck("a", **HANDLERS), step("b", always=step("never"))], "always": step("last")})
    reached("a")
    run.cancel()
    assert (ended(run)["state"], taken()) == ("cancelled", "a tidy last")


def test_a_second_cancel_ends_always(sqlite_client):
    broken("a tidy")
    run = sqlite_client.submit(stuck("a", always=[stuck("tidy"), step("more")]))
    reached("a")
    run.cancel()
    reached("tidy")
    run.cancel()
    assert (ended(run)["state"], taken()) == ("cancelled", "a tidy")


def test_a_steps_own_timeout_is_a_failure_to_its_handlers(sqlite_client):
    run = ran(sqlite_client, shell="sleep 600", timeout="0.1s", **HANDLERS)
    assert (run["state"], run["reason"], taken()) == ("aborted", "timeout", "mend tidy")


def test_a_groups_timeout_leaves_inner_steps_only_their_always(client, clock):
    inner = {"name": "ask", "approve": True, **HANDLERS}
    run = client.submit({"steps": [inner, *steps("b")], "timeout": "1h", "on_failure": step("outer")})
    eventually(lambda: "approval" in (find(run.info(), "ask")["waiting_for"] or ""))
    clock.advance(3601)
    view = ended(run)
    assert (view["state"], view["reason"], taken()) == ("aborted", "timeout", "tidy outer")
    assert states(view) == {"ask": "aborted", "b": "skipped", "outer": "succeeded"}


def test_a_groups_timeout_ends_a_process_and_a_loop(sqlite_site):
    sqlite_site.serve()
    run = ran(sqlite_site.client, steps=[{"shell": "sleep 600", "foreach": [1, 2]}], timeout="0.5s", **HANDLERS)
    assert (run["state"], run["reason"], taken()) == ("aborted", "timeout", "mend tidy")


def test_to_cancel_one_step_fails_its_group_without_a_retry(sqlite_client):
    run = sqlite_client.submit({"steps": [{"approve": True}, step("b")], "retry": AT_ONCE, **HANDLERS})
    sqlite_client.run(asked(run)[0]["id"]).cancel()
    assert (ended(run)["state"], taken()) == ("failed", "mend tidy")
