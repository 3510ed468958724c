from tockd.worker import processes


def record(client):
    return [(run["scheduled_at"][11:16], run["state"], run["reason"]) for run in client.runs()[::-1]]


def test_a_boot_starts_its_jobs_once(site, clock, monkeypatch):
    def serve_in(boot):
        monkeypatch.setattr(processes, "system_start", lambda: (boot, 30.0))
        with site.serving_on(clock):
            clock.advance(60)
            site.client.wait()
        return site.lines("fired")

    site.client.apply({"name": "j", "schedule": ["@REBOOT", "@yearly"], "shell": "echo up >> fired"})
    site.client.apply({"name": "other", "shell": "echo @reboot >> fired"})
    assert serve_in("the boot in which it was stored") == []
    assert serve_in("second") == ["up"]
    assert serve_in("second") == ["up"]
    assert serve_in("third") == ["up", "up"]


def test_a_run_that_waits_past_its_allowance_is_skipped(sqlite_site, sqlite_client, clock):
    schedule = {"every": "10m", "missed": "skip", "allowance": "2m"}
    sqlite_site.tockd("var", "set", "go", "0")
    sqlite_client.apply({"name": "j", "timezone": "UTC", "schedule": schedule, "wait_for": "go = 1", "shell": "true"})
    for time in ("09:10:00", "09:21:30", "09:23:00"):
        clock.set(f"2026-06-01T{time}Z")
    assert record(sqlite_client) == [("09:10", "skipped", "missed"), ("09:20", "waiting", None)]
    sqlite_site.tockd("var", "set", "go", "1")
    sqlite_client.wait()
    clock.set("2026-06-01T09:31:30Z")
    sqlite_client.wait()
    assert record(sqlite_client)[1:] == [("09:20", "skipped", "missed"), ("09:30", "succeeded", None)]


def test_a_series_shifts_to_the_start_of_a_run_that_waited(sqlite_site, sqlite_client, clock):
    schedule = {"every": "10m", "missed": "shift", "avoid": "Sun", "on_holiday": "postpone"}
    sqlite_site.tockd("var", "set", "go", "0")
    sqlite_client.apply({"name": "j", "timezone": "UTC", "schedule": schedule, "wait_for": "go = 1", "shell": "true"})
    for time in ("09:10", "09:14", "go", "09:20", "09:24", "09:34"):
        sqlite_site.tockd("var", "set", "go", "1") if time == "go" else clock.set(f"2026-06-01T{time}:00Z")
        if time > "09:14":
            sqlite_client.wait()
    assert record(sqlite_client) == [(time, "succeeded", None) for time in ("09:10", "09:24", "09:34")]
