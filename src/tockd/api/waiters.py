"""Requests that wait. None holds a thread: one task asks the store about all who may have news."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from tockd.engine.mailbox import Mailbox, Stopping, Subject
from tockd.engine.transaction import Transaction
from tockd.ops.service import Service

# Other nodes' turns wake no one here, so everyone is asked about this often.
_POLL_SECONDS = 0.5


class _Waiter:
    def __init__(self, is_over: Callable[[Transaction], bool], stir: Callable[["_Waiter"], None]) -> None:
        self.is_over = is_over
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.is_stirred = False
        self._stir = stir

    def set(self) -> None:
        """From the engine's thread."""
        if not self.is_stirred:
            self.is_stirred = True
            self._stir(self)

    def end(self) -> None:
        if not self.over.done():
            self.over.set_result(None)


class Waiters:
    def __init__(self, service: Service, mailbox: Mailbox) -> None:
        self._service = service
        self._mailbox = mailbox
        self._all: set[_Waiter] = set()
        self._news = asyncio.Event()
        self._asking: asyncio.Task[None] | None = None
        self._closed = False

    def __len__(self) -> int:
        return len(self._all)

    async def until(self, subject: Subject, is_over: Callable[[Transaction], bool], seconds: float) -> None:
        """Returns when `is_over` or the time is up. Raises `Stopping`."""
        loop = asyncio.get_running_loop()

        def stir(_: _Waiter) -> None:
            loop.call_soon_threadsafe(self._news.set)

        if not self._closed:
            waiter = _Waiter(is_over, stir)
            self._all.add(waiter)
            self._asking = self._asking or loop.create_task(self._ask())
            timer = loop.call_later(seconds, waiter.end)
            try:
                with self._mailbox.watching(subject, waiter):
                    waiter.set()  # it may have happened since the caller looked
                    await waiter.over
            finally:
                timer.cancel()
                self._all.remove(waiter)
        if self._closed:
            raise Stopping

    def close(self) -> None:
        self._closed = True
        for waiter in self._all:
            waiter.end()

    async def _ask(self) -> None:
        poll_at = time.monotonic() + _POLL_SECONDS
        while self._all:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), max(0.0, poll_at - time.monotonic()))
            self._news.clear()
            if everyone := time.monotonic() >= poll_at:
                poll_at = time.monotonic() + _POLL_SECONDS
            asked = [waiter for waiter in self._all if everyone or waiter.is_stirred]
            for waiter in asked:
                waiter.is_stirred = False
            for waiter in await asyncio.to_thread(self._over_among, asked) if asked else ():
                waiter.end()
        self._asking = None

    def _over_among(self, asked: list[_Waiter]) -> list[_Waiter]:
        try:
            return self._service.read(lambda tx: [waiter for waiter in asked if waiter.is_over(tx)])
        except Exception:  # each then meets the fault in its own request, and reports it
            return asked
