"""Real Unix accounts on one scheduler."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile

import pytest
from harness import PATIENCE, lacks

# The interpreter may be where only root can read, so the command is loaded before it becomes the account.
AS_ACCOUNT = """
import difflib, encodings.utf_8_sig, importlib, locale, os, pkgutil, pwd, shlex, shutil, sys, textwrap
import tockd.cli.main, tockd.cli.command, tockd.client.following, tockd.client.waiting
for name in ("submit", "runs", "logs", "control", "sharing"):
    importlib.import_module(f"tockd.cli.{name}")
if os.environ.get("SCHEDULER_IS_DOWN"):
    import tockd.engine.site, tockd.ops.service
account = pwd.getpwnam(sys.argv.pop(1))
os.setgroups([]), os.setgid(account.pw_gid), os.setuid(account.pw_uid)
sys.exit(tockd.cli.main.main())
"""


@pytest.fixture
def accounts():
    if os.geteuid() or not shutil.which("useradd"):
        lacks("this needs root and useradd")
    names, made = [f"tockd-test-{os.getpid()}-{letter}" for letter in "abc"], []
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        try:
            for name in names:
                subprocess.run(["useradd", "-l", "-m", "-d", f"{folder}/{name}", name], check=True)
                made.append(name)
            yield folder, names
        finally:
            for name in made:
                subprocess.run(["userdel", "-f", name], check=True)


def test_two_accounts_cannot_read_or_control_each_others_private_runs(accounts, sqlite_site, monkeypatch):
    (folder, (ada, bo, stranger)), site = accounts, sqlite_site
    monkeypatch.setenv("TOCKD_SOCKET", f"{folder}/tockd.sock")
    scheduler = site.serve()

    def tockd(account, *arguments, status=0, **more):
        home = pwd.getpwnam(account).pw_dir
        environment = {"HOME": home, "PATH": os.defpath, "TOCKD_SOCKET": os.environ["TOCKD_SOCKET"], **more}
        command = [sys.executable, "-c", AS_ACCOUNT, account, *map(str, arguments)]
        done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).strip()

    for account in (ada, bo):
        site.tockd("user", "add", account, "--role", "author", "--account", account)
    assert "may not use this scheduler" in tockd(stranger, "ls", status=3)
    runs = {one: tockd(one, "submit", "--mode", "private", "--hold", "--", "id -un") for one in (ada, bo)}
    for owner, other in ((ada, bo), (bo, ada)):
        for command in ("show", "logs", "wait", "release", "cancel", "rm"):
            assert tockd(other, command, runs[owner], status=4) == f"tockd: there is no run {runs[owner]}"
        assert [run["id"] for run in json.loads(tockd(other, "ls", "--json"))] == [int(runs[other])]
        tockd(owner, "release", runs[owner])
        tockd(owner, "wait", runs[owner])
        assert tockd(owner, "logs", runs[owner]) == owner
    tockd(ada, "share", "run", runs[ada], "--mode", "others=read")
    assert tockd(bo, "logs", runs[ada]) == ada
    shared = next(event for event in site.json("events") if event["what"] == "run.shared")
    assert shared["by"] == ada
    assert shared["via"].startswith(f"socket uid={pwd.getpwnam(ada).pw_uid} pid=")

    scheduler.terminate()
    scheduler.wait()
    assert "no scheduler answers" in tockd(ada, "submit", "true", status=5, SCHEDULER_IS_DOWN="1")
    assert not os.path.exists(f"{folder}/{ada}/.local")
    assert site.tockd("ls", "--count").stdout == "2\n"
