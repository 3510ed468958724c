"""A worker and its caller append to one journal, and a full disk can cut either's write at any byte."""

import os
import resource

import pytest
from faults.tools import await_death, ending, noted, warm_worker

from tockd.worker import caller
from tockd.worker.journal import Account, Journal
from tockd.worker.notebook import Notebook

OUTCOME = b'[7,100,200,"[1,\\"a\\"]",{"output":"b"}]\n'


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_write_that_is_cut_short_spoils_no_other(tmp_path, monkeypatch, is_killed):
    descriptor = os.open(tmp_path / "journal", os.O_RDWR | os.O_CREAT | os.O_APPEND)
    journal, write = Journal(descriptor, Notebook(str(tmp_path / "notes"))), os.write

    def room_is_made(_):
        journal.hold(7, 150)
        if is_killed:
            raise SystemExit

    for room in range(1, len(OUTCOME)):

        def write_what_fits(descriptor, data, room=room):
            monkeypatch.setattr(os, "write", write)
            return write(descriptor, data[:room])

        journal.begin({"token": f"t{room}", "ids": [7], "masker": None})
        monkeypatch.setattr(caller.time, "sleep", room_is_made)
        monkeypatch.setattr(os, "write", write_what_fits)
        try:
            caller.append_lines(descriptor, OUTCOME)
        except SystemExit:
            assert is_killed
        journal.end(None, retiring=False)
        account = Account(descriptor, 0, f"t{room}")
        assert account.outcomes == ({} if is_killed else {7: [7, 100, 200, '[1,"a"]', {"output": "b"}]})
        assert (account.notes["holding"], account.notes["end"]) == (7, True)
    os.close(descriptor)


def test_a_timeout_applies_while_the_journal_has_no_room(sqlite_site):
    site = sqlite_site
    site.serve("--slots", 1)
    worker = warm_worker(site)
    (journal,) = (site.home / "workers").glob("*.journal")
    room = len('\n{"begin":"0123456789abcdef","version":1}\n')
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (journal.stat().st_size + room, resource.RLIM_INFINITY))
    run = site.client.submit({"shell": "echo $$ > started; exec sleep 600", "timeout": "2s"})
    await_death(*noted(site, "started"))
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert ending(run, "state", "reason") == ("aborted", "timeout")
