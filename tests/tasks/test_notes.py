import os
import signal

import pytest
from harness import eventually
from tasks import work

import tockd
from tockd.client.current import current


def texts(run):
    return [message["text"] for message in run.messages]


def test_each_run_of_a_block_gets_its_own_notes_even_if_it_crashes(site):
    site.serve("--slots", "1")
    job = {"python": "tasks.work:numbered", "on_lost": "retry"}
    site.client.wait(site.client.submit_many([job | {"args": [0]}] * 100), timeout=20)
    troubles = {10: "exit", 20: "slow"}
    runs = site.client.submit_many([job | {"args": [number, troubles.get(number)]} for number in range(40)])
    site.client.wait(runs, timeout=20)
    assert [run.data for run in runs] == [{"number": number} if number % 3 else {} for number in range(40)]
    assert [(number, run.state) for number, run in enumerate(runs) if run.state != "succeeded"] == [(10, "failed")]
    assert {number: texts(run) for number, run in enumerate(runs) if run.messages} == {20: ["woke"]}
    assert {run.attempt for run in runs} == {1}

    site.write(
        "index.yaml",
        f"""
        shell: tockd note --batch info member $TOCKD_RUN_ID
        dir: {os.path.dirname(__file__)}
        batch: {{size: 3, flush: {{python: "work:flush"}}}}
    """,
    )
    site.tockd("apply", "index.yaml")
    members = [site.client.trigger("index") for _ in range(3)]
    site.tockd("wait", "--timeout", "20s")
    assert [member.state for member in members] == ["failed", "succeeded", "failed"]
    shown = site.json("batch", "show", members[0].batch)
    assert shown["data"] == {"flushed": True}
    assert sorted(message["text"] for message in shown["messages"]) == [f"member {one.id}" for one in members]


def test_notes_are_masked_bounded_and_outlive_the_scheduler_a_timeout_and_the_worker(sqlite_site):
    site = sqlite_site
    site.tockd("secret", "set", "key", input="hunter2-hunter2")
    scheduler = site.serve()
    run = site.client.submit({"python": "tasks.work:talkative", "args": ["hunter2-hunter2"], "params": {"n": "seven"}})
    script = """
        tockd note data --json rows '[1, 2]'; tockd note data code 007; tockd note progress 1 2 half way
        until [ -e down ]; do sleep 0.01; done; tockd note error E7 no scheduler; touch noted; sleep 60
    """
    cancelled = site.client.submit({"shell": script})
    late = site.client.submit({"shell": "tockd note warn slow; sleep 60", "timeout": "1s"})
    killed = site.client.submit({"shell": "tockd note info last words; echo $PPID > worker; sleep 60"})
    eventually(lambda: (run.progress or {}).get("done") == 1999 and site.lines("worker") and cancelled.progress)
    assert (run.state, run.progress["total"]) == ("running", 4000)
    assert "hunter2" not in run.progress["text"]
    assert cancelled.progress == {"done": 1, "total": 2, "text": "half way"}

    scheduler.kill()
    scheduler.wait()
    os.kill(int(site.lines("worker")[0]), signal.SIGKILL)
    site.write("down", "")
    site.write("go", "")
    eventually((site.folder / "noted").exists)
    site.serve()
    cancelled.cancel()
    site.client.wait([run, cancelled, late, killed], timeout=20)

    assert run.result() == [run.id, 1, {"n": "seven"}]
    assert run.progress == {"done": 4000, "total": 4000, "text": None}
    assert "hunter2" not in str([run.messages, run.data])
    assert texts(run)[0].startswith("the key is ")
    assert len(run.messages) == 1001
    assert texts(run)[-2:] == [
        "the first error is always kept",
        "more was noted than the limit, and the rest is left out",
    ]
    assert cancelled.data == {"rows": [1, 2], "code": "007"}
    assert cancelled.messages == [{"level": "error", "text": "no scheduler", "code": "E7", "trace": None}]
    assert (late.reason, texts(late)) == ("timeout", ["slow"])
    assert (killed.reason, texts(killed)) == ("lost", ["last words"])


def test_outside_a_run_notes_are_checked_and_dropped(sqlite_site):
    sqlite_site.write("go", "")
    assert work.talkative("x") == [None, 1, {}]
    assert current().input is None
    deep = []
    for _ in range(100):
        deep = [deep]
    for value, why in (({1}, "not JSON"), ("x" * 300_000, "the limit is"), (deep, "nested more than 100")):
        with pytest.raises(tockd.Invalid, match=f'data "bad" .*{why}'):
            current().data("bad", value)
    assert "dropped" in sqlite_site.tockd("note", "info", "hello").stderr
    assert "wants CODE TEXT" in sqlite_site.tockd("note", "error", "oops", status=2).stderr
    assert "wants numbers" in sqlite_site.tockd("note", "progress", "nan", status=2).stderr
