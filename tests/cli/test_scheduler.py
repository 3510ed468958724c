import os
import stat

from harness import eventually, is_alive


def test_start_status_and_stop(site):
    assert site.json("status", status=5) == {"up": False}
    started = site.json("start", "--slots", 3, "--node", "alpha")
    assert site.json("start")["pid"] == started["pid"]
    assert (site.json("status")["slots"], stat.S_IMODE(site.home.stat().st_mode)) == (3, 0o700)
    assert site.client.submit({"shell": "true"}).wait().node == "alpha"
    assert "already running" in site.tockd("serve", status=2).stderr
    site.tockd("stop")
    site.tockd("status", status=5)
    eventually(lambda: not is_alive(started["pid"]))
    site.tockd("stop")


def test_the_default_is_eight_slots_or_the_cpu_count(served):
    assert served.json("status")["slots"] == max(8, os.cpu_count())


def test_a_wrong_config_is_named_to_the_line(sqlite_site):
    sqlite_site.write("home/config.yaml", "queues:\n  mail:\n    limt: 2")
    for command in ("serve", "start", "ls"):
        error = sqlite_site.tockd(command, status=2).stderr
        assert 'config.yaml:3: queues.mail.limt: unknown key; did you mean "limit"?' in error
