"""`resume` after the job has been edited."""

import itertools
import json

import pytest
from flow.tools import broken, ended, find, resumed, step, steps, taken

import tockd


def failed_then_edited(client, old, new):
    client.apply({"name": "job", "steps": old})
    run = ended(client.trigger("job"))
    assert run["state"] == "failed"
    client.apply({"name": "job", "steps": new})
    taken()
    broken("")
    return run


@pytest.mark.parametrize(("use", "words"), [("original", "b"), ("latest", "new c")])
def test_it_asks_which_definition_to_use(client, use, words):
    broken("b")
    run = failed_then_edited(client, steps("a b"), steps("a new c"))
    with pytest.raises(tockd.Conflict, match="--latest or --original"):
        resumed(client, run)
    assert (resumed(client, run, use=use)["state"], taken()) == ("succeeded", words)


def test_a_file_that_was_run_is_read_again(sqlite_site):
    broken("b")
    file = sqlite_site.write("job.json", json.dumps({"steps": steps("a b")}))
    run = sqlite_site.json("run", file, status=1)
    sqlite_site.tockd("resume", run["id"], status=1)
    file.write_text(json.dumps({"steps": steps("a c")}))
    assert "--latest or --original" in sqlite_site.tockd("resume", run["id"], status=None).stderr
    sqlite_site.tockd("resume", run["id"], "--original", status=1)
    shown = sqlite_site.tockd("resume", run["id"], "--latest").stdout
    assert (taken(), "said c" in shown, "said a" in shown) == ("a b b b c", True, False)


SHAPES = {
    "action": (step("a"), "a"),
    "handled action": (step("a", always={"shell": "true"}), "a"),
    "handled group": ({"steps": steps("a"), "always": {"shell": "true"}}, "a"),
    "handled trigger": ({"trigger": "a", "always": {"shell": "true"}}, "a"),
    "loop": (step("a", foreach=[1, 2, 3]), "a1 a2 a3"),
    "other rows": (step("a", foreach=[3]), "a3"),
    "chunks": (step("a", foreach={"rows": [1, 2, 3], "chunk": 2}, env={"N": "{{ chunk | length }}"}), "a a"),
}


def test_a_step_that_got_nowhere_may_take_any_other_shape(sqlite_client):
    client = sqlite_client
    client.apply(step("a"))
    for old, new in itertools.permutations(SHAPES, 2):
        broken("a a1 a2 a3")
        run = failed_then_edited(client, *([SHAPES[shape][0] | {"name": "it"}] for shape in (old, new)))
        assert (resumed(client, run, use="latest")["state"], taken()) == ("succeeded", SHAPES[new][1]), (old, new)


def group(name, names, **keys):
    return {"name": name, "steps": steps(names), **keys}


UNSAFE = {
    "gains a loop": ([group("g", "a b")], [group("g", "a b", foreach=[1])]),
    "has other rows": ([step("b", foreach=[1, ""])], [step("b", foreach=[1, 2])]),
    "moves into a group": (steps("a b"), [group("g", "a b")]),
    "group is renamed": ([group("g", "a b")], [group("h", "a b")]),
    "unnamed step moves": ([{"shell": "true"}, step("b")], [{"shell": ":"}, {"shell": "true"}, step("b")]),
    "unnamed group moves": ([group(None, "a b")], [group(None, "x"), group(None, "a b")]),
}


@pytest.mark.parametrize(("old", "new"), UNSAFE.values(), ids=UNSAFE)
def test_an_edit_that_would_repeat_finished_work_is_refused(sqlite_client, old, new):
    broken("b")
    run = failed_then_edited(sqlite_client, old, new)
    with pytest.raises(tockd.Conflict, match="--original"):
        resumed(sqlite_client, run, use="latest")


@pytest.mark.parametrize(
    ("first", "field"),
    [({"shell": "echo 5"}, "output"), ({"sql": {"db": "data", "query": "select 5 as value"}}, "result")],
)
def test_what_was_not_kept_is_never_read_as_empty(sqlite_site, sqlite_client, clock, first, field):
    sqlite_site.write("home/config.yaml", "connections: {data: 'sqlite://'}")
    clock.advance(0)
    broken("b")
    first = first | {"name": "first"}
    reader = step("b", foreach={"from": f"steps.first.{field}"})
    run = failed_then_edited(sqlite_client, [first, step("b")], [first, reader])
    assert "--from first" in find(resumed(sqlite_client, run, use="latest"), "b")["error"]
    assert (resumed(sqlite_client, run, from_step="first")["state"], taken()) == ("succeeded", "b5")
