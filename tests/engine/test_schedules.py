import pytest
from harness import Clock, eventually

SAY_INSTANT = 'echo "$TOCKD_SCHEDULED_AT" >> fired'


def record(client):
    """The time of day, state and reason of each run, oldest first."""
    return [(run["scheduled_at"][11:16], run["state"], run["reason"]) for run in client.runs(limit=5000)[::-1]]


@pytest.mark.parametrize(
    ("cron", "zone", "start", "instants"),
    [
        ("45 21 * * *", "Europe/Madrid", "10-30T12:00", ["10-30T19:45", "10-31T20:45", "11-01T20:45"]),
        ("20 * * * *", "Europe/Athens", "10-30T23:30", ["10-31T00:20", "10-31T01:20", "10-31T02:20"]),
        ("15 2 * * *", "America/Chicago", "03-13T00:00", ["03-13T08:15", "03-14T08:00", "03-15T07:15"]),
        ("15 1 * * *", "America/Chicago", "11-06T00:00", ["11-06T06:15", "11-07T06:15", "11-08T07:15"]),
        ("0 0 * * *", "America/Santiago", "09-04T00:00", ["09-04T04:00", "09-05T04:00", "09-06T03:00"]),
    ],
)
def test_each_instant_fires_once_across_a_clock_change(sqlite_site, cron, zone, start, instants):
    clock, client = Clock(f"2027-{start}:00Z"), sqlite_site.client
    instants = [f"2027-{instant}:00Z" for instant in instants]
    with sqlite_site.serving_on(clock):
        client.apply({"name": "j", "schedule": cron, "timezone": zone, "shell": SAY_INSTANT})
        for fired, instant in enumerate(instants):
            clock.set(instant.replace("Z", "+00:00:01"))  # one second early
            assert client.count() == fired
            clock.advance(1)
            client.wait()
    assert sqlite_site.lines("fired") == instants


def test_the_sites_zone_is_the_default_and_gives_the_date(sqlite_site, clock):
    sqlite_site.write("home/config.yaml", "timezone: Asia/Tokyo")
    with sqlite_site.serving_on(clock):
        sqlite_site.client.apply({"name": "j", "schedule": ["0 1 * * *", "0 1 2 * *"], "shell": "true"})
        clock.set("2026-06-01T16:00:00Z")
        assert [(run["scheduled_at"], run["date"]) for run in sqlite_site.client.runs()] == [
            ("2026-06-01T16:00:00Z", "2026-06-02")
        ]


@pytest.mark.parametrize(("missed", "count"), [("all", 6), ("latest", 1), (None, 1), ("skip", 0)])
def test_an_outage_follows_the_missed_policy(site, clock, missed, count):
    schedule = {"cron": "*/10 * * * *", "missed": missed} if missed else "*/10 * * * *"
    clock.set("2026-06-01T09:05:00Z")
    with site.serving_on(clock):
        site.client.apply({"name": "j", "schedule": schedule, "timezone": "UTC", "shell": SAY_INSTANT})
    clock.set("2026-06-01T10:07:00Z")
    with site.serving_on(clock):
        site.client.wait()
        times = ["09:10", "09:20", "09:30", "09:40", "09:50", "10:00"]
        dropped, ran = times[: 6 - count], times[6 - count :]
        expected = [(time, "skipped", "missed") for time in dropped] + [(time, "succeeded", None) for time in ran]
        assert record(site.client) == expected
    assert site.lines("fired") == [f"2026-06-01T{time}:00Z" for time in ran]


def test_a_very_long_outage_runs_the_latest_instant_and_records_the_rest(site, client, clock):
    client.apply({"name": "j", "schedule": "* * * * * *", "timezone": "UTC", "shell": SAY_INSTANT})
    clock.set("2031-06-01T09:00:00Z")
    eventually(lambda: site.lines("fired"))
    assert site.lines("fired") == ["2031-06-01T09:00:00Z"]
    assert 0 < client.count(state="skipped") < 5000


