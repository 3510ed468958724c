"""`when` and `otherwise`."""

import pytest
from flow.tools import AT_ONCE, ran, states, step, steps, taken

GATES = {
    "expression": ("1 < 2", "1 > 2"),
    "shell": ({"shell": "true"}, {"shell": "false"}),
    "query": ({"db": "data", "query": "select 1"}, {"db": "data", "query": "select 1 where 0"}),
}


@pytest.fixture(autouse=True)
def config(tmp_path):
    (tmp_path / "home").mkdir(mode=0o700)
    (tmp_path / "home/config.yaml").write_text("connections: {data: 'sqlite://'}\nlibrary: [../library]")


@pytest.mark.parametrize(("yes", "no"), GATES.values(), ids=GATES)
def test_a_closed_gate_skips_its_step_and_its_handlers_or_fails_it(client, yes, no):
    handlers = {"on_failure": step("mend"), "always": step("tidy")}
    job = [step("a", when=yes), step("b", when=no), step("c", when=no, **handlers), step("d")]
    run = ran(client, steps=[*job, step("e", when=no, otherwise="fail", **handlers), step("f")])
    assert taken() == "a d mend tidy"
    assert [one["reason"] for one in run["steps"]] == [None, "when", "when", None, "when", "earlier_step_failed"]
    assert (run["state"], states(run)["b"], states(run)["e"]) == ("failed", "skipped", "failed")


@pytest.mark.parametrize(
    "when",
    [
        "row.value != 2",
        {"shell": 'test "$ROW_VALUE" != 2'},
        {"db": "data", "query": "select :value <> 2"},
    ],
    ids=GATES,
)
def test_a_gate_that_reads_the_row_is_asked_for_each(sqlite_client, when):
    run = ran(sqlite_client, **step("a", foreach=[1, 2, 3], when=when))
    assert (run["state"], taken()) == ("succeeded", "a1 a3")
    assert run["rows"] == {"total": 3, "succeeded": 2, "skipped": 1}


def test_a_closed_gate_on_a_loop_does_not_read_its_rows(sqlite_client):
    assert ran(sqlite_client, **step("a", foreach={"file": "missing.csv"}, when="1 > 2"))["state"] == "skipped"


@pytest.mark.parametrize(
    "when", ["1 / 0", {"shell": "no-such-program"}, {"db": "data", "query": "nonsense"}], ids=GATES
)
def test_a_gate_that_cannot_be_asked_fails_its_step(sqlite_client, when):
    run = ran(sqlite_client, steps=[step("a", when=when), *steps("b")])
    assert (states(run), taken()) == ({"a": "failed", "b": "skipped"}, "")


@pytest.mark.parametrize("cell", ["maybe", "", None, [], {"a": 1}, "\0"])
def test_no_cell_in_a_gate_stalls_the_scheduler(sqlite_client, cell):
    run = ran(sqlite_client, shell="true", foreach=[{"go": cell}, {"go": True}], when="row.go")
    assert run["steps"][1]["state"] == "succeeded"


def test_a_skipped_library_step_is_not_retried(sqlite_site, sqlite_client):
    sqlite_site.write("library/guarded.yaml", "when: {shell: 'false'}\nshell: 'true'")
    run = ran(sqlite_client, use="guarded", retry=AT_ONCE)
    assert (run["state"], run["attempt"]) == ("skipped", 1)
