import json
import subprocess

from harness import eventually


def test_ls_show_and_logs(served):
    steps = [{"name": "fetch", "shell": r"printf 'a\000b\377'"}, {"name": "load", "shell": "echo bad; exit 7"}]
    good, bad = served.client.submit_many([{"shell": "true", "queue": "q"}, {"name": "nightly", "steps": steps}])
    served.tockd("wait")
    assert [run["id"] for run in served.json("ls")] == [bad.id, good.id]
    for selection in (["--state", "succeeded"], ["--queue", "q"]):
        assert [run["id"] for run in served.json("ls", *selection)] == [good.id]
    assert len(served.json("ls", "--limit", 1)) == 1
    assert (served.tockd("ls", "--count").stdout, served.json("ls", "--count", "--job", "none")) == ("2\n", 0)
    assert "nightly" in served.tockd("ls").stdout
    shown = served.json("show", bad.id)
    assert [(step["name"], step["exit_code"]) for step in shown["steps"]] == [("fetch", 0), ("load", 7)]
    assert shown["ended_at"].endswith("Z")
    assert "failed (exit 7)" in served.tockd("show", bad.id).stdout
    assert served.tockd("logs", bad.id, text=False).stdout == b"a\0b\xffbad\n"
    assert served.tockd("logs", shown["steps"][1]["id"]).stdout == "bad\n"
    assert [part["name"] for part in served.json("logs", bad.id)] == ["fetch", "load"]


def test_logs_follows_to_the_end(served):
    run = served.client.submit({"shell": "echo first; until [ -e go ]; do sleep 0.02; done; echo last"})
    follower = served.spawn("logs", "-f", run.id, stdout=subprocess.PIPE)
    assert follower.stdout.readline() == b"first\n"
    served.write("go", "")
    assert (follower.stdout.read(), follower.wait()) == (b"last\n", 0)


def test_wait_tells_the_outcome_by_its_status(served):
    good, bad, held = served.client.submit_many(
        [{"shell": "true"}, {"shell": "exit 7"}, {"shell": "true", "hold": True}]
    )
    assert served.json("wait", good.id)[0]["state"] == "succeeded"
    assert "exit 7" in served.tockd("wait", good.id, bad.id, status=1).stderr
    served.tockd("wait", held.id, "--timeout", "0.05s", status=124)
    served.tockd("wait")


def test_hold_edit_release_cancel_rerun_and_rm(up_or_down):
    site = up_or_down
    run = site.client.submit({"shell": "true"}, delay="1h", date="2025-01-01")
    assert site.json("hold", run.id) == [{"id": run.id, "state": "held"}]
    edited = site.json("edit", run.id, "--priority", 4, "--at", "2100-01-01T00:00:00Z")
    assert (edited["state"], edited["priority"], edited["due_at"]) == ("held", 4, "2100-01-01T00:00:00Z")
    assert site.json("release", run.id)[0]["state"] == "waiting"
    site.tockd("rerun", run.id, status=2)
    assert site.json("cancel", run.id)[0]["state"] == "cancelled"
    again = site.json("rerun", run.id)
    assert (again["id"] > run.id, again["date"]) == (True, "2025-01-01")
    assert site.json("rm", run.id) == [{"id": run.id, "state": "removed"}]
    site.tockd("show", run.id, status=4)


def test_a_running_run_must_be_cancelled_before_it_is_removed(served):
    other = served.client.submit({"shell": "true"}, hold=True)
    run = served.client.submit({"shell": "echo up; sleep 600"})
    eventually(run.log)
    for command in (["rm", other.id, run.id], ["hold", run.id], ["edit", run.id, "--priority", 1]):
        assert "running" in served.tockd(*command, status=2).stderr
    assert other.state == "held"
    assert served.tockd("cancel", run.id).stdout == f"{run.id} cancelled\n"
    served.tockd("rm", run.id)
    assert list(served.home.glob("logs/*/*")) == []


def test_queue_and_events(up_or_down):
    site = up_or_down
    assert site.json("queue", "pause", "q")["paused"]
    assert site.json("queue", "set", "q", "--limit", 2) == {"name": "q", "paused": True, "limit": 2, "rate": None}
    site.client.submit({"shell": "true", "queue": "q"})
    assert [(queue["name"], queue["waiting"]) for queue in site.json("queue")] == [("default", 0), ("q", 1)]
    events = [event for event in site.json("events") if event["what"] != "node.started"]
    assert [event["what"] for event in events] == ["queue.changed", "queue.changed", "run.waiting"]
    follower = site.spawn("events", "-f", "--json", "--after", events[-1]["seq"], stdout=subprocess.PIPE)
    assert "open" in site.tockd("queue", "unpause", "q").stdout
    assert json.loads(follower.stdout.readline())["paused"] is False
