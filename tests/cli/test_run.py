import contextlib
import os
import pty
import signal
import subprocess

from harness import PATIENCE, eventually, is_alive

TWO_STEPS = """
    params: {code: {type: int, default: 0}}
    steps:
      - {name: greet, shell: 'echo "[red]hello"'}
      - {name: leave, shell: "printf unfinished; exit $PARAM_CODE"}
"""


def test_a_pipe_gets_plain_lines_in_order(up_or_down):
    up_or_down.write("job.yaml", TWO_STEPS)
    printed = up_or_down.tockd("run", "job.yaml").stdout
    places = [
        printed.index(text) for text in ("[red]hello\n", "[greet] succeeded", "unfinished\n", "[leave] succeeded")
    ]
    assert places == sorted(places)
    assert "\x1b" not in printed
    failed = up_or_down.json("run", "job.yaml", "-p", "code=7", status=1)
    assert (failed["state"], failed["steps"][1]["exit_code"]) == ("failed", 7)


def test_a_terminal_gets_live_progress(sqlite_site):
    sqlite_site.write("job.yaml", "steps:\n- name: slow\n  shell: until [ -e go ]; do sleep 0.02; done; echo '[red]hi'")
    ours, theirs = pty.openpty()
    process = sqlite_site.spawn("run", "job.yaml", stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # raised when the command ends
        while data := terminal.read(4096):
            screen += data
            if b"slow running" in screen:
                sqlite_site.write("go", "")
    assert process.wait() == 0
    assert b"[red]hi" in screen
    assert b"succeeded" in screen
    assert screen.rfind(b"\x1b[?25h") > screen.rfind(b"\x1b[?25l") >= 0  # the cursor is given back


def test_ctrl_c_cancels_the_run(up_or_down):
    site = up_or_down
    site.write("job.yaml", "steps:\n- shell: echo $$ > pid; sleep 600\n- shell: echo late > late")
    process = site.spawn("run", "job.yaml", stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
    (pid,) = eventually(lambda: site.lines("pid"))
    os.killpg(process.pid, signal.SIGINT)
    _, error = process.communicate(timeout=PATIENCE)
    assert (process.returncode, b"Traceback" in error) == (1, False)
    assert (site.client.runs()[0]["state"], is_alive(pid), site.lines("late")) == ("cancelled", False, [])


def test_with_no_scheduler_it_runs_that_job_and_only_that(site):
    other = site.client.submit({"shell": "true"})
    site.write("job.yaml", 'schedule: "* * * * * *"\nretry: {times: 1, delay: 0.05s}\nshell: "[ $TOCKD_ATTEMPT = 2 ]"')
    assert site.json("run", "job.yaml")["attempt"] == 2
    assert (other.state, site.client.count(), site.client.call("job.list")) == ("waiting", 2, [])
    eventually(lambda: not site.processes())


def test_a_file_with_several_jobs_needs_a_choice(served):
    served.write("jobs.yaml", "name: a\nshell: echo first\n---\nname: b\nshell: echo second")
    assert "--job" in served.tockd("run", "jobs.yaml", status=2).stderr
    assert "second" in served.tockd("run", "jobs.yaml", "--job", "b").stdout


def test_a_lone_run_also_runs_the_tasks_that_it_waits_for(site):
    site.write(
        "squares.py",
        """
        import tockd

        @tockd.task
        def square(n):
            return n * n

        def total():
            return sum(run.result(30) for run in square.map(range(4)))
        """,
    )
    site.write("job.yaml", "python: squares:total")
    unrelated = site.client.submit({"shell": "true"})
    assert site.json("run", "job.yaml")["result"] == 14
    assert unrelated.state == "waiting"
