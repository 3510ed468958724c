"""`foreach`."""

import json

import pytest
from flow.tools import AT_ONCE, asked, broken, ended, find, ran, reached, resumed, step, steps, stuck, taken


def test_a_failed_row_lets_the_others_finish(client):
    broken("a2")
    run = ran(client, foreach=[1, 2, 3], steps=steps("a b"), on_failure=step("mend"))
    assert (run["state"], run["reason"], taken()) == ("failed", "row_failed", "a1 b1 a2 a3 b3 mend")
    assert run["rows"] == {"total": 3, "succeeded": 2, "failed": 1}


def test_retry_counts_for_each_row(sqlite_client):
    broken("a1")
    ran(sqlite_client, **step("a", foreach=[1, 2], retry=AT_ONCE))
    assert taken() == "a1 a1 a2"


def test_every_source_gives_its_rows(site, client, clock):
    site.write("home/config.yaml", "connections: {data: 'sqlite://'}")
    site.write("rows.csv", "value\n007\n")
    site.write("in/one.txt", "")
    clock.advance(0)
    query = {"db": "data", "query": "select 5 as value union select 6"}
    job = [
        {"name": "say", "shell": "printf '1\\n\\n2\\n'"},
        {"name": "call", "python": "json:loads", "args": ["[3, 4]"]},
        step("a", foreach={"from": "steps.say.output"}),
        step("b", foreach={"from": "steps.call.result"}),
        step("c", foreach={"file": "rows.csv"}),
        {"shell": "echo $ROW_STEM >> trail", "foreach": {"glob": "in/*.txt"}},
        step("d", foreach=query),
        {"name": "ask", "sql": query},
        step("e", foreach={"from": "steps.ask.result"}),
    ]
    assert (ran(client, steps=job)["state"], taken()) == ("succeeded", "a1 a2 b3 b4 c007 one d5 d6 e5 e6")


def test_expect_is_held_before_any_row_runs(sqlite_client):
    fitting = {"0": [0], "0-1": [0, 1], "1": [1], "1+": [1, 2], "0+": [0, 1, 2]}
    for expect, counts in fitting.items():
        for count in range(3):
            run = ran(sqlite_client, **step("a", foreach={"rows": [1, 2][:count], "expect": expect}))
            wanted = ("succeeded", None, count) if count in counts else ("failed", "expect", 0)
            assert (run["state"], run["reason"], len(taken().split())) == wanted


def test_chunks_arrive_as_a_file_and_can_be_looped_over(client):
    show = {"shell": "cat $TOCKD_INPUT >> chunks; echo >> chunks"}
    ran(client, foreach={"rows": [1, 2, 3], "chunk": 2}, steps=[show, step("a", foreach={"from": "chunk"})])
    with open("chunks") as chunks:
        assert list(map(json.loads, chunks)) == [[{"value": 1}, {"value": 2}], [{"value": 3}]]
    assert taken() == "a1 a2 a3"


def test_a_nested_loop_sees_the_outer_row_and_its_steps(client):
    inner = {"foreach": {"from": "row.items"}, "shell": "echo $SAID$ROW_AREA$ROW_VALUE >> trail"}
    body = [{"name": "say", "shell": "echo $ROW_AREA"}, inner | {"env": {"SAID": "{{ steps.say.output }}"}}]
    rows = [{"area": "n", "items": [1, 2]}, {"area": "e", "items": []}, {"area": "s", "items": [3]}]
    assert (ran(client, foreach=rows, steps=body)["state"], taken()) == ("succeeded", "nn1 nn2 ss3")


def test_a_wide_loop_reaches_its_width_and_keeps_it(client):
    run = client.submit({"foreach": list(range(60)), "parallel": 40, "approve": True})
    for one in asked(run, 40)[:20]:
        client.call("run.approve", {"id": one["id"]})
    for one in asked(run, 40):
        client.call("run.approve", {"id": one["id"]})
    assert ended(run)["rows"] == {"total": 60, "succeeded": 60}


def test_rows_that_cannot_start_do_not_narrow_a_wide_loop(sqlite_client):
    rows = [{"n": 0}] * 40 + [{"n": 1}] * 30
    run = sqlite_client.submit({"foreach": rows, "parallel": 30, "approve": "{{ 1 / row.n }}"})
    assert asked(run, 30)


def test_a_cancel_starts_no_more_rows_and_a_resume_does_the_rest(client):
    broken("a2")
    run = client.submit(stuck("a", foreach=[1, 2, 3, 4], always=step("tidy")))
    reached("a2")
    run.cancel()
    assert (ended(run)["state"], taken()) == ("cancelled", "a1 a2 tidy")
    broken("")
    assert (resumed(client, run)["state"], taken()) == ("succeeded", "a2 a3 a4 tidy")


@pytest.mark.parametrize("source", ["7", "none", "{'a': 1}", "1 / 0"])
def test_what_is_not_rows_fails_the_step(sqlite_client, source):
    run = ran(sqlite_client, steps=[step("a", foreach={"from": source})])
    assert (find(run, "a")["state"], "foreach.from" in find(run, "a")["error"]) == ("failed", True)


ODD = [
    "[date]",
    "['nan' | float]",
    "[{1: 2}]",
    "[{none: 2}]",
    "[params]",
    "[run]",
    "['\\x00', '\\ud800']",
    "[{'': 1, '=': 2}]",
]


def test_no_value_in_a_row_stalls_the_scheduler(client):
    for source in ODD:
        inner = {"foreach": [1], "shell": "true"}
        assert ran(client, foreach={"from": source}, steps=[inner])["state"] in ("succeeded", "failed"), source
    assert ran(client, shell="true")["state"] == "succeeded"
