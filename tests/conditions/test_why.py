import shlex

import pytest
from conditions.kit import ended, put, running, submit, until, waits
from harness import eventually


def obey(site, wait):
    site.tockd(*shlex.split(wait["fix"])[1:])


def behind_others(site, **switches):
    site.client.call("queue.set", {"name": "q", **switches})
    running(site, queue="q")
    submit(site, until("go"), queue="q")
    return submit(site, queue="q")


def in_paused_queue(site):
    site.client.call("queue.set", {"name": "night shift", "paused": True})
    return submit(site, queue="night shift")


def overlapping(site):
    script = f"if mkdir first; then {until('go')}; fi"
    site.client.apply({"name": "job", "overlap": "wait", "shell": script, "dir": str(site.folder)})
    site.client.trigger("job")
    eventually((site.folder / "first").exists)
    return site.client.trigger("job")


def following(site):
    site.client.apply({"name": "lead", "shell": "true"}, {"name": "job", "after": ["lead"], "shell": "true"})
    return site.client.trigger("job")


def overweight(site):
    site.write("home/config.yaml", "load: 1")
    site.clock.advance(0)
    return submit(site, load=2)


WAITS = {
    "held": lambda site: submit(site, hold=True),
    "time": lambda site: submit(site, delay="1h"),
    "variable": lambda site: submit(site, steps=[{"shell": "true", "wait_for": "feed = it's here"}]),
    "lock": lambda site: running(site, lock="db") and submit(site, lock="db"),
    "pause": in_paused_queue,
    "limit": lambda site: behind_others(site, limit=1),
    "rate": lambda site: behind_others(site, rate="1/h"),
    "load": overweight,
    "overlap": overlapping,
    "after": following,
    "approval": lambda site: submit(site, steps=[{"approve": "Go on?"}]),
}


@pytest.mark.parametrize("kind", WAITS)
def test_the_command_that_why_prints_frees_the_run(lite, kind):
    run = WAITS[kind](lite)
    lite.clock.advance(0)
    (wait,) = waits(lite, run)
    assert wait["kind"] == kind
    obey(lite, wait)
    assert ended(run) == "succeeded"


def test_the_command_fits_each_kind_of_condition(lite):
    for n, test in enumerate(["< 0", "> 5", "!= 3", "!= done", "= -x", "= ''", "<= '5'"]):
        run = submit(lite, wait_for=f"v{n} {test}")
        obey(lite, waits(lite, run)[0])
        assert ended(run) == "succeeded"


def test_a_cycle_is_named_and_broken(live):
    one, other = (
        submit(live, lock=outer, steps=[{"shell": "true", "wait_for": "go = 1", "lock": inner}])
        for outer, inner in ("ab", "ba")
    )
    put(live, go=1)
    (cycle,) = [wait for wait in waits(live, one) if wait["kind"] == "cycle"]
    assert f" {other.id} " in cycle["text"]
    obey(live, cycle)
    assert (ended(other), ended(one) != "succeeded") == ("succeeded", True)


def test_the_words_for_a_run_a_job_and_a_missing_scheduler(sqlite_site):
    site = sqlite_site
    run = submit(site, name="load", wait_for="feed = Yes")
    assert site.tockd("why", run.id).stdout.splitlines() == [
        f"run {run.id} (load) waits for feed = Yes (there is no such variable)",
        "    tockd var set feed Yes",
        f"run {run.id} (load) waits for a scheduler: none is running",
        "    tockd start",
    ]
    run.cancel()
    assert "waits for nothing: cancelled" in site.tockd("why", run.id).stdout
    site.client.apply({"name": "nightly", "schedule": "0 2 * * *", "shell": "true"})
    site.client.call("job.pause", {"name": "nightly", "paused": True})
    assert "tockd job unpause nightly" in site.tockd("why", "nightly").stdout
    assert 'did you mean "nightly"' in site.tockd("why", "nighty", status=4).stderr
