import asyncio
import textwrap
import threading
from datetime import UTC, datetime, timedelta

import pytest

import tockd


def test_runs_submitted_with_no_scheduler_are_stored_and_run_later(site):
    client = site.client
    runs = client.submit_many({"shell": f"echo {number}; exit {number}"} for number in range(3))
    assert (client.count(state="waiting"), client.submit_many([])) == (3, [])
    with pytest.raises(tockd.WaitTimeout):
        runs[0].wait(timeout=0.01)
    with pytest.raises(TimeoutError):
        client.wait(timeout=0)
    site.serve()
    client.wait()
    assert [run.log() for run in runs] == [b"0\n", b"1\n", b"2\n"]
    assert (client.count(), client.count(state="succeeded"), client.count(state="failed")) == (3, 1, 2)
    with pytest.raises(tockd.RunFailed, match="exit code 2"):
        runs[2].result()


def test_one_bad_job_among_many_is_named_and_nothing_is_stored(site):
    with pytest.raises(tockd.Invalid, match=r'\[2\].timeuot: unknown key; did you mean "timeout"'):
        site.client.submit_many([{"shell": "true"}, {"shell": "true"}, {"shell": "true", "timeuot": 5}])
    assert site.client.count() == 0


def test_bad_jobs_are_refused_with_their_cause(sqlite_site):
    endless = {"steps": []}
    endless["steps"].append(endless)
    for job, cause in [
        ("echo", "mapping"),
        ({}, "nothing to do"),
        ({"shell": "a", "exec": ["b"]}, "one thing"),
        ({"shell": "a\0b"}, "NUL"),
        ({"shell": b"true"}, "JSON"),
        ({"steps": []}, "empty"),
        (endless, "nested"),
        ({"shell": "true", "timeout": "soon"}, "timeout"),
        ({"shell": "true", "retry": -1}, "retry"),
        ({"shell": "true", "priority": 10**30}, "priority"),
        ({"shell": "true", "delay": 1e30}, "delay"),
        ({"shell": "true", "delay": float("nan")}, "JSON"),
        ({"shell": "true", "schedule": "* * * * *"}, "apply"),
        ({"python": "no_colon"}, "module:function"),
        ({"python": "a:b", "args": 5}, "args"),
        ({"python": "a:b", "args": 0}, "args"),
        ({"python": "a:b", "args": [{1, 2}]}, r"args\[0\]"),
    ]:
        with pytest.raises(tockd.Invalid, match=cause):
            sqlite_site.client.submit(job)
    assert sqlite_site.client.count() == 0


def test_times_may_be_the_standard_librarys(sqlite_site):
    run = sqlite_site.client.submit({"shell": "true"}, at=datetime(2100, 1, 1, tzinfo=UTC), delay=timedelta(hours=1))
    assert run.due_at == "2100-01-01T01:00:00Z"


def test_a_timeout_may_be_a_timedelta_as_a_delay_may(sqlite_site):
    assert sqlite_site.client.submit({"shell": "true", "timeout": timedelta(minutes=5)}).state == "waiting"


def test_listing_filters_and_pages_newest_first(site):
    client = site.client
    ids = [
        run.id for run in client.submit_many({"shell": "true", "queue": "ab"[n % 2], "hold": n > 3} for n in range(6))
    ]

    def listed(**selection):
        return [ids.index(run["id"]) for run in client.runs(**selection)]

    assert (listed(limit=2), listed(before=ids[2])) == ([5, 4], [1, 0])
    assert (listed(queue="a"), listed(queue="b", state="held"), listed(job="none")) == ([4, 2, 0], [5], [])
    with pytest.raises(tockd.Invalid, match='did you mean "succeeded"'):
        client.count(state="succeded")
    with pytest.raises(tockd.NotFound):
        client.run(999).wait()


def test_threads_that_race_on_a_key_get_one_run(site):
    site.client.count()
    ids, together = [], threading.Barrier(6)

    def submit():
        together.wait()
        ids.append(site.client.submit({"shell": "true"}, key="once").id)

    threads = [threading.Thread(target=submit) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(ids), len(set(ids)), site.client.count()) == (6, 1, 1)


def test_waits_take_durations_and_one_run_and_say_what_holds_them_up(sqlite_site):
    client = sqlite_site.client
    quick, gated = client.submit_many([{"shell": "true"}, {"shell": "true", "wait_for": ["feed = Yes"]}])
    with pytest.raises(tockd.WaitTimeout, match="no scheduler is running"):
        quick.result("10ms")
    with pytest.raises(tockd.Invalid, match=r"timeout: .* is not a duration"):
        quick.wait("soon")
    assert list(client.consume("empty", wait="10ms")) == []
    sqlite_site.serve()
    client.wait(quick, timedelta(seconds=20))
    assert quick.state == "succeeded"
    with pytest.raises(tockd.WaitTimeout, match="it waits for feed = "):
        gated.wait("10ms")

    async def wait_async():
        async with tockd.connect_async() as other:
            await other.wait(other.run(gated.id), "10ms")

    with pytest.raises(tockd.WaitTimeout, match="it waits for feed = "):
        asyncio.run(wait_async())


def test_map_refuses_one_text():
    with pytest.raises(tockd.Invalid, match="each character"):
        tockd.task(textwrap.dedent).map("ada@example.org")
