"""The engine's workers: which are busy, which are idle, and which have news."""

import itertools
import logging
import select
import time
from collections.abc import Iterator

from tockd.engine.hiring import Hiring
from tockd.engine.launches import Order
from tockd.engine.pace import Pace
from tockd.engine.poller import Poller
from tockd.engine.workers import Report, Worker
from tockd.model.run import Lot
from tockd.store.claims import Claim
from tockd.wire.framing import connect
from tockd.wire.home import Home
from tockd.worker import processes
from tockd.worker.files import WorkerFiles

log = logging.getLogger("tockd")

_IDLE_SECONDS = 300
_MOST_IDLE_FOR_SLOT = 3
_REST_AFTER_FAILED_HIRE = 1.0


class Pool:
    def __init__(self, home: Home, engine: str, slots: int, poller: Poller) -> None:
        self.engine = engine
        self.slots = slots
        self.spare_slots = 0
        self.boot = processes.boot_id()
        self.clock_is_moved = False  # by a test, so that the times which workers report are on another one
        self.pace = Pace()
        self.busy: set[Worker] = set()
        self.waiting_on_others: list[str] = []  # names of workers whose runs lend out their slots
        self.suspect: int | None = None  # the run that is being started
        self.faulty: dict[int, str] = {}  # runs whose start made a turn fail, which they must not do for ever
        self._home = home
        self._poller = poller
        self._hiring = Hiring(home)
        self._numbers = itertools.count(1)
        self._by_name: dict[str, Worker] = {}
        self._by_descriptor: dict[int, Worker] = {}
        self._idle: list[Worker] = []  # the most recently used is last
        self._with_news: set[Worker] = set()
        self._orders: list[tuple[Worker, Order]] = []
        self._leaving: list[Worker] = []
        self._resting_until = 0.0

    @property
    def free_slots(self) -> int:
        if self._resting_until and time.monotonic() < self._resting_until:
            return 0
        lent = sum(worker.name in self.waiting_on_others for worker in self.busy) if self.waiting_on_others else 0
        return max(0, self.slots + self.spare_slots - len(self.busy) + lent)

    @property
    def has_news(self) -> bool:
        return bool(self._with_news)

    @property
    def names(self) -> set[str]:
        return set(self._by_name)

    def reserve(self, flavour: str) -> Worker | None:
        worker = next((idle for idle in reversed(self._idle) if idle.flavour == flavour), None)
        if worker:
            self._idle.remove(worker)
        elif not (worker := self._hire(flavour)):
            return None
        self.busy.add(worker)
        return worker

    def assign(self, worker: Worker, claim: Claim, lot: Lot, order: Order) -> None:
        worker.claim, worker.lot = claim, lot
        self._orders.append((worker, order))

    def release(self, worker: Worker) -> None:
        self.busy.discard(worker)
        worker.claim = worker.lot = None
        if worker.line is None or worker.retiring:
            self._leaving.append(worker)
            if not worker.ever_began and worker.flavour is not None:
                self._rest("a new worker died before it began")
        else:
            worker.idle_since = time.monotonic()
            self._idle.append(worker)

    def committed(self) -> None:
        """Only now may work begin, and journals go."""
        for worker, order in self._orders:
            worker.send(order)
            if worker.unsent and worker.line:
                self._poller.modify(worker.line, select.POLLIN | select.POLLOUT)
        self._orders.clear()
        while self._leaving:
            self._dismiss(self._leaving.pop())

    def forget_claims(self) -> None:
        """After a failed turn nothing in memory is trusted: `attach` then restores what the store has."""
        self._orders.clear()
        self._leaving.clear()
        self._idle.clear()
        for worker in self._by_name.values():
            worker.claim = worker.lot = None
        self.busy = set(self._by_name.values())

    def attach(self, claim: Claim, lot: Lot) -> None:
        if not (worker := self._by_name.get(claim.worker)):
            files = WorkerFiles(self._home.workers, claim.worker)
            try:
                line = connect(files.socket, timeout=0)
            except OSError:
                line = None
            worker = self._enrol(Worker(claim.worker, files, line, None))
            worker.sent_token = claim.token
        worker.claim, worker.lot = claim, lot
        self.busy.add(worker)
        self._with_news.add(worker)

    def release_unattached(self) -> None:
        for worker in [worker for worker in self.busy if worker.claim is None]:
            self.release(worker)

    def hear(self, descriptor: int, events: int) -> None:
        if not (worker := self._by_descriptor.get(descriptor)) or not worker.line:
            return
        if events & select.POLLOUT:
            worker.flush()
            if not worker.unsent:
                self._poller.modify(descriptor, select.POLLIN)
        if events != select.POLLOUT:
            try:
                alive = bool(worker.line.recv(4096))
            except OSError as error:
                alive = isinstance(error, BlockingIOError)
            self._with_news.add(worker)
            if not alive:
                self._hang_up(worker)
                if worker in self._idle:
                    self._idle.remove(worker)
                    self._dismiss(worker)

    def reports(self) -> Iterator[Report]:
        for worker in list(self._with_news):
            report = worker.report(self.boot)
            # A dead worker is asked again until the last of its job is gone.
            if report or worker.line or worker.claim is None:
                self._with_news.discard(worker)
            if report:
                yield report

    def recall_blocks_below(self, priority: int) -> None:
        for worker in self.busy:
            if worker.claim and worker.claim.ahead and worker.lot and worker.lot.run.priority < priority:
                worker.files.recall(worker.claim.token, [])

    def retire(self, name: str) -> None:
        if worker := self._by_name.get(name):
            worker.retiring = True

    def retire_idle(self) -> None:
        cutoff = time.monotonic() - _IDLE_SECONDS
        while self._idle and (self._idle[0].idle_since < cutoff or len(self._idle) > self.slots * _MOST_IDLE_FOR_SLOT):
            self._dismiss(self._idle.pop(0))

    def close(self) -> None:
        """Idle workers leave. Busy ones finish their work, and their journals wait for the next engine."""
        while self._idle:
            self._dismiss(self._idle.pop())
        for worker in self._by_name.values():
            self._hang_up(worker)
            worker.close()
        self._hiring.close()

    def kill_workers(self) -> None:
        """After `close`, for a scratch site: ends every job, and returns when no process is left."""
        self._hiring.kill_all()

    def _hire(self, flavour: str) -> Worker | None:
        if len(self._idle) > self.slots * _MOST_IDLE_FOR_SLOT:
            self._leaving.append(self._idle.pop(0))
        name = f"{self.engine}-{next(self._numbers)}"
        files = WorkerFiles(self._home.workers, name)
        try:
            return self._enrol(Worker(name, files, self._hiring.hire(name, files), flavour))
        except OSError as error:
            self._rest(f"cannot start a worker: {error}")
            return None

    def _rest(self, why: str) -> None:
        log.error("%s; trying again shortly", why)
        self._resting_until = time.monotonic() + _REST_AFTER_FAILED_HIRE

    def _enrol(self, worker: Worker) -> Worker:
        self._by_name[worker.name] = worker
        if worker.line:
            self._by_descriptor[worker.line.fileno()] = worker
            self._poller.register(worker.line, select.POLLIN)
        return worker

    def _hang_up(self, worker: Worker) -> None:
        if worker.line:
            self._poller.unregister(worker.line)
            del self._by_descriptor[worker.line.fileno()]
            worker.line.close()
            worker.line = None

    def _dismiss(self, worker: Worker) -> None:
        self._hang_up(worker)
        worker.close()
        worker.files.remove()
        self._with_news.discard(worker)
        del self._by_name[worker.name]
