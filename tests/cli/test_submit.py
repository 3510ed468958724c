import json

import pytest

RUN_FIELDS = (
    "id name job state reason exit_code signal attempt queue priority date scheduled_at started_at ended_at result"
)


def test_one_word_is_shell_several_are_arguments_and_none_reads_a_script(served):
    for words, given, printed in [
        (["echo $((1 + 1))"], "", "2\n"),
        (["printf", "%s|", "$HOME", "--json", "--"], "", "$HOME|--json|--|"),
        ([], "echo a\necho b\n", "a\nb\n"),
    ]:
        run_id = served.tockd("submit", "--", *words, input=given).stdout.strip()
        served.tockd("wait", run_id)
        assert served.tockd("logs", run_id).stdout == printed


def test_options_reach_the_run(up_or_down):
    options = [
        "--name",
        "n",
        "--queue",
        "q",
        "--priority",
        "-3",
        "--hold",
        "--key",
        "k",
        "--timeout",
        "1m",
        "--retry",
        "2",
        "--at",
        "2100-01-01T00:00:00Z",
    ]
    run = json.loads(up_or_down.tockd("submit", "--json", *options, "--", "true").stdout)
    assert set(RUN_FIELDS.split()) <= set(run)
    assert [run[key] for key in ("name", "queue", "priority", "state")] == ["n", "q", -3, "held"]
    assert run["due_at"] == "2100-01-01T00:00:00Z"
    assert up_or_down.tockd("submit", "--key", "k", "--", "false").stdout == f"{run['id']}\n"


def test_from_reads_one_job_a_line_as_windows_saves_it(served):
    (served.folder / "jobs.jsonl").write_bytes(b'\xef\xbb\xbf{"shell": "echo a"}\r\n\r\n{"exec": ["echo", "b"]}\r\n')
    ids = served.tockd("submit", "--queue", "q", "--from", "jobs.jsonl").stdout.split()
    runs = [served.client.run(int(run_id)).wait() for run_id in ids]
    assert [(run.queue, run.log()) for run in runs] == [("q", b"a\n"), ("q", b"b\n")]


def test_from_names_the_bad_line_and_stores_nothing(served):
    for line, cause in [
        ('{"shel": "true"}', 'did you mean "shell"'),
        ("{oops", "JSON"),
        ("[1]", "mapping"),
        ('{"shell": "true", "at": "never"}', "never"),
        ('{"shell": "true", "priority": NaN}', "JSON has no NaN"),
    ]:
        served.write("jobs.jsonl", f'{{"shell": "true"}}\n{{"shell": "true"}}\n\n{line}\n')
        error = served.tockd("submit", "--from", "jobs.jsonl", status=2).stderr
        assert "jobs.jsonl:4: " in error
        assert cause in error
    assert served.client.count() == 0


@pytest.mark.parametrize("delay", ["+36500d", "+3000000d"])
def test_a_far_time_is_refused_or_can_be_listed(served, delay):
    assert served.tockd("submit", "--at", delay, "--", "true", status=None).returncode in (0, 2)
    served.tockd("ls")


def test_an_option_after_the_command_is_refused_unless_it_is_passed_on(served):
    for late in (["--queue", "slow"], ["--lock=a"]):
        assert "comes after the command" in served.tockd("submit", "echo", "hi", *late, status=2).stderr
    assert served.client.count() == 0
    run_id = int(served.tockd("submit", "--", "echo", "--lock=a").stdout)
    assert served.client.run(run_id).wait(30).log() == b"--lock=a\n"
