"""How other threads reach the engine: requests to do inside a turn, and waiting for runs to end."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from tockd.engine.transaction import ANY_QUEUE, Transaction
from tockd.model.identity import Identity
from tockd.wire.errors import Unreachable

Subject = int | str | None

_MOST_REQUESTS_IN_TURN = 500


class Stopping(Unreachable):
    def __init__(self) -> None:
        super().__init__("the scheduler is stopping")


class Request:
    def __init__(self, caller: Identity, work: Callable[[Transaction], Any]) -> None:
        self.caller = caller
        self.work = work
        self.result: Any = None
        self.error: Exception | None = None
        self.answered = threading.Lock()
        self.answered.acquire()


class Mailbox:
    def __init__(self) -> None:
        self.bell, self._bell_pull = os.pipe()
        os.set_blocking(self._bell_pull, False)
        self.requests: deque[Request] = deque()
        self._watchers: dict[threading.Event, Subject] = {}
        self._closed = False
        self._lock = threading.RLock()

    def ring(self) -> None:
        with self._lock, contextlib.suppress(BlockingIOError):
            if not self._closed:
                os.write(self._bell_pull, b"!")

    def ask(self, caller: Identity, work: Callable[[Transaction], Any]) -> Any:
        """Returns once the turn that did `work` has committed."""
        request = Request(caller, work)
        with self._lock:
            if self._closed:
                raise Stopping
            self.requests.append(request)
            self.ring()
        request.answered.acquire()
        if request.error:
            raise request.error
        return request.result

    def take_requests(self) -> list[Request]:
        return [self.requests.popleft() for _ in range(min(len(self.requests), _MOST_REQUESTS_IN_TURN))]

    @contextlib.contextmanager
    def watching(self, subject: Subject) -> Iterator[threading.Event]:
        """It is set when that run ends, when that queue may have a message or, for None, when no worker is busy."""
        event = threading.Event()
        with self._lock:
            self._watchers[event] = subject
        try:
            yield event
        finally:
            with self._lock:
                del self._watchers[event]

    def tell_watchers(self, tx: Transaction, idle: bool) -> None:
        if self._watchers:
            with self._lock:
                for event, subject in self._watchers.items():
                    if idle if subject is None else _concerns(tx, subject):
                        event.set()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            os.close(self._bell_pull)
            os.close(self.bell)
        answer(list(self.requests), Stopping())


def _concerns(tx: Transaction, subject: int | str) -> bool:
    if isinstance(subject, str):
        return subject in tx.mail or ANY_QUEUE in tx.mail
    return any(subject in ids for ids in tx.ended)


def answer(requests: list[Request], failure: Exception | None = None) -> None:
    for request in requests:
        request.error = failure or request.error
        request.answered.release()
