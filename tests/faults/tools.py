"""Ways to cause faults, and to read the evidence that jobs leave."""

import contextlib
import os
import signal
from pathlib import Path

import apsw
import psycopg
from harness import eventually, is_alive

# Shorter than the harness's, for conditions that a known kind of fault makes false for ever.
PATIENCE = 20

AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"
# Says who it is, waits for the file `go`, and exits with a code that nothing else would give.
GATED = f"echo before; echo $$ $PPID >> started; {AWAIT_GO}; echo after; exit 7"
# Three children that a signal to the shell or its group would miss. Each notes its id once it is set up.
STUBBORN_TREE = """
    sh -c 'echo $$ >> tree; exec sleep 601' &
    sh -c 'trap "" TERM; echo $$ >> tree; exec sleep 602' &
    setsid sh -c 'echo $$ >> tree; exec sleep 603' &
    wait
"""


def noted(site, name, count=1):
    """Waits for `count` lines in the file, and returns every number on them."""
    eventually(lambda: len(site.lines(name)) >= count, PATIENCE)
    return [int(word) for line in site.lines(name)[:count] for word in line.split()]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def await_death(*pids):
    eventually(lambda: not any(map(is_alive, pids)), PATIENCE)


def kill(*pids):
    """All at once: none of them gets to react to another's death."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    await_death(*pids)


def crash(process):
    process.kill()
    process.wait()


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())


def warm_worker(site):
    """The id of an idle worker, which on one slot gets the next command."""
    return int(site.client.submit({"shell": "echo $PPID"}).wait(PATIENCE).log())


def ending(run, *fields):
    view = run.wait(PATIENCE).info()
    return tuple(view[field] for field in fields)


def tamper(site, sql):
    """Changes the store behind tockd's back."""
    if site.url:
        with psycopg.connect(site.url, options="-c search_path=tockd") as db:
            db.execute(sql)
    else:
        with contextlib.closing(apsw.Connection(str(site.home / "tockd.db"))) as db:
            db.set_busy_timeout(PATIENCE * 1000)
            db.execute(sql)