def test_an_edited_schedule_fires_under_the_new_rule_alone(client, clock):
    job = {"name": "j", "timezone": "UTC", "shell": "true"}
    clock.set("2026-06-01T12:00:30Z")
    client.apply(job | {"schedule": "*/2 * * * *"})
    clock.set("2026-06-01T12:01:59Z")
    client.apply(job | {"schedule": "*/5 * * * *"})
    for minute in (2, 4, 5, 6):
        clock.set(f"2026-06-01T12:0{minute}:00Z")
        client.wait()
    assert record(client) == [("12:05", "succeeded", None)]


def test_a_clock_set_back_repeats_nothing_even_after_pruning_and_an_edit(site, client, clock):
    job = {"name": "j", "schedule": "*/10 * * * *", "timezone": "UTC", "keep": "1s", "shell": SAY_INSTANT}
    client.apply(job)
    clock.set("2026-06-01T09:10:00Z")
    client.wait()
    clock.advance(2)
    assert client.count() == 0
    clock.set("2026-06-01T08:55:00Z")
    client.apply(job | {"schedule": "0,10,20 * * * *"})
    for minute in ("00", "10", "20"):
        clock.set(f"2026-06-01T09:{minute}:00Z")
        client.wait()
    assert site.lines("fired") == ["2026-06-01T09:10:00Z", "2026-06-01T09:20:00Z"]


def test_a_paused_job_stays_paused_when_applied_and_makes_nothing_up(site, client, clock):
    job = {"name": "j", "schedule": {"cron": "*/10 * * * *", "missed": "all"}, "timezone": "UTC", "shell": "true"}
    client.apply(job)
    client.call("job.pause", {"name": "j", "paused": True})
    client.apply(job | {"shell": SAY_INSTANT})
    clock.set("2026-06-01T09:35:00Z")
    client.call("job.pause", {"name": "j", "paused": False})
    clock.set("2026-06-01T09:40:00Z")
    client.wait()
    client.call("job.remove", {"name": "j"})
    clock.set("2026-06-01T09:50:00Z")
    client.wait()
    assert site.lines("fired") == ["2026-06-01T09:40:00Z"]


@pytest.mark.parametrize(
    ("cron", "overlap", "meanwhile", "finally_"),
    [
        ("0 * * * *", None, ["running", "skipped"], ["succeeded", "skipped"]),
        ("0 10 * * *", None, ["running", "waiting"], ["succeeded", "succeeded"]),
        ("0 * * * *", "wait", ["running", "waiting"], ["succeeded", "succeeded"]),
        ("0 * * * *", "allow", ["running", "running"], ["succeeded", "succeeded"]),
        ("0 * * * *", "replace", ["cancelled", "running"], ["cancelled", "succeeded"]),
    ],
)
def test_overlap(client, clock, gate, cron, overlap, meanwhile, finally_):
    def states():
        return [state for _, state, _ in record(client)]

    client.apply({"name": "j", "schedule": cron, "timezone": "UTC", "overlap": overlap, "shell": gate.shell})
    clock.advance(3600)
    eventually(lambda: states() == ["running"])
    clock.advance(3600 if cron == "0 * * * *" else 86_400)
    eventually(lambda: states() == meanwhile)
    gate.open()
    client.wait()
    assert states() == finally_


def test_triggers_may_overlap_unless_the_job_says_otherwise(client, gate):
    client.apply({"name": "free", "shell": gate.shell}, {"name": "single", "overlap": "skip", "shell": gate.shell})
    runs = [client.trigger(name) for name in ("free", "free", "single", "single")]
    eventually(lambda: [run.state for run in runs] == ["running", "running", "running", "skipped"])
    assert runs[3].reason == "overlap"


def test_a_run_keeps_the_definition_it_was_made_with(client):
    client.apply({"name": "j", "shell": "echo old"})
    run = client.trigger("j", hold=True)
    client.apply({"name": "j", "shell": "echo new"})
    client.call("job.remove", {"name": "j"})
    run.release()
    assert run.wait().log() == b"old\n"
