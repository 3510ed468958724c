"""The operations that only the console uses, on both stores."""

from harness import Clock, eventually

from tockd.timing.instants import to_rfc3339


def test_the_overview_has_what_is_late_what_comes_and_an_approval_behind_newer_runs(site):
    call, clock = site.client.call, Clock("2031-03-04T05:00:00Z")
    site.write("home/config.yaml", "timezone: UTC")
    site.home.chmod(0o700)
    report = {"name": "report", "schedule": "0 6 * * *", "deadline": "07:00", "wait_for": "feed = 1", "shell": "true"}
    with site.serving_on(clock):
        call(
            "job.apply",
            {"jobs": [{"job": report}, {"job": {"name": "noon", "schedule": "0 12 * * *", "shell": "true"}}]},
        )
        asking = site.client.submit({"steps": [{"approve": "Go?"}]})
        site.client.submit_many([{"shell": "true", "hold": True}] * 10)
        loop = site.client.submit({"foreach": [{"n": n} for n in range(3)], "shell": "test $ROW_N != 1"})
        loop.wait()
        clock.advance(2.5 * 3600)
        (late,) = eventually(lambda: call("site.overview")["late"])
        assert (late["job"], late["date"]) == ("report", "2031-03-04")

        seen = call("site.overview")
        assert [run["id"] for run in seen["approvals"]] == [asking.id]
        assert seen["failed"][0]["step"]["rows"] == {"total": 3, "ended": 3, "broken": 1}
        lanes = {lane["name"]: lane for lane in seen["lanes"]}
        assert [to_rfc3339(int(at * 1e6)) for at in lanes["noon"]["coming"]] == ["2031-03-04T12:00:00Z"]
        assert [span[1] for span in lanes["report"]["spans"]] == ["waiting"]
        rows = call("run.outline", {"id": loop.id})["rows"]
        assert (rows["counts"], [row["row"]["n"] for row in rows["page"]]) == ({"failed": 1, "succeeded": 2}, [1, 0, 2])

        call("variable.set", {"name": "feed", "value": 1})
        eventually(lambda: not call("site.overview")["late"])
