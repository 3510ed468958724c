"""Frozen nodes, outages, restarts and wrong clocks."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from datetime import datetime

import psycopg
from harness import eventually, is_alive

OUTAGE = float(os.environ.get("OUTAGE_SECONDS", 2.5))
WAITS = "echo $$ >> {}; until [ -e go ]; do sleep 0.05; done; echo done"

# It opens the store as a node does, and freezes at the worst moment.
FREEZER = """
    import os, signal, sys
    from tockd.store.connection import Access
    from tockd.store.postgres import PostgresConnection

    db = PostgresConnection(sys.argv[1])
    db.begin(Access[sys.argv[2]])
    if sys.argv[3] == "sending":
        db._db.pgconn.send_query(b"COPY tockd.receipts FROM STDIN")
    elif sys.argv[3] == "receiving":
        db._db.pgconn.send_query(b"SELECT repeat('x', 1000) FROM generate_series(1, 100000)")
    elif sys.argv[3] == "with a row":
        db.rows("SELECT 1 FROM line FOR UPDATE")
    db._db.pgconn.flush()
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_what_freezes_holding_the_lock_or_a_row_is_cut_off(cluster, record_property):
    site, client = cluster.site, cluster.client
    a = cluster.start("a")
    held = client.submit({"shell": "true", "node": "none"})
    eventually(lambda: held.waiting_for)
    frozen = []

    def freeze(*how):
        command = [sys.executable, "-c", textwrap.dedent(FREEZER), site.url, *how]
        frozen.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        frozen[-1].stdout.readline()

    try:
        for moment in ("idle", "sending", "receiving"):  # only the shared lock lets them freeze together
            freeze("SHARED", moment)
        freeze("APPEND", "with a row")
        began = time.monotonic()
        a.client.call("run.cancel", {"ids": [held.id]})
        record_property("stalled", time.monotonic() - began)
        assert (held.state, a.said.count("froze while")) == ("cancelled", 4)
    finally:
        for process in frozen:
            process.kill()
            process.communicate()


def test_a_node_frozen_inside_a_turn_repeats_nothing(cluster, record_property):
    site, client = cluster.site, cluster.client
    a, b = cluster.start_all("a", "b")
    run = client.submit({"shell": "echo once >> ran", "node": "later", "on_lost": "retry"})
    eventually(lambda: run.waiting_for)
    with psycopg.connect(site.url) as db:
        db.execute("LOCK tockd.runs IN SHARE MODE")  # so that a turn is caught as it claims
        a.write_settings({"silence": "2s", "labels": "later"})
        eventually(lambda: db.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND relation > 0").fetchone())
        cluster.signal("a", signal.SIGSTOP)
    began = time.monotonic()
    assert b.client.submit({"shell": "true"}).wait(60).state == "succeeded"
    record_property("stalled", time.monotonic() - began)
    assert ("froze while" in b.said, site.lines("ran")) == (True, [])
    cluster.signal("a", signal.SIGCONT)
    assert (run.wait(60).state, run.attempt, site.lines("ran")) == ("succeeded", 1, ["once"])


def test_an_outage_and_a_rolling_restart_kill_and_repeat_nothing(cluster, postgres):
    site, client = cluster.site, cluster.client
    runs = []
    for name in "ab":  # each has one run, which either could take over
        cluster.start(name, slots=1)
        runs.append(client.submit({"shell": WAITS.format("pids"), "on_lost": "retry"}))
        eventually(lambda: len(site.lines("pids")) == len(runs))
    postgres.stop(crash=True)
    try:
        cluster.signal("b", signal.SIGSTOP)  # so that it is the later to be heard
        time.sleep(OUTAGE)
    finally:
        postgres.start()
    eventually(lambda: cluster.state("a") == "up")
    cluster.nodes["a"].client.call("queue.set", {"name": "any"})  # a turn, in which it judges the other
    cluster.signal("b", signal.SIGCONT)
    eventually(lambda: cluster.state("b") == "up")

    cluster.signal("a", signal.SIGTERM)
    time.sleep(2.6)  # past the silence, and within the grace
    assert cluster.state("a") == "stopped"
    cluster.nodes["b"].write_settings({"silence": "60s"})  # a busy machine may be slow to start a scheduler
    cluster.start("a", slots=1, silence=None)
    cluster.signal("b", signal.SIGTERM)
    assert [is_alive(pid) for pid in site.lines("pids")] == [True, True]
    site.write("go", "")
    cluster.start("b", slots=1, silence=None)
    assert [(run.wait(60).state, run.attempt) for run in runs] == [("succeeded", 1)] * 2
    assert (len(site.lines("pids")), cluster.events("node.silent")) == (2, [])
    assert site.tockd("logs", runs[1].id).stdout == "done\n"


def test_a_wrong_clock_changes_nothing_and_a_silent_nodes_timeout_frees_its_lock(cluster):
    site, client = cluster.site, cluster.client
    with psycopg.connect(site.url) as db:  # this database's clock is an hour behind the nodes'
        db.execute("ALTER FUNCTION pg_catalog.clock_timestamp RENAME TO true_clock")
        db.execute("""CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz
            LANGUAGE sql RETURN true_clock() - interval '1h'""")
    cluster.start_all("a", "b")
    began = time.time()
    again = client.submit({"shell": "date +%s.%N >> tries; exit 1", "retry": {"times": 1, "delay": "0.5s"}}).wait(60)
    first, second = map(float, site.lines("tries"))
    ended = datetime.fromisoformat(client.call("run.show", {"id": again.id})["ended_at"]).timestamp()
    assert (second - first >= 0.45, began < ended + 3600 < time.time() + 0.5) == (True, True)
    assert cluster.events("node.silent") == []

    stuck = client.submit({"shell": WAITS.format("pids"), "node": "a", "lock": "x", "timeout": "1s", "grace": "0s"})
    eventually(lambda: site.lines("pids"))
    cluster.signal("a", signal.SIGKILL)
    behind = client.submit({"shell": f"! grep -qs '^State:.[^Z]' /proc/{site.lines('pids')[0]}/status", "lock": "x"})
    assert (behind.wait(60).state, stuck.state, stuck.reason) == ("succeeded", "aborted", "lost")
