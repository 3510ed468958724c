from concurrent.futures import ThreadPoolExecutor

import pytest

import tockd


def events_of(client):
    return client.call("event.list", {"after": 0, "limit": 10_000})


def story(events, run):
    return [event["what"] for event in events if any(low <= run.id <= high for low, high in event.get("runs", ()))]


def test_events_tell_who_did_what_and_when(site, clock):
    with site.serving_on(clock):
        run = site.client.submit({"shell": "false"}, hold=True)
        clock.advance(60)
        run.release()
        run.wait()
        events = events_of(site.client)
    assert story(events, run) == ["run.held", "run.waiting", "run.running", "run.failed"]
    assert [(event["by"], event["at"][11:16]) for event in events if "runs" in event] == [
        (run.owner, "09:00"),
        (run.owner, "09:01"),
        ("tockd", "09:01"),
        ("tockd", "09:01"),
    ]


def test_events_have_no_gaps_and_one_order_under_concurrent_and_refused_requests(site, clock):
    client = site.client

    def submit(_):
        with pytest.raises(tockd.Invalid):
            client.submit_many([{"shell": "true"}, {"shell": "true", "at": "never"}])
        return client.submit({"shell": "true"})

    runs = [submit(0)]  # with no scheduler
    with site.serving_on(clock), ThreadPoolExecutor(4) as threads:
        runs += threads.map(submit, range(60))
        client.wait()
        clock.advance(0)
        events = events_of(client)
    numbers = list(dict.fromkeys(event["seq"] for event in events))
    assert numbers == list(range(1, len(numbers) + 1))
    assert {tuple(story(events, run)) for run in runs} == {("run.waiting", "run.running", "run.succeeded")}
    assert client.count() == len(runs)


def test_a_submit_with_no_scheduler_is_in_the_log_before_what_follows_it(site):
    run = site.client.submit({"shell": "true"})
    run.cancel()
    assert story(events_of(site.client), run) == ["run.waiting", "run.cancelled"]
