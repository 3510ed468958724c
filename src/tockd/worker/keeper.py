"""The workers' parent: a small process that forks them, and ends the job of one that is killed.

It shares the lock on each worker's journal, and lets go only when that worker's orphans are gone. An engine that
gets the lock therefore knows that the job is over. The keeper stays for as long as its engine or any worker does.
"""

import contextlib
import os
import select
import signal
import socket
import sys
import time
import traceback

from tockd.worker import processes
from tockd.worker.files import WorkerFiles
from tockd.worker.journal import VERSION
from tockd.worker.worker import work

REQUEST_BYTES = 64


class Keeper:
    def __init__(self, engine: socket.socket, folder: str) -> None:
        self._engine = engine
        self._folder = folder
        self._journals: dict[int, int] = {}  # by worker's pid
        self._child_signals = processes.child_signal_pipe()

    def serve(self) -> None:
        watched = [self._child_signals, self._engine.fileno()]
        while self._journals or self._engine.fileno() in watched:
            ready = select.select(watched, [], [])[0]
            if self._child_signals in ready:
                os.read(self._child_signals, 4096)
                self._bury_workers()
            if self._engine.fileno() in ready and not self._fork_worker():
                watched.remove(self._engine.fileno())

    def _fork_worker(self) -> bool:
        name, descriptors, _, _ = socket.recv_fds(self._engine, REQUEST_BYTES, 3)
        if not name:
            return False
        line, listener, journal = descriptors
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        try:
            if not (pid := os.fork()):
                self._become_worker(name.decode().strip(), line, listener, journal)
            self._journals[pid] = journal
        except OSError:  # out of processes: the engine sees the line close, and takes its claim back
            self._log_fault()
            os.close(journal)
        os.close(line)
        os.close(listener)
        return True

    def _become_worker(self, name: str, line: int, listener: int, journal: int) -> None:
        status = 1
        try:
            self._engine.close()
            for descriptor in (*self._journals.values(), self._child_signals, signal.set_wakeup_fd(-1)):
                os.close(descriptor)
            work(socket.socket(fileno=line), socket.socket(fileno=listener), journal, WorkerFiles(self._folder, name))
            status = 0
        except BaseException:
            self._log_fault()
        finally:
            os._exit(status)

    def _log_fault(self) -> None:
        """By its name, as the log may have been rotated since this process began."""
        with contextlib.suppress(OSError), open(f"{os.path.dirname(self._folder)}/scheduler.log", "a") as log:
            traceback.print_exc(file=log)

    def _bury_workers(self) -> None:
        released: list[int] = []
        orphans_likely = False
        while True:
            ended = {pid: status for pid, status in processes.reap()[0].items() if pid in self._journals}
            released += map(self._journals.pop, ended)
            orphans_likely = orphans_likely or any(ended.values())
            orphans = processes.descendants(os.getpid(), sparing=self._journals) if orphans_likely else []
            if not orphans:
                break
            processes.signal_all(orphans, signal.SIGKILL)
            time.sleep(0.005)
        for journal in released:
            os.close(journal)


def main() -> None:
    if sys.argv[3] != str(VERSION):
        sys.exit("tockd was replaced under its scheduler, and their workers differ: restart the scheduler")
    processes.become_subreaper()
    engine = socket.socket(fileno=int(sys.argv[1]))
    engine.set_inheritable(False)
    Keeper(engine, sys.argv[2]).serve()
