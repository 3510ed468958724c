"""Real files and a real store, with the test deciding when to look and how much time has passed."""

import errno
import json
import os
import shutil
import threading
import time

import pytest

from tockd.engine.site import Site
from tockd.model.identity import SCHEDULER
from tockd.model.watch import Watch
from tockd.store.connection import Access
from tockd.triggers import scanner
from tockd.triggers.ledger import Ledger
from tockd.wire.errors import Conflict, Invalid
from tockd.wire.home import Home


class Watcher:
    def __init__(self, site, *watches):
        self.site, self.now = site, 0.0
        self.inbox = site.folder / "in"
        self.inbox.mkdir(exist_ok=True)
        self.last_run = 0
        self.store(*watches)

    def store(self, *watches):
        watches = [{"dir": str(self.inbox), **watch} for watch in watches or [{}]]
        self.site.client.call("job.apply", {"jobs": [{"job": {"name": "w", "watch": watches, "shell": "true"}}]})
        self.restart()

    def restart(self):
        (listener,) = self.site.client.call("job.listeners")
        watches = [Watch.model_validate(watch) for watch in listener["settings"]["watches"]]
        ledger = Ledger(self.site.client, "w", watches)
        stored_at = listener["settings"]["stored_at"]
        self.scanner = scanner.Scanner("w", watches, stored_at, ledger, threading.Event(), lambda: self.now)

    def put(self, *names, text="x"):
        for name in names:
            (self.inbox / name).parent.mkdir(parents=True, exist_ok=True)
            (self.inbox / name).write_text(text)

    def after(self, seconds, thorough=True):
        """The files of the runs that a look, and then that much time, bring. A deletion has "-" before it."""
        self.scanner.look(thorough=thorough)
        self.scanner.record_settled()
        self.now += seconds
        self.scanner.record_settled()
        return self.new_runs()

    def fired(self):
        return self.after(60)

    def new_runs(self):
        store = Site(Home(self.site.home), self.site.url)
        sql = "SELECT id, payload FROM runs WHERE id > ? ORDER BY id"
        rows = store.transact(Access.READ, SCHEDULER, lambda tx: tx.db.rows(sql, self.last_run))
        store.database.close()
        self.last_run = rows[-1][0] if rows else self.last_run
        triggers = [json.loads(payload) for _, payload in rows]
        return ["-" * (one["event"] == "deletion") + os.path.relpath(one["file"], self.inbox) for one in triggers]


BOTH = {"on": ["arrival", "deletion"]}


def test_a_file_fires_only_after_it_has_stopped_changing(sqlite_site):
    watcher = Watcher(sqlite_site)
    for size in range(1, 5):
        watcher.put("a.csv", text="x" * size)
        assert watcher.after(4) == []
    assert watcher.after(1.5) == ["a.csv"]
    assert watcher.fired() == []


def test_a_write_that_no_look_saw_still_restarts_the_wait(sqlite_site):
    watcher = Watcher(sqlite_site)
    watcher.put("a.csv")
    assert watcher.after(1) == []
    watcher.put("a.csv", text="more")
    watcher.now += 60
    watcher.scanner.record_settled()
    assert watcher.new_runs() == []
    assert watcher.fired() == ["a.csv"]


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("*", ["B.CSV", "a.csv", "e.txt"]),
        ("*.csv", ["B.CSV", "a.csv"]),
        (["*.tmp", "e.*"], ["d.TMP", "e.txt"]),
        (".*", [".hidden.csv"]),
        ("~$*", ["~$a.csv"]),
    ],
)
def test_partial_names_need_a_pattern_that_spells_them(sqlite_site, pattern, wanted):
    watcher = Watcher(sqlite_site, {"pattern": pattern})
    watcher.put("a.csv", "B.CSV", ".hidden.csv", "~$a.csv", "c.csv.part", "d.TMP", "e.txt", "e.crdownload", "sub/f.csv")
    os.mkfifo(watcher.inbox / "pipe.csv")
    assert sorted(watcher.fired()) == wanted


