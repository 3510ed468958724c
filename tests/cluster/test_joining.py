"""A machine joins with `TOCKD_DB` and nothing else."""

import gzip
import shutil
import signal
from datetime import date

import pytest
from harness import eventually

import tockd
from tockd.engine.site import Site
from tockd.wire.home import Home

ICS = "BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART;VALUE=DATE:20300102\nSUMMARY:Shut\nEND:VEVENT\nEND:VCALENDAR\n"


def test_a_new_home_gets_the_key_or_a_clear_refusal(cluster):
    site = cluster.site
    a = cluster.start("a")
    a.client.call("secret.set", {"name": "token", "value": "open-sesame"})
    b = cluster.start("b", silence=None)
    site.client.call("node.list")
    key = (a.home / "key").read_bytes()
    assert [(home / "key").read_bytes() for home in (b.home, site.home)] == [key, key]
    assert (b.home / "key").stat().st_mode & 0o077 == 0
    site.client.submit({"node": "b", "env": {"T": "{{ secrets.token }}"}, "shell": "echo $T > opened"}).wait(60)
    assert site.lines("opened") == ["open-sesame"]

    hook_keys = {Site(Home(node.home), site.url).hook_key() for node in (a, b)}
    assert len(hook_keys) == 1
    eventually(
        lambda: all((node.home / "agreed").exists() and "hook" in (node.home / "agreed").read_text() for node in (a, b))
    )
    (b.home / "hook-key").write_text("whsec_bmV3IG9uZQ==\n")
    eventually(lambda: site.lines("a/hook-key") == ["whsec_bmV3IG9uZQ=="])
    site.tockd("backup", "saved")
    saved = gzip.decompress((site.folder / "saved").read_bytes())
    assert [hidden for hidden in (key.strip(), b"open-sesame", b"whsec_") if hidden in saved] == []

    stranger = cluster.home("stranger")
    (stranger.home / "key").write_text("A" * 86 + "==\n")
    assert "is not this site's key" in stranger.tockd("serve", status=2).stderr
    assert '"a" is up' in stranger.tockd("node", "new-key", status=2).stderr
    for name in "ab":
        cluster.signal(name, signal.SIGTERM)
    with pytest.raises(tockd.Unreachable, match="no node is up to send it"):
        cluster.home("late").client.submit({"shell": "true"})
    assert not (site.folder / "late/key").exists()
    stranger.tockd("node", "new-key")
    stranger.client.call("secret.set", {"name": "token", "value": "anew"})
    with pytest.raises(tockd.Conflict, match="is not this site's key"):
        tockd.connect(home=a.home).call("node.list")


def test_the_sites_settings_reach_every_node_and_only_an_edit_of_them_changes_them(cluster):
    site, client = cluster.site, cluster.client
    site.write("a/shut.ics", ICS)
    common = {"timezone": "Asia/Tokyo", "calendars": {"works": {"ics": "shut.ics"}}, "keep": "forever"}
    a = cluster.start("a", **common, queues={"slow": {"limit": 1}}, labels="first")
    b = cluster.start("b", silence=None)

    def limit_on(node):
        return next(queue["limit"] for queue in node.client.call("queue.list") if queue["name"] == "slow")

    assert (limit_on(b), cluster.node("b")["labels"], cluster.node("b")["settings_differ"]) == (1, [], [])
    site.write("job.yaml", "shell: 'true'\nschedule: {cron: '0 9 2,3 1 *'}\ncalendar: works")
    site.tockd("apply", "job.yaml")
    sites = [Site(Home(home), site.url) for home in (a.home, b.home, site.home)]
    assert len({one.timing_fingerprint() for one in sites}) == 1, "or each would plan the others' jobs again"
    assert {str(one.settings.zone) for one in sites} == {"Asia/Tokyo"}
    assert sites[1].settings.calendar("works", sites[1].home).holiday_on(date(2030, 1, 2)) == "Shut"

    old = client.submit({"shell": "true"}).wait(60)
    b.write_settings({"silence": "2s", "keep": "0s", "labels": "second"})
    eventually(lambda: cluster.node("b")["settings_differ"] == ["calendars", "keep", "queues", "timezone"])
    assert cluster.node("b")["labels"] == ["second"]
    assert "differ: calendars,keep" in site.tockd("node", "ls").stdout
    assert 'the config.yaml of "b" is not heeded in: calendars, keep' in site.tockd("doctor", status=None).stdout
    a.write_settings({"silence": "2s", **common, "queues": {"slow": {"limit": 3}}})
    eventually(lambda: limit_on(b) == 3)
    assert client.call("run.show", {"id": old.id})["state"] == "succeeded"

    b.tockd("node", "publish")
    eventually(lambda: not client.call("run.list") and cluster.node("a")["settings_differ"])
    assert cluster.node("b")["settings_differ"] == []


def test_a_copied_home_leaves_the_originals_runs_alone(cluster):
    a = cluster.start("a")
    run = cluster.client.submit({"shell": "echo >> begun; until [ -e go ]; do sleep 0.05; done"})
    eventually(lambda: cluster.site.lines("begun"))
    shutil.copytree(a.home, a.folder / "clone", ignore=shutil.ignore_patterns("*.sock", "workers"))
    clone = cluster.home("clone")
    clone.spawn("serve")
    eventually(lambda: "under the id of this home" in clone.said)
    cluster.site.write("go", "")
    assert (run.wait(60).state, run.attempt, run.node) == ("succeeded", 1, "a")
