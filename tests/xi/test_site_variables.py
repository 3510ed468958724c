"""`btvar`, `btvlist`, and the system variables."""

import os
import re
import subprocess

from harness import eventually
from xi.site_kit import command_line, own_defaults, xi  # noqa: F401


def test_variables_are_read_tested_and_changed(sqlite_site):
    site = sqlite_site
    site.serve()
    assert "there is no variable" in xi("btvar", "-s", "Ready", "stock", status=20)
    xi("btvar", "-C", "-s", "No", "-c", "Set by the stock feed", "-E", "stock")
    waiting = site.client.submit({"shell": "true", "wait_for": "stock = Yes", "set": {"succeeded": "loads += 1"}})
    assert "btvar -s VALUE NAME" in xi("btvar", "stock", "Yes", status=2)
    assert "is used by" in xi("btvar", "-D", "stock", status=32)
    assert xi("btvar", "stock") == "No\n"
    xi("btvar", "-s", "Yes", "stock")
    waiting.wait()

    xi("btvar", "-CSs", "9", "text")
    xi("btvar", "-s", "009", "loads")
    xi("btvar", "+lt", "10", "loads")
    xi("btvar", "+lt", "10", "text", status=1)
    xi("btvar", "-u", "5", "+ge", "5", "absent")
    assert (
        xi("btvlist", "-N", "-F", "%N|%V|%E|%K", "loads", "stock", "text")
        == 'loads|9||\nstock|Yes|Export|\ntext|"9"||\n'
    )
    assert (
        xi("btvlist", "-H", "stock") == "Name  Value Exp/Loc # Comment\nstock Yes   Export  # Set by the stock feed\n"
    )
    xi("btvar", "-K", "stock")
    xi("btvar", "-k", "-o", "-s", "Yes", "stock")
    assert xi("btvlist", "-F", "%E|%K", "stock") == "Export|Cluster\n"
    xi("btvar", "-k", "stock")
    assert xi("btvlist", "-F", "%E|%K", "stock") == "Export|\n"
    long = '{{ x }} "$y" ' * 20
    xi("btvar", "-s", long, "+eq", "9", "text")
    assert xi("btvar", "text") == long + "\n"
    xi("btvar", "-D", "+eq", "8", "loads", status=1)
    xi("btvar", "-D", "+eq", "9", "loads")
    for words, status in (("-Ds1 text", 2), ("2x", 2), ("-Cs1 -U no-one loads", 31), ("loads", 20)):
        xi("btvar", *words.split(), status=status)
    assert "description: holds a line break" in xi("btvar", "-c", "a\nb", "text", status=2)

    for test in ("-C -u 0 +eq 0", "+lt 100"):
        takers = [
            command_line("btvar", "-s", number + 100 * ("lt" in test), *test.split(), "lock") for number in range(1, 7)
        ]
        statuses = [taker.wait() for taker in list(map(subprocess.Popen, takers))]
        assert sorted(statuses) == [0, 1, 1, 1, 1, 1]
        assert site.client.call("variable.get", {"name": "lock"})["value"] % 100 == statuses.index(0) + 1


def test_a_named_server_is_reached_with_its_own_token_and_its_modes_hold(sqlite_site):
    site = sqlite_site
    site.serve("--listen", "127.0.0.1:0")
    url, token = (
        site.client.call(*call) for call in (["site.status"], ["token.create", {"name": "bo", "role": "author"}])
    )
    url, token = url["url"], token["token"]
    settings = site.write("user/.config/tockd/client.yaml", f"servers:\n  far: {{url: '{url}', token: '{token}'}}\n")
    settings.chmod(0o644)
    assert "chmod 600" in xi("btvar", "far:x", status=250)
    settings.chmod(0o600)
    assert 'names no server "fra"' in xi("btvar", "fra:x", status=7)
    xi("btvar", "-CEs1", "x")
    xi("btvar", "far:x", status=20)
    xi("btvar", "-M", "O:+R", "x")
    xi("btvar", "-s2", "far:x", status=3)
    xi("btvar", "-M", "GO:+W", "x")
    xi("btvar", "-s2", "far:x")
    xi("btvar", "-D", "far:x", status=3)
    assert "far:x=2=U:RWSMPGD,G:RWSM,O:RWSM\n" in xi("btvlist", "-RF", "%N=%V=%M")
    assert "only an admin may set LOGJOBS" in xi("btvar", "-s", "|true", "far:LOGJOBS", status=3)
    xi("btvar", "-s", 5, "far:STARTLIM", status=3)
    assert xi("btcilist", "-Q", "far") == "sh /bin/sh 1000 24 -s\n"

    as_bo = os.environ | {"TOCKD_SERVER": url, "TOCKD_TOKEN": token}
    xi("btcichange", "-Ap/bin/sh", "mine", env=as_bo, status=16)
    by_a_job = site.tockd("submit", "--set", "start:site.run_log = |true", "--", "true", env=as_bo).stdout
    site.tockd("wait", by_a_job.strip(), status=1)
    assert xi("btvar", "LOGJOBS") == "\n"