@pytest.mark.parametrize(
    ("marker", "file"),
    [(".done", "a.csv.done"), (".done", "A.DONE"), ("{stem}.ok", "a.ok"), ("go-{name}", "go-a.csv"), ("GO", "GO")],
)
def test_a_file_waits_for_its_marker(sqlite_site, marker, file):
    watcher = Watcher(sqlite_site, {"marker": marker, **BOTH})
    watcher.put("a.csv")
    assert watcher.fired() == []
    watcher.put(file)
    assert watcher.after(60, thorough=False) == ["a.csv"]
    (watcher.inbox / file).unlink()
    assert watcher.fired() == []


def test_each_version_fires_once(site):
    watcher = Watcher(site, {}, {"pattern": "*.csv"})
    file = watcher.inbox / "a.csv"
    watcher.put("a.csv")
    assert watcher.fired() == ["a.csv"]
    file.chmod(0o600)
    os.link(file, site.folder / "kept")
    assert watcher.fired() == []
    watcher.store({"settle": "1s"})
    assert watcher.fired() == []
    watcher.put("a.csv", text="longer")
    assert watcher.fired() == ["a.csv"]
    file.rename(site.folder / "away")
    assert watcher.fired() == []
    (site.folder / "away").rename(file)
    assert watcher.fired() == ["a.csv"]


def test_a_copy_with_the_same_size_and_time_is_a_new_version(sqlite_site):
    watcher = Watcher(sqlite_site)
    source = sqlite_site.write("source", "x")
    for _ in range(3):
        (watcher.inbox / "a").unlink(missing_ok=True)
        time.sleep(0.02)  # one tick of the clock that dates files
        shutil.copy2(source, watcher.inbox / "a")
        watcher.restart()
        assert watcher.fired() == ["a"]


def test_of_two_nodes_one_fires(site):
    one, other = Watcher(site, BOTH), Watcher(site, BOTH)
    for act, wanted in [(lambda: one.put("a"), "a"), ((one.inbox / "a").unlink, "-a"), (lambda: one.put("a"), "a")]:
        act()
        other.after(0)
        assert one.fired() == other.fired() == [wanted]
        assert one.fired() == other.fired() == []


def test_any_name_is_remembered(site):
    watcher = Watcher(site, {"recursive": True, **BOTH})
    deep = "/".join(os.urandom(100).hex() for _ in range(17))
    names = sorted([os.fsdecode(b"caf\xe9"), "caf%E9", "café", "two\nlines", f"{deep}/a b"])
    watcher.put(*names)
    assert sorted(watcher.fired()) == names
    watcher.restart()
    assert watcher.fired() == []
    for name in names:
        (watcher.inbox / name).unlink()
    watcher.restart()
    assert sorted(watcher.fired()) == [f"-{name}" for name in names]


def test_a_burst_fires_oldest_first_and_is_remembered_past_one_page(sqlite_site):
    watcher = Watcher(sqlite_site)
    names = [f"{number:04}" for number in range(5100)]
    watcher.put(*names)
    for number, name in enumerate(names):
        os.utime(watcher.inbox / name, (0, 2000 if number < 100 else 1000))
    assert watcher.fired() == names[100:] + names[:100]
    watcher.restart()
    assert watcher.fired() == []


def test_a_file_waits_for_an_older_one_that_was_found_just_after_it(sqlite_site):
    watcher = Watcher(sqlite_site)
    watcher.put("new")
    assert watcher.after(0.3) == []
    watcher.put("old")
    os.utime(watcher.inbox / "old", (0, 1000))
    assert watcher.after(4.8) == []
    assert watcher.after(0.3) == ["old", "new"]


