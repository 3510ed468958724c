import os
import signal

from faults.test_blocks import SIZE, TROUBLED, executed, stalled_block, thaw
from faults.tools import await_death, ending, freeze, kill, noted, parent_of


def test_a_caller_that_outlives_its_worker_leaves_alone_what_was_given_back(sqlite_site):
    site = sqlite_site
    scheduler = site.serve("--slots", 1)
    runs, worker = stalled_block(site)
    caller, _ = noted(site, "stalled")
    thaw(worker, runs[TROUBLED])
    freeze(scheduler.pid)  # or it would end the orphan
    kill(parent_of(worker), worker)
    site.write("go", "")
    await_death(caller)
    os.kill(scheduler.pid, signal.SIGCONT)
    assert [ending(run, "state", "attempt") for run in runs] == [("succeeded", 1)] * SIZE
    assert sorted(executed(site)) == list(range(SIZE))
