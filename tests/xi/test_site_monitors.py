"""`btfilemon`, and the keys of a watch that it uses."""

import os
import re
import subprocess

import pytest
from harness import eventually
from watch.test_scanner import Watcher
from xi.site_kit import command_line, own_defaults, xi  # noqa: F401

ODD_NAME = "-a b;$(touch made){{ x }}.go"


def test_monitors_are_stored_outlast_a_restart_and_pass_names_as_data(sqlite_site):
    site = sqlite_site
    scheduler, inbox = site.serve(), site.write("in {{/old.go", "12345").parent
    script = site.write("act.sh", f'IFS="|"; echo "$*" >> {site.folder}/by-script\n')
    script.chmod(0o755)
    for _ in range(2):
        xi("btfilemon", "-d", "-D", inbox, "-p", "*.go,*.start", "-A", "-R", "-X", script)
    xi("btfilemon", "-dD", inbox, "-s", "old.go", "-e", "-G", "1", "-S", "-X", script)
    xi(
        "btfilemon",
        "-drD",
        inbox,
        "-c",
        "echo '%f left' %d >> $LOG",
        env=os.environ | {"LOG": f"{site.folder}/by-command"},
    )
    for words, status in (("-d", 2), ("-dX absent", 19), ("-dD absent -c:", 5), ("-dRLc:", 2), ("-dG x -c:", 2)):
        xi("btfilemon", *words.split(), status=status)
    (settled,) = eventually(lambda: site.lines("by-script"))
    assert re.fullmatch(rf"old\.go\|{re.escape(str(inbox))}\|5\|\d{{4}}/\d\d/\d\d\|\d\d:\d\d:\d\d", settled)
    assert len(xi("btfilemon", "-l").splitlines()) == 2

    scheduler.terminate()
    scheduler.wait()
    site.write(f"in {{{{/below/{ODD_NAME}", "abc")
    site.write("in {{/LOUD.GO", "")
    (inbox / "old.go").unlink()
    site.serve()
    assert eventually(lambda: site.lines("by-script")[1:]) == [f"./{ODD_NAME}|{inbox}/below|3"]
    assert eventually(lambda: site.lines("by-command")) == [f"old.go left {inbox}"]
    assert not list(site.folder.rglob("made"))

    def stored():
        return len(site.client.call("job.list"))

    staying = [
        command_line("btfilemon", *words, "-c", "echo saw %f") for words in (["-S", "-s", "one"], ["-s", "none"])
    ]
    once, endless = (subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for words in staying)
    eventually(lambda: stored() == 5)
    site.write("one", "")
    assert (once.communicate()[0], once.returncode) == ("saw one\n", 0)
    endless.terminate()
    endless.communicate()
    xi("btfilemon", "-k", site.folder)
    assert stored() == 3
    xi("btfilemon", "-K")
    assert (stored(), len(site.lines("by-script"))) == (0, 2)


@pytest.mark.parametrize(
    ("settle_on", "put_off_by"),
    [("size", "grow"), ("write", "grow write"), ("change", "grow write chmod"), ("read", "grow write chmod read")],
)
def test_a_file_settles_when_what_is_watched_has_stopped(sqlite_site, settle_on, put_off_by):
    watcher = Watcher(sqlite_site, {"settle": 10, "settle_on": settle_on})
    watcher.put("grow", "write", "chmod", "read")
    os.utime(watcher.inbox / "read", (0, os.stat(watcher.inbox / "read").st_mtime))  # so that reading is recorded
    assert watcher.after(6) == []
    eventually(lambda: sqlite_site.write("tick", "").stat().st_ctime_ns > (watcher.inbox / "read").stat().st_ctime_ns)
    watcher.put("grow", text="xx")
    watcher.put("write", text="y")
    (watcher.inbox / "chmod").chmod(0o600)
    (watcher.inbox / "read").read_text()
    assert set(watcher.after(6)) == {"grow", "write", "chmod", "read"} - set(put_off_by.split())
    assert set(watcher.after(6)) == set(put_off_by.split())
    watcher.put("write", text="z")
    assert watcher.fired() == ["write"] * (settle_on != "size")


def test_exact_names_that_arrive_only_once(sqlite_site):
    watcher = Watcher(sqlite_site, {"pattern": "*a*", "exact": True, "again": False, "recursive": True})
    watcher.put("A", ".hidden/a", "a.tmp")
    assert sorted(watcher.fired()) == [".hidden/a", "a.tmp"]
    watcher.put("a.tmp", text="more")
    assert watcher.fired() == []
    (watcher.inbox / "a.tmp").unlink()
    assert watcher.fired() == []
    watcher.put("a.tmp")
    assert watcher.fired() == ["a.tmp"]


def test_a_watch_that_fires_once_leaves_the_other_files_for_later(sqlite_site):
    watcher = Watcher(sqlite_site, {"once": True})
    watcher.put("a", "b")
    assert watcher.fired() == ["a"]
    sqlite_site.client.call("job.pause", {"name": "w", "paused": False})
    watcher.restart()
    assert watcher.fired() == ["b"]
