"""`btcichange`, `btcilist` and `bthols` change the site's own interpreters and holidays."""

from harness import eventually
from xi.site_kit import own_defaults, xi  # noqa: F401

CONFIG = """# not to be rewritten
timezone: UTC
interpreters: {strict: sh -eu}
calendars: {office: {base: [weekdays, holidays]}}
"""


def test_interpreters_and_holidays_serve_yaml_jobs_and_outlast_a_restore(site, monkeypatch):
    config = site.write("home/config.yaml", CONFIG)
    site.serve()
    call = site.client.call
    xi("btcichange", "-A", "-p", "/bin/echo", "-a", "first", "-L", "50", "old")
    xi("btcichange", "-n", "says", "old")
    job = {"shell": "anything", "interpreter": "says"}

    def output():
        site.client.submit(job).wait()
        return site.tockd("logs", call("run.list", {})[0]["id"]).stdout.split()[0]

    assert output() == "first"
    xi("btcichange", "-a", "second", "-N", "30", "says")
    assert output() == "second"
    listed = "sh     /bin/sh   1000 24 -s\nsays   /bin/echo   50 30 second\nstrict sh        1000 24 -eu\n"
    for words, status in (("-D sh", 2), ("-D strict", 2), ("-e says", 2), ("-L5 old", 2), ("-n strict says", 14)):
        xi("btcichange", *words.split(), status=status)
    assert xi("btcilist") == listed

    yearly = {
        "name": "eve",
        "shell": "true",
        "calendar": "office",
        "schedule": {"cron": "0 9 * * *", "start": "2035-12-24"},
    }
    assert call("job.apply", {"jobs": [{"job": yearly}]})[0]["next_at"].startswith("2035-12-24")
    xi("bthols", "-s", 2035, input="May: 1\n")
    xi("bthols", "-s", 2036, input="January: 1\n")
    xi("bthols", "-C", "-s", 2035, site.write("days", "\ufeff# closed\r\n\r\nDEC: 25, 24\r\n"))
    xi("bthols", "-s", 35, input="december: 26\njan 1")
    assert 'input:2: February 2035 has no day "29"' in xi("bthols", "-Cs", 2035, input="Mar: 1\nFeb: 29", status=2)
    xi("bthols", "-s", 2035, "absent", status=19)
    assert xi("bthols", 2035) == "January: 1\nDecember: 24 25 26\n"
    eventually(lambda: call("job.show", {"name": "eve"})["next_at"].startswith("2035-12-27"))
    assert config.read_text() == CONFIG

    site.tockd("backup", "copy")
    monkeypatch.delenv("TOCKD_DB", raising=False)
    monkeypatch.setenv("TOCKD_HOME", str(site.folder / "restored"))
    site.tockd("restore", "copy", "--without", "config.yaml", "--without", "key")
    assert "2036-01-02" in site.tockd("next", "0 9 1,2 1 *", "--calendar=holidays", "--after=2035-12-31", "-n1").stdout
