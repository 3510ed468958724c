"""Runs one command to its end."""

import os
from pathlib import Path

from tockd.worker import attempt, processes
from tockd.worker.attempt import Ending, Order
from tockd.worker.journal import Journal
from tockd.worker.recorder import Recorder
from tockd.worker.station import Station


class ProcessRunner:
    def __init__(self, station: Station, journal: Journal, script_path: str) -> None:
        self._station = station
        self._journal = journal
        self._script = Path(script_path)

    def run(self, order: Order) -> bool:
        """Returns whether the job left processes that are to be kept."""
        station, run_id = self._station, order["ids"][0]
        recorder = Recorder(order, run_id)
        station.on_output = lambda pipe: recorder.write(station.read(pipe), is_apart=pipe == station.errors)
        started = attempt.now()
        try:
            self._spawn(order)
        except OSError as error:
            ending = attempt.cannot_start(error, order)
        else:
            ending = self._supervise(order, run_id)
        station.drain_output()
        recorder.add_output_to(ending)
        if not station.has_children:  # what is kept may go on writing to the log
            attempt.warn(ending, recorder.close())
            if "script" in order:
                self._script.unlink(missing_ok=True)
        self._journal.end([run_id, started, attempt.now(), None, ending], retiring=station.has_children)
        return station.has_children

    def _spawn(self, order: Order) -> None:
        argv = order["argv"]
        stdin = self._nameless_file(order["stdin"]) if "stdin" in order else None
        try:
            if "script" in order:
                attempt.write_file(str(self._script), os.fsencode(order["script"]), self._station.account)
                argv = [*argv, str(self._script), *order["arguments"]]
            self._station.spawn(argv, order["dir"], order["env"], errors_apart="capture" in order, stdin=stdin)
        finally:
            if stdin is not None:
                os.close(stdin)

    def _nameless_file(self, text: str) -> int:
        """Not a pipe, which would have to be fed while the job runs."""
        attempt.write_file(str(self._script), os.fsencode(text), self._station.account)
        descriptor = os.open(self._script, os.O_RDONLY)
        self._script.unlink()
        return descriptor

    def _supervise(self, order: Order, run_id: int) -> Ending:
        station = self._station
        self._journal.process(station.main_pid, processes.ticks_since_boot(), station.output_inode)
        deadline = attempt.deadline_of(order)
        while station.main_status is None:
            if stop := attempt.reason_to_stop(station, run_id, deadline):
                station.end_children(order["grace"], attempt.first_signal(order, stop))
                return attempt.exit_of(station.main_status) | {"error": None} | stop
            station.wait(deadline)
        ending = attempt.exit_of(station.main_status)
        attempt.end_leftovers(station, order, ending)
        return ending