def test_the_load_level_holds_jobs_back_and_system_variables_work_in_conditions(site):
    site.serve("--node", "alpha")
    assert xi("btvlist", "-F", "%N=%V").split() == [
        *("CLOAD=0", "LOADLEVEL=20000", "LOGJOBS=", "LOGVARS=", "MACHINE=alpha", "STARTLIM=15", "STARTWAIT=30")
    ]
    for words in ("-D LOADLEVEL", "-s many LOADLEVEL", "-s 1 CLOAD", "-s 5 LOGVARS", "-M RWD LOGJOBS", "-s 0 STARTLIM"):
        assert words.split()[-1] in xi("btvar", *words.split(), status=2)
    xi("btvar", "-s", 5, "+eq", 15, "STARTLIM")
    xi("btvar", "-D", "STARTLIM", status=2)
    assert xi("btvlist", "-F", "%V", "STARTLIM", "STARTWAIT") == "5\n30\n"

    def why(run):
        return str(site.client.call("run.why", {"id": run.id}))

    xi("btvar", "-s", "0", "LOADLEVEL")
    heavy = site.client.submit({"shell": "until [ -e go ]; do sleep 0.02; done", "load": 1000})
    busy = site.client.submit({"shell": "true", "wait_for": ["site.load > 0", "site.node = alpha"]})
    mistyped = site.client.submit({"shell": "true", "set": {"start": "site.load_limit = many"}})
    site.tockd("wait", mistyped.id, status=1)
    assert "site.load_limit allows only 0" in why(heavy)
    xi("btvar", "-s", "1500", "LOADLEVEL")
    busy.wait()
    assert xi("btvar", "CLOAD") == "1000\n"
    second, idle = site.client.submit_many(
        [{"shell": "true", "load": 600}, {"shell": "true", "wait_for": "site.load = 0"}]
    )
    assert "1000 of 1500 is in use" in why(second)
    assert "site.load = 0 (it is 1000)" in why(idle)
    site.write("go", "")
    second.wait()
    idle.wait()


def test_jobs_and_variables_are_logged_once_across_a_restart(sqlite_site):
    site = sqlite_site
    xi("btstart", "-l", "700")
    xi("btstart", "-l", "800")
    assert xi("btvar", "LOADLEVEL") == "700\n"
    xi("btvar", "-s", "jobs.log", "LOGJOBS")
    xi("btvar", "-s", "|cat >> variables.log", "LOGVARS")
    xi("btvar", "-C", "-s", "a|b", "-c", "note", "-G", "night", "state")
    xi("btquit", input="n\n", status=1)
    xi("btquit", "-y")
    xi("btvar", "state", status=6)
    job = {"name": "sums", "shell": "exit 3", "priority": 150, "load": 5, "group": "day"}
    run = site.client.submit(job | {"set": {"start": "state = busy", "failed": "state = $exit_code"}})
    xi("btstart")
    eventually(lambda: len(site.lines("home/jobs.log")) == 3)
    xi("btvar", "-D", "state")
    xi("btquit", input="y\n")

    def logged(name):
        user = site.client.call("user.me")["name"]
        return [
            re.sub(r"^\d\d/\d\d/\d{4}\|\d\d:\d\d:\d\d\|", "", line).replace(user, "me", 1) for line in site.lines(name)
        ]

    assert logged("home/jobs.log") == [f"{run.id}|sums|{what}|me|day|150|5" for what in ("create", "start", "error")]
    lines = logged("home/variables.log")
    assert lines[0].startswith("LOGVARS|assign|manual|")
    assert lines[1].startswith("state|create|manual|me|")
    assert lines[1].endswith(r"|a\x7cb||")
    assert [line.split("|")[1] for line in lines[2:5]] == ["chcomment", "chgrp", "chmod"]
    assert lines[5:] == [
        f"state|assign|start|me|day|busy|{run.id}|sums",
        f"state|assign|error|me|day|3|{run.id}|sums",
        "state|delete|manual|me||||",
    ]
