"""A scheduler run by root runs each job as its owner, with real accounts."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import pytest
from harness import ScratchSite, eventually, lacks

import tockd
from tockd.engine.accounts import take_back_rows
from tockd.worker.accounts import Relay

APP = """
    import os, time, tockd

    def who(number):
        tockd.current().data("number", number)
        if number == 10:
            os._exit(1)
        time.sleep(0.15 * (number == 20))
        return os.getuid()

    def held():
        links = [f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd")]
        return [os.readlink(link) for link in links if os.path.lexists(link)]

    def report():
        return len(tockd.current().input["members"])
"""


@pytest.fixture
def accounts():
    if os.geteuid() or not shutil.which("useradd"):
        lacks("running jobs as other accounts needs root and useradd")
    names = [f"tockd{os.getpid()}{letter}" for letter in "ab"]
    try:
        subprocess.run(["useradd", "-M", "-U", names[0]], check=True)
        subprocess.run(["useradd", "-M", "-U", "-G", names[0], names[1]], check=True)
        yield [pwd.getpwnam(name) for name in names]
    finally:
        for name in reversed(names):
            subprocess.run(["userdel", "-f", name], check=False, capture_output=True)


def within_reach(path, copy, account):
    """The checkout may be in a private folder too."""
    if subprocess.run(["test", "-x", path], user=account.pw_uid, check=False).returncode:
        return str(shutil.copytree(path, copy, ignore=shutil.ignore_patterns("playwright", "mypy*", "django")))
    return path


def install_for_all(folder, account):
    """The tests' own interpreter may be in root's home, where no other account can run it."""
    for python in (os.path.realpath(sys.executable), "/usr/bin/python{}.{}".format(*sys.version_info)):
        if not subprocess.run(["sh", "-c", f"test -x {python}"], user=account.pw_uid, check=False).returncode:
            subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
            paths = [str(Path(tockd.__file__).parents[1]), *(path for path in sys.path if path.endswith("-packages"))]
            paths = [within_reach(path, folder / f"copy{number}", account) for number, path in enumerate(paths)]
            (next(folder.glob("lib/*/site-packages")) / "tockd.pth").write_text("\n".join(paths))
            script = folder / "bin/tockd"
            script.write_text(f"#!{folder}/bin/python\nfrom tockd.cli.main import main\nraise SystemExit(main())\n")
            script.chmod(0o755)
            return str(script)
    return lacks("other accounts can run no Python of this version")


@pytest.fixture
def shared(accounts, monkeypatch):
    with tempfile.TemporaryDirectory() as name, ScratchSite(folder := Path(name), None, monkeypatch) as site:
        folder.chmod(0o755)
        monkeypatch.setattr(harness, "TOCKD", install_for_all(folder / "venv", accounts[0]))
        monkeypatch.setenv("TOCKD_SOCKET", f"{folder}/tockd.sock")
        site.client = tockd.connect()
        for account in accounts:
            site.client.call("user.add", {"name": account.pw_name, "role": "author", "account": account.pw_name})
        smtp = {"outbox": f"{folder}/outbox", "from": "tockd@example.org"}
        site.write("home/config.yaml", json.dumps({"account_files": f"{folder}/lent", "smtp": smtp}))
        site.write("app.py", APP)
        scheduler = site.spawn("serve", "--slots", "2")
        eventually(lambda: (folder / "tockd.sock").exists() or scheduler.poll() is not None, 20)
        yield site


def as_account(site, account, code):
    """Runs Python with a `client` as that account, and returns the runs whose ids it prints."""
    done = subprocess.run(
        [site.folder / "venv/bin/python", "-c", f"import tockd; client = tockd.connect()\n{code}"],
        env={"TOCKD_SOCKET": os.environ["TOCKD_SOCKET"]},
        user=account.pw_uid,
        group=account.pw_gid,
        extra_groups=[],
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr
    runs = [site.client.run(int(word)) for word in done.stdout.split()]
    site.client.wait(runs, timeout=30)
    return runs


def submit_as(site, account, *specs):
    return as_account(site, account, f"print(*(run.id for run in client.submit_many({list(specs)!r})))")


def test_each_job_runs_as_its_owner_and_reaches_only_its_own(shared, accounts):
    site, (ann, bob) = shared, accounts
    (outbox := site.folder / "outbox").mkdir()
    os.chown(outbox, ann.pw_uid, ann.pw_gid)
    identify = {"shell": '#!/bin/sh\necho $(id -un) $(id -Gn) $USER $HOME > /dev/stdout; tockd note data file "$0"'}
    for account, groups in ((ann, ann.pw_name), (bob, f"{bob.pw_name} {ann.pw_name}")):
        (run,) = submit_as(site, account, identify)
        assert run.log().decode() == f"{account.pw_name} {groups} {account.pw_name} {account.pw_dir}\n"
    assert site.client.submit({"shell": "id -u"}).wait(20).log() == b"0\n"

    bobs_notes = Path(run.data["file"]).with_name("notes")
    closed = [f"cat {site.home}/key", f"ls {site.folder}/lent", f"cat {bobs_notes}", "kill -0 $PPID"]
    runs = submit_as(site, ann, *({"shell": command} for command in closed))
    assert [b"denied" in run.log() or b"not permitted" in run.log() for run in runs] == [True] * len(closed)
    inside, missing, calling, held = submit_as(
        site,
        ann,
        {"shell": "ls", "dir": f"{site.home}/logs"},
        {"exec": ["no-such-program"]},
        {"shell": "tockd show $TOCKD_RUN_ID --json"},
        {"python": "app:held"},
    )
    assert "cannot enter the folder" in inside.error
    assert (missing.exit_code, missing.error) == (127, "no-such-program: no such program")
    assert json.loads(calling.log())["owner"] == ann.pw_name
    assert [path for path in held.result() if not path.startswith(("pipe:", "socket:"))] == ["/dev/null"]

    job = {"python": "app:who", "on_lost": "retry"}
    block = submit_as(site, ann, *[job | {"args": [0]}] * 100, *(job | {"args": [number]} for number in range(30)))
    seen = [(run["result"], run["data"]["number"], run["attempt"]) for run in block[100:]]
    assert seen == [(None if number == 10 else ann.pw_uid, number, 1) for number in range(30)]
    assert submit_as(site, bob, job | {"args": [0]})[0].result() == bob.pw_uid

    query = {"db": "sqlite://", "query": "SELECT 7 AS n"}
    steps = [
        {"name": "export", "sql": query | {"format": "csv"}},
        {"exec": ["cat", "{{ steps.export.file }}"]},
        {"foreach": query | {"chunk": 1}, "shell": "cat $TOCKD_INPUT"},
    ]
    (flow,) = submit_as(site, ann, {"steps": steps})
    assert (flow.state, flow.log().split()[-2:]) == ("succeeded", [b"7", b'[{"n":7}]']), flow.error
    (exported,) = (site.folder / "lent").glob("*/export.csv")
    assert exported.stat().st_uid == ann.pw_uid
    site.tockd("rm", flow.id)
    eventually(lambda: not exported.parent.exists(), 10)

    hook = {"on": "succeeded", "mail": {"to": "ops@example.org", "subject": "done"}}
    submit_as(site, ann, {"shell": "true", "hooks": [hook]})
    assert eventually(lambda: list(outbox.glob("*.eml")), 10)[0].stat().st_uid == ann.pw_uid

    batch = """
client.apply({"name": "report", "python": "app:report"})
with client.batch(report_to="report") as batch:
    batch.submit_many([{"python": "os:getuid", "on_lost": "retry"}] * 5001)
"""
    as_account(site, ann, batch)
    assert site.client.run(eventually(lambda: site.client.runs(job="report"))[0]["id"]).result(20) == 5001


def test_what_an_account_hands_to_root_is_checked(tmp_path):
    relay = Relay()
    bad = [b"{}", b"[8,1,1,null,null]", b'[7,1,1,"{",null]', b'[7,"x",1,null,null]', b'[7,1,1,null,{"cause":"lost"}]']
    os.write(relay.slot, b"\n".join([*bad, b'[7,1,2,"3",null]', b"[7,"]))
    assert relay.outcomes([7]) == [[7, 1, 2, "3", None]]
    os.close(relay.pipe)
    os.close(relay.slot)

    (tmp_path / "lent").mkdir()
    (tmp_path / "step").symlink_to(tmp_path / "lent")
    (tmp_path / "private").write_text('{"n":1}\n')
    (tmp_path / "lent/rows.jsonl").symlink_to(tmp_path / "private")
    assert not take_back_rows(f"{tmp_path}/step/rows.jsonl")


def test_an_installation_that_accounts_cannot_read_is_named(shared, accounts):
    site, venv = shared, shared.folder / "venv"
    assert "closed to" not in site.tockd("doctor", status=None).stdout
    (packages := next(venv.glob("lib/*/site-packages"))).chmod(0o700)
    job = {"mail": {"to": "ops@example.org", "subject": "a", "text": "b"}, "dir": "/"}
    site.client.apply({"name": "send", "account": accounts[0].pw_name, **job})
    error = site.client.trigger("send").wait(20).error
    assert f'{packages}: tockd is installed where the account "{accounts[0].pw_name}" cannot read it' in error
    assert f'{packages} is closed to "{accounts[0].pw_name}"' in site.tockd("doctor", status=1).stdout
