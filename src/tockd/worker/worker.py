"""A worker: takes one order at a time from its engine, and outlives that engine if an order is in hand."""

import os
import socket

from tockd.worker import processes
from tockd.worker.attempt import write_file
from tockd.worker.files import WorkerFiles
from tockd.worker.function_runner import FunctionRunner
from tockd.worker.journal import Journal
from tockd.worker.notebook import NOTES_VARIABLE, Notebook
from tockd.worker.process_runner import ProcessRunner
from tockd.worker.recorder import Masks
from tockd.worker.station import Station


def work(engine: socket.socket, listener: socket.socket, journal_descriptor: int, files: WorkerFiles) -> None:
    """An engine gives a worker either commands or one interpreter's functions, never both."""
    os.setsid()
    processes.become_subreaper()
    station, journal = Station(engine, listener), Journal(journal_descriptor, Notebook(files.notes))
    commands, functions = ProcessRunner(station, journal, files.script), FunctionRunner(station, journal, files.journal)
    last_token = None
    masks = Masks()
    while station.orders or station.attached:
        if not station.orders:
            station.wait()
            continue
        order = station.orders.popleft()
        if order["token"] == last_token:
            continue
        last_token = order["token"]
        station.begin(last_token)
        journal.begin(order)
        order["masker"] = masks.for_order(order)
        order["env"][NOTES_VARIABLE] = files.notes
        if "params" in order:
            write_file(files.params, order["params"].encode())
            order.get("run_env", order["env"])["TOCKD_PARAMS"] = files.params
        if "input" in order:
            write_file(files.input, order["input"].encode())
            order.get("run_env", order["env"])["TOCKD_INPUT"] = files.input
        leftovers_kept = (functions if "function" in order else commands).run(order)
        station.ring()
        if not station.attached:
            os.fsync(journal_descriptor)  # it may be long before a scheduler reads it
        if leftovers_kept:
            # They would be mistaken for the next run's processes, so this worker stays only to log their output.
            station.hang_up()
            while station.has_children:
                station.wait()
            station.drain_output()
            return
        station.on_output = station.read
    functions.dismiss_caller()
