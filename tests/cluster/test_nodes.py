import signal
from collections import Counter

from harness import eventually, is_alive

WHERE = 'basename "$TOCKD_HOME"'


def test_work_goes_to_the_nodes_that_suit_it(cluster):
    client, site = cluster.client, cluster.site
    cluster.start("a", load=5)
    cluster.start("b", labels=["gpu"], interpreters={"special": ["sh"]})
    for kind, keys in {
        "labelled": {"node": "gpu"},
        "named": {"node": "a"},
        "interpreted": {"interpreter": "special"},
        "heavy": {"load": 6},
        "plain": {},
    }.items():
        client.submit_many([{"shell": f"sleep 0.02; {WHERE} >> {kind}", **keys}] * 20)
    homeless = client.submit({"shell": "true", "node": "tape"})
    client.wait(timeout=60)
    ran_on = {kind: Counter(site.lines(kind)) for kind in ("labelled", "named", "interpreted", "heavy")}
    assert ran_on == {"labelled": {"b": 20}, "named": {"a": 20}, "interpreted": {"b": 20}, "heavy": {"b": 20}}
    assert len(site.lines("plain")) == 20
    assert homeless.waiting_for == 'a node with the label "tape" (none is up)'
    cluster.nodes["a"].write_settings({"silence": "2s", "labels": "tape"})
    assert homeless.wait(60).node == "a"


def test_a_runs_steps_stay_together_unless_they_say_otherwise(cluster):
    cluster.start_all("a", "b")
    step = {"shell": f"sleep 0.02; {WHERE} >> tree$TOCKD_DATE"}
    days = [f"2027-01-{day:02}" for day in range(1, 9)]
    cluster.client.submit_many([{"steps": [step] * 4, "parallel": 4, "date": day} for day in days])
    cluster.client.wait(timeout=60)
    assert [len(set(cluster.site.lines(f"tree{day}"))) for day in days] == [1] * 8
    rows = [{"n": number} for number in range(30)]
    cluster.client.submit(
        {"foreach": rows, "parallel": 8, "node": "any", "shell": f"sleep 0.05; {WHERE} >> rows"}
    ).wait(60)
    assert set(cluster.site.lines("rows")) == {"a", "b"}


def test_plain_runs_are_claimed_side_by_side_and_each_once(cluster):
    cluster.start_all(*"abc")
    cluster.client.submit_many([{"shell": f'echo "$TOCKD_RUN_ID $({WHERE})" >> ran'}] * 300)
    cluster.client.wait(timeout=120)
    ids, names = zip(*map(str.split, cluster.site.lines("ran")), strict=True)
    assert (len(ids), len(set(ids)), set(names)) == (300, 300, set("abc"))
    assert all(node.client.call("site.status")["shared_turns"]["count"] for node in cluster.nodes.values())


def test_a_draining_node_finishes_its_runs_and_takes_no_others(cluster):
    client, site = cluster.client, cluster.site
    cluster.start("a")
    begun = client.submit(
        {"steps": [{"shell": "touch on; until [ -e go ]; do sleep 0.02; done"}, {"shell": f"{WHERE} > second"}]}
    )
    eventually((site.folder / "on").exists)
    assert site.json("node", "drain", "a")["runs"] == 1
    cluster.start("b")
    client.wait(client.submit_many([{"shell": f"{WHERE} >> later"}] * 10), timeout=60)
    site.write("go", "")
    site.tockd("node", "drain", "a", "--wait")
    assert (begun.state, site.lines("second"), set(site.lines("later"))) == ("succeeded", ["a"], {"b"})
    assert "up, drained" in site.tockd("node", "ls").stdout
    assert "is up" in site.tockd("node", "forget", "a", status=2).stderr


def test_a_silent_nodes_runs_keep_their_place_in_a_limited_queue_and_before_their_jobs_next_run(cluster):
    client, site = cluster.client, cluster.site
    cluster.start("a")
    gated = {"shell": "echo >> began; until [ -e go ]; do sleep 0.02; done", "on_lost": "retry"}
    client.call("queue.set", {"name": "single", "limit": 1})
    client.apply({"name": "alone", "overlap": "wait", **gated})
    runs = [client.submit(gated | {"queue": "single"}), client.trigger("alone")]
    eventually(lambda: len(site.lines("began")) == 2)
    cluster.start("b")
    cluster.signal("a", signal.SIGSTOP)
    assert eventually(lambda: cluster.events("node.silent"))[0]["stranded"] == 2
    cluster.signal("a", signal.SIGCONT)
    site.write("go", "")
    assert [(run.wait(60).state, run.attempt) for run in runs] == [("succeeded", 1)] * 2


def test_a_silent_nodes_runs_move_only_where_that_is_safe(cluster):
    client, site = cluster.client, cluster.site
    cluster.start("a", slots=4)

    def stuck_on_a(name, **keys):
        return client.submit({"shell": f'[ "$({WHERE})" = b ] || {{ echo $$ > {name}; exec sleep 600; }}', **keys})

    movable = stuck_on_a("movable", on_lost="retry")
    locked = stuck_on_a("locked", on_lost="retry", lock="ledger")
    once = stuck_on_a("once", hooks={"on": "failed", "shell": "cat $TOCKD_INPUT >> alerts; echo >> alerts"})
    pids = {name: int(eventually(lambda name=name: site.lines(name))[0]) for name in ("movable", "locked", "once")}
    behind = client.submit({"shell": "true", "lock": "ledger"})
    cluster.start("b")
    cluster.signal("a", signal.SIGSTOP)

    assert (movable.wait(60).state, movable.node, movable.attempt) == ("succeeded", "b", 2)
    assert '"event":"stranded"' in eventually(lambda: site.lines("alerts"))[0]
    assert [run.state for run in (locked, once, behind)] == ["running", "running", "waiting"]
    cluster.signal("a", signal.SIGCONT)
    eventually(lambda: not is_alive(pids["movable"]) and cluster.events("node.returned"))
    assert [is_alive(pids[name]) for name in ("locked", "once")] == [True, True]

    cluster.signal("a", signal.SIGKILL)
    eventually(lambda: cluster.state("a") == "silent")
    site.tockd("node", "forget", "a")
    assert [(event["node"], event["via"].split()[0]) for event in cluster.events("node.forgotten")] == [("a", "store")]
    assert [run.wait(60).state for run in (locked, once, behind)] == ["succeeded", "aborted", "succeeded"]
    cluster.start("a")
    eventually(lambda: not any(map(is_alive, pids.values())))
