"""How other threads reach the engine: requests to do inside a turn, and waiting for news."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from tockd.engine.transaction import ANY_QUEUE, Transaction
from tockd.model.identity import Identity
from tockd.wire.errors import Unreachable

# A run's id, a queue of messages, None for "no worker is busy", a variable, or any change at all.
Subject = int | str | tuple[str, ...] | None
ANY_CHANGE = ("change",)

_MOST_REQUESTS_IN_TURN = 500


def variable_named(name: str) -> Subject:
    return "variable", name


class Watcher(Protocol):
    def set(self) -> None: ...


class Stopping(Unreachable):
    def __init__(self) -> None:
        super().__init__("the scheduler is stopping")


class Request:
    def __init__(self, caller: Identity, work: Callable[[Transaction], Any], on_answer: Callable[[], object]) -> None:
        self.caller = caller
        self.work = work
        self.result: Any = None
        self.error: Exception | None = None
        self.on_answer = on_answer


class Mailbox:
    def __init__(self) -> None:
        self.bell, self._bell_pull = os.pipe()
        os.set_blocking(self._bell_pull, False)
        self.requests: deque[Request] = deque()
        self._watchers: dict[Subject, set[Watcher]] = {}
        self._runs_watched: set[Subject] = set()
        self._closed = False
        self._lock = threading.RLock()

    def ring(self) -> None:
        with self._lock, contextlib.suppress(BlockingIOError):
            if not self._closed:
                os.write(self._bell_pull, b"!")

    def ask(
        self, caller: Identity, work: Callable[[Transaction], Any], instead_of_ringing: Callable[[], None] | None = None
    ) -> Any:
        """Returns once the turn that did `work` has committed."""
        answered = threading.Lock()
        answered.acquire()
        request = Request(caller, work, answered.release)
        if instead_of_ringing:
            self.requests.append(request)
            instead_of_ringing()
        else:
            self.post([request])
        answered.acquire()
        if request.error:
            raise request.error
        return request.result

    def post(self, requests: list[Request]) -> None:
        """Returns at once. Each is answered from the engine's thread."""
        with self._lock:
            if self._closed:
                answer(requests, Stopping())
            else:
                self.requests += requests
                self.ring()

    def take_requests(self) -> list[Request]:
        return [self.requests.popleft() for _ in range(min(len(self.requests), _MOST_REQUESTS_IN_TURN))]

    @contextlib.contextmanager
    def watching(self, subject: Subject, watcher: Watcher | None = None) -> Iterator[Any]:
        """Gives `watcher`, or an event, which is set when a turn may have brought news of the subject."""
        watcher = watcher or threading.Event()
        with self._lock:
            self._watchers.setdefault(subject, set()).add(watcher)
            if isinstance(subject, int):
                self._runs_watched.add(subject)
        try:
            yield watcher
        finally:
            with self._lock:
                self._watchers[subject].remove(watcher)
                if not self._watchers[subject]:
                    del self._watchers[subject]
                    self._runs_watched.discard(subject)

    def tell_watchers(self, tx: Transaction, idle: bool) -> None:
        """Costs what the turn has changed, however many are watching."""
        if self._watchers:
            with self._lock:
                for subject in self._watchers.keys() & self._subjects_of(tx, idle):
                    for watcher in self._watchers[subject]:
                        watcher.set()

    def _subjects_of(self, tx: Transaction, idle: bool) -> set[Subject]:
        subjects: set[Subject] = {*tx.mail, *([None] if idle else []), *([ANY_CHANGE] if tx.changes else [])}
        if ANY_QUEUE in tx.mail:
            subjects.update(subject for subject in self._watchers if isinstance(subject, str))
        for ids in tx.ended if self._runs_watched else ():
            subjects |= self._runs_watched.intersection(ids)
        for change in tx.changes:
            if "variable" in change:
                subjects.add(variable_named(change["variable"]))
            for first, last in change.get("runs", ()) if self._runs_watched else ():
                subjects |= self._runs_watched.intersection(range(first, last + 1))
        return subjects

    def close(self) -> None:
        with self._lock:
            self._closed = True
            os.close(self._bell_pull)
            os.close(self.bell)
        answer(list(self.requests), Stopping())


def answer(requests: list[Request], failure: Exception | None = None) -> None:
    for request in requests:
        request.error = failure or request.error
        request.on_answer()
