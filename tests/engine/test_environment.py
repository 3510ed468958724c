import json
import os

import pytest

import tockd

AWKWARD = """it's "x" $(touch MARK) * {{ 7*7 }}"""


def test_a_job_gets_none_of_the_schedulers_environment(sqlite_site):
    sqlite_site.serve(env=os.environ | {"SCHEDULER_ONLY": "hunter2"})
    sqlite_site.write("peek.py", "import os\ndef variables():\n    return dict(os.environ)")
    command, function = sqlite_site.client.submit_many([{"exec": ["env"]}, {"python": "peek:variables"}])
    printed = dict(line.split("=", 1) for line in command.wait().log().decode().splitlines())
    for run, seen in ((command, printed), (function, function.result())):
        assert "SCHEDULER_ONLY" not in seen
        assert (seen["TOCKD_RUN_ID"], seen["TOCKD_ATTEMPT"], seen["TOCKD_DATE"]) == (str(run.id), "1", run.date)
        assert {"PATH", "HOME"} <= set(seen)


def test_submit_and_run_carry_the_callers_environment_and_folder_sealed(site, client):
    file = site.write("sub/job.yaml", 'shell: echo "$((6 * 7))${CALLERS#hunter}${PWD##*/}"')
    caller = {"env": os.environ | {"CALLERS": "hunter2-sesame", "NOT_TEXT": "\udcff"}, "cwd": file.parent}
    run_id = int(site.tockd("submit", "--", 'echo "${CALLERS#hunter} ${PWD##*/} $NOT_TEXT"', **caller).stdout)
    assert client.run(run_id).wait().log() == b"2-sesame sub \xff\n"
    assert "422-sesamesub" in site.tockd("run", file, **caller).stdout
    again = client.run(client.call("run.rerun", {"id": run_id})["id"])
    assert again.wait().log() == b"2-sesame sub \xff\n"
    assert "hunter2" not in json.dumps([again.info(), client.call("event.list")])
    stored = everything_stored(site)
    assert "CALLERS#hunter" in stored
    assert "hunter2" not in stored


def everything_stored(site):
    if not site.url:
        import apsw

        db, tables = apsw.Connection(str(site.home / "tockd.db")), "SELECT name FROM sqlite_schema WHERE type = 'table'"
    else:
        import psycopg

        db = psycopg.connect(site.url)
        tables = "SELECT 'tockd.' || tablename FROM pg_tables WHERE schemaname = 'tockd'"
    text = repr([db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in db.execute(tables).fetchall()])
    db.close()
    return text


def test_a_run_submitted_by_a_job_knows_its_own_id(sqlite_client):
    job = {"shell": "tockd submit -- 'echo $TOCKD_RUN_ID'"}
    inner = sqlite_client.run(int(sqlite_client.submit(job).wait().log()))
    assert int(inner.wait().log()) == inner.id


def test_the_shell_never_reparses_a_parameter(site, client):
    job = {"name": "say", "params": {"text": {}}, "steps": [{"shell": 'printf %s "$PARAM_TEXT"'}]}
    client.apply(job)
    by_command = client.run(int(site.tockd("trigger", "say", "-p", f"text={AWKWARD}").stdout))
    for run in (by_command, client.submit(job, params={"text": AWKWARD})):
        assert run.wait().log().decode() == AWKWARD
    assert not (site.folder / "MARK").exists()


def test_parameters_are_declared_and_typed(sqlite_client):
    params = {
        "n": {"type": "int"},
        "day": {"type": "date", "default": "2027-01-31"},
        "currency": {"choices": ["SEK", "EUR"], "default": "SEK"},
        "code": {"pattern": "[0-9]+", "default": "007"},
    }
    sqlite_client.apply(
        {"name": "j", "params": params, "shell": "echo $PARAM_N $PARAM_DAY $PARAM_CURRENCY $PARAM_CODE"}
    )
    assert sqlite_client.trigger("j", {"n": 5}).wait().log() == b"5 2027-01-31 SEK 007\n"
    for given, cause in [
        ({}, "params.n: has no default"),
        ({"n": "a[$(touch MARK)]"}, "whole number"),
        ({"n": 1, "day": "2027-02-30"}, "params.day"),
        ({"n": 1, "currency": "EURO"}, 'did you mean "EUR"'),
        ({"n": 1, "code": "1\n"}, "params.code"),
        ({"n": 1, "curency": "EUR"}, 'did you mean "currency"'),
    ]:
        with pytest.raises(tockd.Invalid, match=cause):
            sqlite_client.trigger("j", given)
    assert sqlite_client.count() == 1


def test_the_business_date_is_in_the_jobs_zone_unless_given(sqlite_client):
    job = {"steps": [{"shell": "echo $TOCKD_DATE"}], "timezone": "Pacific/Honolulu"}
    assert sqlite_client.submit(job).wait().log() == b"2026-05-31\n"
    assert sqlite_client.submit(job, date="2025-12-24").wait().log() == b"2025-12-24\n"
