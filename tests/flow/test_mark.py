"""`mark`, and the pruning of repaired runs."""

import pytest
from flow.tools import asked, broken, ended, find, ran, resumed, step, steps, taken

import tockd
from tockd.store.connection import Access

DAY = 86_400


def mark(client, run, name):
    return client.call("run.mark", {"id": run["id"], "step": str(name), "state": "succeeded", "note": "by hand"})


def test_a_marked_step_starts_nothing_and_a_resume_passes_it(client):
    broken("b")
    run = ran(client, steps=[step("a"), step("b", always=step("tidy")), *steps("c d")])
    taken()
    mark(client, run, "b")
    mark(client, run, "d")
    assert client.run(run["id"]).state == "failed"
    run = resumed(client, run)
    assert (run["state"], taken(), find(run, "b")["reason"]) == ("succeeded", "c", "marked")
    assert "by hand" in find(run, "b")["messages"][0]["text"]


def test_in_a_loop_a_name_serves_while_only_one_row_fits(client):
    broken("a1 a3")
    run = ran(client, foreach=[1, 2, 3], steps=steps("a b"))
    taken()
    with pytest.raises(tockd.Invalid, match="2 rows"):
        mark(client, run, "a")
    mark(client, run, run["steps"][0]["id"])
    mark(client, run, "a")
    assert (resumed(client, run)["state"], taken()) == ("succeeded", "b3")


def test_what_cannot_be_marked_is_refused(client):
    run = client.submit({"steps": [step("a"), {"name": "g", "steps": [{"approve": True}]}, step("later")]})
    asked(run)
    for name in ("a", "g"):
        with pytest.raises(tockd.Conflict):
            mark(client, run, name)
    for name in ("later", "nobody", "9" * 30, "²", client.submit(step("x")).id):
        with pytest.raises(tockd.NotFound):
            mark(client, run, name)


def test_a_repaired_run_is_kept_from_its_last_end_and_then_leaves_nothing(site, clock):
    client, tables = site.client, ("runs", "attempts", "row_pages", "expiries", "line")
    site.write("rows.csv", "value\n1\n2\n")
    loop = {"name": "each", "foreach": {"file": "rows.csv"}, "steps": steps("a b"), "always": step("tidy")}
    with site.serving_on(clock) as engine:
        broken("b1 b2")
        client.apply(step("child"), {"name": "job", "steps": [step("first"), loop]})
        run = ended(client.trigger("job"))
        clock.advance(60 * DAY)
        client.apply({"name": "job", "steps": [step("first"), loop, {"approve": True}, {"trigger": "child"}]})
        mark(client, run, find(run, "b")["id"])
        broken("")
        client.call("run.resume", {"id": run["id"], "use": "latest"})
        asked(handle := client.run(run["id"]))
        clock.advance(60 * DAY)
        handle.release()
        assert (ended(handle)["state"], b"said first" in handle.log()) == ("succeeded", True)
        clock.advance(400 * DAY)
        counts = engine.site.database.transact(
            Access.READ, lambda db, _: {table: db.value(f"SELECT count(*) FROM {table}") for table in tables}
        )
    assert counts == dict.fromkeys(tables, 0)
    assert [path for folder in ("logs", "files") for path in site.home.glob(f"{folder}/*/*")] == []
