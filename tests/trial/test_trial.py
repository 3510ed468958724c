"""Short trials: tockd passes, a copy with bugs in it fails, and the checker notices each kind of false record."""

import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tockd
from trial.accounts import Attempt, Evidence, Record, Run
from trial.checker import PROMISES, check

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the trial needs Linux")

CHECKOUT = Path(__file__).parents[2]


def trial(*options):
    command = [sys.executable, "-m", "trial", *map(str, options)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


def assert_passed(done):
    assert (done.returncode, done.stdout.count("\nkept ")) == (0, len(PROMISES)), done.stdout + done.stderr


def test_a_cluster_keeps_its_promises(postgres):
    assert_passed(trial("--seed", 2, "--nodes", 2, "--faults", 20, "--runs", 2500))


def test_bugs_planted_in_a_copy_of_the_package_are_caught(tmp_path):
    shutil.copytree(Path(tockd.__file__).parent, tmp_path / "tockd")
    for file, right, wrong in [
        ("engine/lanes.py", "switches.limit - runs.running_in_queue(tx.db, queue)", "switches.limit + 1"),
        ("engine/workers.py", 'unaccounted[:1] if "begin" in notes else []', "[]"),  # lost runs go back in line
        ("engine/pool.py", "worker.sent_token = claim.token", "pass"),  # and so do those of a killed scheduler
    ]:
        source = (path := tmp_path / "tockd" / file).read_text()
        assert right in source
        path.write_text(source.replace(right, wrong))
    done = trial("--seed", 3, "--faults", 40, "--runs", 2500, "--package", tmp_path)
    assert done.returncode == 1
    assert "BROKEN limits hold" in done.stdout
    assert "BROKEN nothing starts twice" in done.stdout, done.stdout


def test_one_node_keeps_its_promises_and_each_forgery_of_its_record_is_caught(tmp_path):
    assert_passed(trial("--seed", 1, "--faults", 20, "--runs", 2500, "--keep", tmp_path))
    true_lines = (tmp_path / "evidence").read_text().splitlines()
    true_tables = json.loads((tmp_path / "record.json").read_text())
    for forge, promise in FORGERIES:
        lines, tables = list(true_lines), copy.copy(true_tables)
        forge(lines, tables)
        assert check(Evidence(lines), Record(tables))[promise], forge
    assert {promise for _, promise in FORGERIES} == {promise.__name__ for promise in PROMISES}


def changed(which, **changes):
    """Changes the first run that matches, or with no changes removes it."""

    def forge(lines, tables):
        runs = [Run(*row) for row in tables["runs"]]
        chosen = next(filter(which, runs))
        tables["runs"] = [run for run in runs if run is not chosen] + [chosen._replace(**changes)] * bool(changes)

    return forge


def is_task(run):
    return (run.name or "").startswith("tasks") and run.attempt == 1


def start_again(lines, tables):
    lines.append(next(line for line in lines if line.startswith("begin")))


def repeat_a_command(lines, tables):
    changed(lambda run: run.name == "commands-2", attempt=2)(lines, tables)
    lost = Attempt(tables["runs"][-1].id, 1, "aborted", "lost", None, "its worker was killed")
    tables["attempts"] = [*tables["attempts"], lost]


def outlive_a_lock(lines, tables):
    marks = [line.split() for line in lines if line.startswith("begin") and " lock-" in line]
    lines += [f"alive {words[1]} {words[2]}" for words in marks]


def start_a_step_early(lines, tables):
    position = next(number for number, line in enumerate(lines) if line.endswith("stage-2"))
    lines.insert(0, lines.pop(position))


def report_again(lines, tables):
    _, _, *rest = next(line for line in lines if line.startswith("report")).split()
    lines.append(" ".join(["report", "0", *rest]))


def acknowledge_a_later_delivery(lines, tables):
    lines.append(f"acked {next(line for line in lines if line.startswith('leased')).split()[1]} 99")


def drop_an_event(lines, tables):
    tables["events"] = tables["events"][:1] + tables["events"][2:]


def leave_a_process(lines, tables):
    tables["left"] = ["worker 1"]


FORGERIES = [
    (changed(is_task), "accepted_means_stored"),
    (start_again, "nothing_starts_twice"),
    (repeat_a_command, "nothing_starts_twice"),
    (changed(is_task, result="-1"), "outcomes_are_true"),
    (changed(lambda run: run.exit_code == 0, exit_code=1, state="failed"), "outcomes_are_true"),
    (outlive_a_lock, "limits_hold"),
    (start_a_step_early, "steps_keep_their_order"),
    (changed(lambda run: run.job == "latest"), "each_instant_occurs_once"),
    (report_again, "each_report_occurs_once"),
    (acknowledge_a_later_delivery, "messages_are_settled_once"),
    (drop_an_event, "events_have_no_gaps"),
    (changed(is_task, state="running"), "events_have_no_gaps"),
    (changed(is_task, state="running"), "everything_ends"),
    (leave_a_process, "everything_ends"),
]
