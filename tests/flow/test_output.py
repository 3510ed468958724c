"""What `run`, `show` and `logs` print for workflows."""

import json
import re

from flow.tools import asked, broken, ran, resumed, step, steps


def test_steps_rows_and_handlers_go_by_the_names_that_were_written(sqlite_site):
    broken("a2")
    loop = {"name": "each", "foreach": [1, 2], "steps": steps("a"), "on_failure": step("mend")}
    job = {"steps": [step("closed", when={"shell": "false"}), loop, step("last")]}
    printed = sqlite_site.tockd("run", sqlite_site.write("job.json", json.dumps(job)), status=1).stdout
    for words in ("[closed] skipped", "[each[1]/a] succeeded", "[each[2]/a] failed", "said mend", "[last] skipped"):
        assert words in printed
    run_id = sqlite_site.client.runs()[0]["id"]
    shown, logs = sqlite_site.tockd("show", run_id).stdout, sqlite_site.tockd("logs", run_id)
    for words in ('each[2]  {"value": "2"}', "on_failure: mend", "2 in all", "1 of 2 rows did not succeed"):
        assert words in shown
    assert logs.stdout == "said a1\nsaid a2\nsaid mend\n"
    assert re.findall("==> (.*) <==", logs.stderr) == ["each[1]/a", "each[2]/a", "each/mend"]
    assert "@" not in printed + shown


def test_the_log_of_a_resumed_run_has_every_attempt(client):
    broken("b")
    run = ran(client, steps=steps("a b c"))
    broken("")
    resumed(client, run)
    assert client.run(run["id"]).log() == b"said a\nsaid b\nsaid b\nsaid c\n"


def test_a_long_loop_is_followed_whole_and_shown_by_what_failed(sqlite_site):
    broken("a2050")
    job = {"name": "long", "foreach": list(range(1, 2101)), "parallel": 8, "steps": steps("a")}
    said = sorted(f"said a{n}" for n in range(1, 2101))
    printed = sqlite_site.tockd("run", sqlite_site.write("job.json", json.dumps(job)), status=1).stdout
    assert sorted(re.findall(r"said a\d+", printed)) == said
    run_id = sqlite_site.client.runs()[0]["id"]
    assert sorted(sqlite_site.tockd("logs", run_id).stdout.splitlines()) == said
    shown = sqlite_site.tockd("show", run_id).stdout
    assert ("long[2050]" in shown, "2,099 succeeded" in shown, len(shown.splitlines()) < 100) == (True, True, True)


def test_logs_returns_while_very_many_rows_are_open(sqlite_site, sqlite_client):
    run = sqlite_client.submit({"foreach": list(range(800)), "parallel": 800, "steps": [{"approve": True}]})
    asked(run, 800)
    assert sqlite_site.tockd("logs", run.id, timeout=20).stdout == ""