@pytest.mark.parametrize(("watch", "old"), [({}, ["old"]), ({"existing": False}, [])])
def test_files_that_came_before_the_first_look_fire(sqlite_site, watch, old):
    for name in ("in/old", "elsewhere/moved", "elsewhere/batch/inner"):
        sqlite_site.write(name, "x")
    time.sleep(0.05)
    watcher = Watcher(sqlite_site, {"recursive": True, **watch})
    watcher.put("new")
    for name in ("moved", "batch"):
        (sqlite_site.folder / "elsewhere" / name).rename(watcher.inbox / name)
    assert sorted(watcher.fired()) == ["batch/inner", "moved", "new", *old]
    watcher.restart()
    assert watcher.fired() == []


def test_a_watch_for_deletions_alone(sqlite_site):
    watcher = Watcher(sqlite_site, {"on": "deletion", "recursive": True})
    watcher.put("lock", "sub/deeper/a")
    assert watcher.after(0) == []
    (watcher.inbox / "lock").unlink()
    shutil.rmtree(watcher.inbox / "sub")
    assert watcher.fired() == ["-lock", "-sub/deeper/a"]
    assert watcher.fired() == []
    assert list(watcher.scanner.folders) == [str(watcher.inbox)]


def test_a_missing_folder_is_no_deletion(sqlite_site):
    watcher = Watcher(sqlite_site, {"recursive": True, **BOTH})
    watcher.put("a", "sub/b")
    assert len(watcher.fired()) == 2
    away = watcher.inbox.rename(sqlite_site.folder / "away")
    assert watcher.fired() == []
    watcher.restart()
    assert watcher.fired() == []
    (away / "a").unlink()
    away.rename(watcher.inbox)
    assert watcher.fired() == ["-a"]


def test_an_unreadable_folder_is_no_deletion(sqlite_site, monkeypatch):
    watcher = Watcher(sqlite_site, {"recursive": True, **BOTH})
    watcher.put("sub/a")
    assert watcher.fired() == ["sub/a"]
    scandir = os.scandir

    def refusing(path):  # no mode keeps root out
        if str(path).endswith("/sub"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        watcher.put("b", "sub/c")
        assert watcher.fired() == ["b"]
    assert watcher.fired() == ["sub/c"]


def test_the_empty_folder_that_an_unmounted_disk_leaves_is_no_deletion(sqlite_site, monkeypatch):
    watcher = Watcher(sqlite_site, BOTH)
    monkeypatch.setattr(scanner, "is_mount", lambda path: os.path.exists(f"{path}/.disk"))
    watcher.put("a", ".disk")
    assert watcher.fired() == ["a"]
    disk = watcher.inbox.rename(sqlite_site.folder / "disk")
    watcher.inbox.mkdir()
    watcher.restart()
    assert watcher.fired() == []
    disk.rename(watcher.inbox)
    assert watcher.fired() == []


def test_links_to_files_count_and_loops_do_no_harm(sqlite_site):
    watcher = Watcher(sqlite_site, {"recursive": True})
    watcher.put("sub/a", ".git/b")
    for name, target in {"sub/up": "..", "self": "self", "dangling": "nothing", "link": "sub/a"}.items():
        (watcher.inbox / name).symlink_to(target)
    assert sorted(watcher.fired()) == ["link", "sub/a"]


def test_a_paused_job_keeps_its_files_for_later(sqlite_site):
    watcher = Watcher(sqlite_site)
    watcher.put("a")
    sqlite_site.client.call("job.pause", {"name": "w", "paused": True})
    with pytest.raises(Conflict):
        watcher.fired()
    sqlite_site.client.call("job.pause", {"name": "w", "paused": False})
    assert watcher.fired() == ["a"]


@pytest.mark.parametrize(
    ("watch", "words"),
    [
        ({"pattern": "sub/*.csv"}, 'put the folder in "dir"'),
        ({"marker": "{file}.ok"}, "{stem}.ok"),
        ({"marker": "{name}"}, "wants a suffix"),
        ({"on": "arival"}, "arrival"),
        ({"setle": "1s"}, 'did you mean "settle"'),
    ],
)
def test_a_bad_watch_is_refused(sqlite_site, watch, words):
    with pytest.raises(Invalid) as refusal:
        Watcher(sqlite_site, watch)
    assert words in str(refusal.value)
