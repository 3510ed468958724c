"""A worker: takes one order at a time from its engine, and outlives that engine if an order is in hand."""

import os
import socket

from tockd.worker import processes
from tockd.worker.accounts import Account
from tockd.worker.attempt import Order, cannot_start, now, write_file
from tockd.worker.files import WorkerFiles
from tockd.worker.function_runner import FunctionRunner
from tockd.worker.journal import Journal
from tockd.worker.notebook import NOTES_VARIABLE, Notebook
from tockd.worker.process_runner import ProcessRunner
from tockd.worker.recorder import Masks
from tockd.worker.station import Station


def work(engine: socket.socket, listener: socket.socket, journal_descriptor: int, files: WorkerFiles) -> None:
    """An engine gives a worker either commands or one interpreter's functions, and all for one account."""
    os.setsid()
    processes.become_subreaper()
    station = Station(engine, listener)
    while station.attached and not station.orders:
        station.wait()
    if not station.orders:
        return
    fault = _settle_in(station, files, station.orders[0])
    journal = Journal(journal_descriptor, Notebook(files.notes))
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
        if fault:
            journal.end([order["ids"][0], now(), now(), None, cannot_start(fault, order)], retiring=True)
            return
        order["env"][NOTES_VARIABLE] = files.notes
        if "params" in order:
            write_file(files.params, order["params"].encode(), station.account)
            order.get("run_env", order["env"])["TOCKD_PARAMS"] = files.params
        if "input" in order:
            write_file(files.input, order["input"].encode(), station.account)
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


def _settle_in(station: Station, files: WorkerFiles, first: Order) -> OSError | None:
    if "account" in first:
        station.work_for(account := Account(*first["account"]))
        try:
            files.move_out(account)
            write_file(files.notes, b"", account)
        except OSError as error:
            return error
    return None
