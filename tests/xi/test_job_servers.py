"""Jobs for another server or node, other users' jobs, and numbers across a restore."""

import os

import pytest
from cluster.conftest import cluster, cluster_url  # noqa: F401
from harness import ScratchSite
from xi.job_kit import btr, create, ended, in_utc, shown  # noqa: F401
from xi.site_kit import own_defaults, xi  # noqa: F401

import tockd


def test_another_server_and_another_user(site, tmp_path, monkeypatch):
    scheduler = site.serve("--listen", "127.0.0.1:0", "--node", "alpha")
    url, token = (
        site.client.call("site.status")["url"],
        site.client.call("token.create", {"name": "bo", "role": "author"}),
    )
    servers = f"servers:\n  far: {{url: '{url}', token: '{token['token']}'}}\n"
    site.write("user/.config/tockd/client.yaml", servers).chmod(0o600)
    monkeypatch.setenv("PRIVATE", "mine")
    theirs = btr("-Q", "far", "-D", "/", "-a", "$PRIVATE", script='[ -z "$1" ]')
    carried = btr("-Q", "far", "-E", "-D", "/", script='[ "$PRIVATE" = mine ]', command="rbtr")
    assert [ended(site, number, "%U %P") for number in (theirs, carried)] == ["bo Done", "bo Done"]
    xi("btjstat", "-s", "Done", f"far:{theirs}")
    assert ("PRIVATE=mine" in shown(f"far:{carried}", "%E"), shown(carried, "%E")) == (True, "")
    assert "is past" in xi("btr", "-Q", "far", "-T", "01/01/01,00:00", status=2)
    xi("btr", "-Q", "far", "-u", "root", status=16)
    xi("rbtr", status=2)

    hidden, readable, operable = (btr("-C", "-r", "Days:1", "-M", mode) for mode in ("O:S", "O:R", "GO:RWK"))
    xi("btjstat", f"far:{hidden}", status=13)
    xi("btjchange", "-N", f"far:{readable}", status=3)
    xi("btjchange", "-N", f"far:{operable}")
    assert "owner" in xi("btjchange", "-I", "|true", f"far:{operable}", status=3)
    xi("btjdel", f"far:{operable}", status=3)
    as_bo = os.environ | {"TOCKD_SERVER": url, "TOCKD_TOKEN": token["token"]}
    assert xi("btjlist", "-F", "%N", env=as_bo).split() == list(map(str, (theirs, carried, readable, operable)))

    plain = site.client.submit({"shell": "true", "env": {"KEY": "k"}}).id
    xi("btjdel", plain, status=13)
    with tockd.connect(url, token=token["token"]) as bo, pytest.raises(tockd.Forbidden):
        bo.call("work.show", {"id": plain})

    private = site.client.call("work.add", {"jobs": [{"shell": "true", "mode": "private"}], "hold": True})[0]
    for job in ({"shell": "date"}, {"shell": "date", "schedule": "@daily"}, {"shell": "id"}):
        site.client.call("work.change", {"id": private, "job": job})  # a new definition does not open it
        xi("btjstat", f"far:{private}", status=13)

    def node_of(number):
        return site.client.call("work.show", {"id": number})["definition"].get("node")

    xi("btjchange", "-G", "-u", "bo", hidden)
    assert (node_of(readable), node_of(hidden), shown(hidden, "%U")) == ("alpha" if site.url else None, None, "bo")

    listing = xi("btjlist", "-F", "%N|%U|%P|%r")
    site.tockd("backup", tmp_path / "copy")
    scheduler.kill()
    (tmp_path / "second").mkdir()
    with ScratchSite(tmp_path / "second", None, monkeypatch) as second:
        (second.home).mkdir(mode=0o700)
        (second.home / "key").write_bytes((site.home / "key").read_bytes())
        (second.home / "key").chmod(0o600)
        second.tockd("restore", tmp_path / "copy")
        second.serve()
        assert xi("btjlist", "-F", "%N|%U|%P|%r") == listing


def test_only_an_exported_job_goes_to_another_node(cluster, monkeypatch):  # noqa: F811
    cluster.start("a", load=500, silence="1m")
    cluster.start("b", interpreters={"special": ["/bin/sh", "-s"]}, silence="1m")
    site = cluster.site
    monkeypatch.setenv("TOCKD_HOME", str(cluster.nodes["a"].home))
    create(site, feed="Yes")
    local, roaming = btr("-c", "b:feed=Yes"), btr("-G")  # too heavy for the first node

    def node_of(number):
        progress, run = ended(site, number), site.client.call("run.show", {"id": number})
        assert progress == "Done", (run["reason"], run["error"], run["signal"])
        return run["node"]

    assert (node_of(roaming), shown(local), node_of(btr("-l", 1))) == ("b", "", "a")
    xi("btjchange", "-G", local)
    assert node_of(local) == "b"
    assert "several nodes" in xi("btvar", "-K", "feed", status=2)

    monkeypatch.setenv("TOCKD_HOME", str(cluster.nodes["b"].home))
    special = btr("-i", "special", "-l", 1, "-G", "-C")
    xi("btjchange", "-N", special)
    assert node_of(special) == "b"
