"""Logs and output files, read on other nodes than wrote them."""

import base64
import random
import signal

import psycopg
import pytest
from harness import eventually

import tockd

ROWS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < {}) select i from n"


def log_on(node, run, offset=0):
    return base64.b64decode(node.client.call("run.log", {"id": run.id, "offset": offset}))


def count(cluster, table):
    with psycopg.connect(cluster.site.url) as db:
        return db.execute(f"SELECT count(*) FROM tockd.{table}").fetchone()[0]


def test_any_node_serves_a_log_live_and_whole_and_prunes_it_everywhere(cluster):
    site, client = cluster.site, cluster.client
    a, b = cluster.start_all("a", "b")
    client.wait(client.submit_many([{"exec": ["true"]}] * 5), timeout=60)
    assert count(cluster, "copies") == 0
    (site.folder / "noise").write_bytes(noise := random.Random(1).randbytes(5_000_000))
    run = client.submit({"node": "a", "shell": "echo first; until [ -e go ]; do sleep 0.02; done; cat noise"})
    eventually(lambda: log_on(b, run) == b"first\n")
    site.write("go", "")
    run.wait(60)
    assert log_on(b, run, offset=4_999_000) == noise[4_998_994:], "the reader waits for the end"
    assert b.tockd("logs", run.id, text=False).stdout == b"first\n" + noise
    short = client.submit({"node": "a", "shell": "echo short"}).wait(60)
    assert log_on(b, short, offset=1) == b"hort\n"

    # The copy is held up, and the node dies: the reader is told, and has the rest once it is back.
    with psycopg.connect(site.url) as db:
        db.execute("LOCK tockd.copy_chunks IN SHARE MODE")
        cut = client.submit({"node": "a", "shell": "head -c 600000 noise"}).wait(60)
        cluster.signal("a", signal.SIGKILL)
    eventually(lambda: cluster.state("a") == "silent")
    with psycopg.connect(site.url) as db:
        db.execute("UPDATE tockd.nodes SET seen_at = 0 WHERE name = 'a'")
    with pytest.raises(tockd.Unreachable, match='the rest is on the node "a"'):
        log_on(b, cut, offset=500_000)
    for pruned in (run, short):
        b.client.call("run.remove", {"ids": [pruned.id]})
    cluster.start("a")
    assert b.tockd("logs", cut.id, text=False).stdout == noise[:600_000]
    eventually(lambda: [path.name for path in a.home.glob("logs/*/*")] == [f"{cut.id}.1.log"])
    b.client.call("run.remove", {"ids": [cut.id]})
    eventually(lambda: [count(cluster, table) for table in ("copies", "copy_chunks", "litter")] == [0, 0, 0])


def test_a_step_on_another_node_gets_an_earlier_steps_file_or_the_cause(cluster):
    site, client = cluster.site, cluster.client
    _, b = cluster.start_all("a", "b", connections={"memory": "sqlite://"})

    def handed_on(first, name):
        reader = {
            "node": "b",
            "env": {"F": "{{ steps.make.file }}"},
            "shell": f'echo "$F" > {name}; wc -l < "$F" >> {name}',
        }
        return client.submit({"steps": [{"name": "make", "node": "a", **first}, reader]})

    def report(rows, **keys):
        return {"sql": {"db": "memory", "query": ROWS.format(rows), "format": "csv"}, **keys}

    site.write("making.py", "def gone(): return {'file': '/no/such/file'}")
    small, large = handed_on(report(3, when="true"), "small"), handed_on(report(100_000), "large")
    missing = handed_on({"python": "making:gone"}, "missing")
    assert [run.wait(60).state for run in (small, large, missing)] == ["succeeded", "succeeded", "failed"]
    assert [site.lines(name)[1] for name in ("small", "large")] == ["4", "100001"]
    assert all(site.lines(name)[0].startswith(f"{b.home}/files/") for name in ("small", "large"))
    [listed] = b.client.call("run.files", {"id": large.id})
    ending = b.client.call("run.file", {"id": listed["id"], "offset": listed["size"] - 8})["data"]
    assert base64.b64decode(ending).strip() == b"100000"
    assert 'is on the node "a", and cannot be had here' in site.tockd("show", missing.id).stdout

    # Another run writes over the file before it has been copied.
    with psycopg.connect(site.url) as db:
        db.execute("LOCK tockd.copy_chunks IN SHARE MODE")
        first = report(100_000)
        stale = handed_on({"sql": first["sql"] | {"to": "report.csv"}}, "stale")
        eventually(lambda: count(cluster, f"copies WHERE part = 'file' AND run_id > {stale.id}"))
        site.write("report.csv", "tomorrow's")
    assert stale.wait(60).state == "failed"
    assert "changed since its step ended" in str(client.call("run.show", {"id": stale.id}))
    assert site.lines("stale") == site.lines("missing") == []

    for run in (small, large):
        cluster.nodes["a"].client.call("run.remove", {"ids": [run.id]})
    eventually(lambda: not [*site.folder.glob("[ab]/files/*/*")])
