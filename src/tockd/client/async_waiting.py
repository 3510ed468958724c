"""Threads for the blocking client, and waits that share them."""

import asyncio
import contextlib
import contextvars
import functools
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from tockd.client.waiting import timed_out
from tockd.wire.errors import NotFound

if TYPE_CHECKING:
    from tockd.client.transports import Transport

P = ParamSpec("P")
T = TypeVar("T")

# Threads are made only as they are needed. Each idle consumer keeps one, so that the scheduler can wake it.
_THREADS = {"calls": 16, "waits": 16, "consumers": 256}
# So many waits each have a request of their own, which is answered the moment that the run ends. The rest share one.
_MOST_OWN_REQUESTS = 4
_OWN_SECONDS = 0.5
_SHARED_SECONDS, _SHARED_SECONDS_FOR_RUN = 0.05, 0.00002


@functools.cache
def _threads(process: int, purpose: str) -> ThreadPoolExecutor:
    """By process, as a forked child has none of its parent's threads. By purpose, so that waits hold up no submit."""
    return ThreadPoolExecutor(_THREADS[purpose], f"tockd-{purpose}")


async def off_the_loop(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """If it is cancelled, a call that has begun still goes on to its end."""
    call = functools.partial(contextvars.copy_context().run, work, *args, **kwargs)
    return await asyncio.get_running_loop().run_in_executor(_threads(os.getpid(), "calls"), call)


async def _on_waiting_thread(ask: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_threads(os.getpid(), "waits"), ask, *arguments)


@contextlib.contextmanager
def stepping(items: Iterator[T]) -> Iterator[Callable[[], Awaitable[T | None]]]:
    """Takes a generator's items off the loop. It is closed there too, after any step that a cancel has left going."""
    busy = threading.Lock()

    def step() -> T | None:
        with busy:
            return next(items, None)

    def close() -> None:
        with busy:
            getattr(items, "close", lambda: None)()

    try:
        yield lambda: off_the_loop(step)
    finally:
        with contextlib.suppress(RuntimeError):  # the interpreter is ending
            _threads(os.getpid(), "calls").submit(close)


class Waits:
    def __init__(self, transport: "Transport") -> None:
        self._transport = transport
        self._by_loop: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _OfLoop] = weakref.WeakKeyDictionary()

    def _here(self) -> "_OfLoop":
        loop = asyncio.get_running_loop()
        if not (waits := self._by_loop.get(loop)):
            waits = self._by_loop[loop] = _OfLoop(self._transport)
        return waits

    async def for_message(self, queue: str, timeout: float | None) -> bool:
        """False if none became ready in time."""
        ask = functools.partial(self._transport.call, "message.wait", {"queue": queue, "seconds": _OWN_SECONDS})
        run = asyncio.get_running_loop().run_in_executor
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (await run(_threads(os.getpid(), "consumers"), ask))["ready"]:
                    pass
                return True
        return False

    async def wait(self, ids: list[int] | None, timeout: float | None) -> None:
        waits = self._here()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await waits.wait(ids)
                return
        # A short timeout may be over before the first answer, although the runs ended long ago.
        if not (reply := await off_the_loop(waits.ask, ids, 0))["done"]:
            raise await off_the_loop(timed_out, self._transport, ids and reply["open"], timeout or 0)


class _OfLoop:
    def __init__(self, transport: "Transport") -> None:
        self._transport = transport
        self._own_requests = 0
        self._waiters: dict[asyncio.Future[None], set[int]] = {}
        self._sharing: asyncio.Task[None] | None = None

    def ask(self, ids: list[int] | None, seconds: float) -> Any:
        request = {"ids": ids, "seconds": seconds, "worker": os.environ.get("TOCKD_WORKER")}
        return self._transport.call("run.wait", request)

    async def wait(self, ids: list[int] | None) -> None:
        if ids is None or self._own_requests < _MOST_OWN_REQUESTS:
            self._own_requests += 1
            try:
                while not (reply := await self._ask(ids, _OWN_SECONDS))["done"]:
                    ids = ids and reply["open"]
                return
            finally:
                self._own_requests -= 1
        ended = asyncio.get_running_loop().create_future()
        self._waiters[ended] = set(ids)
        self._sharing = self._sharing or asyncio.create_task(self._share())
        try:
            await ended
        finally:
            del self._waiters[ended]

    async def _ask(self, ids: list[int] | None, seconds: float) -> Any:
        return await _on_waiting_thread(self.ask, ids, seconds)

    async def _share(self) -> None:
        try:
            while waiters := [(ended, ids) for ended, ids in self._waiters.items() if not ended.done()]:
                await self._settle(waiters, is_patient=True)
        finally:
            self._sharing = None

    async def _settle(self, waiters: "list[tuple[asyncio.Future[None], set[int]]]", is_patient: bool) -> None:
        asked = sorted(set().union(*(ids for _, ids in waiters)))
        seconds = min(_SHARED_SECONDS + len(asked) * _SHARED_SECONDS_FOR_RUN, _OWN_SECONDS) if is_patient else 0
        try:
            still_open = set((await self._ask(asked, seconds))["open"])
        except Exception as error:
            if isinstance(error, NotFound) and (half := len(waiters) // 2):  # it fails only those who wait for that run
                await self._settle(waiters[:half], is_patient=False)
                await self._settle(waiters[half:], is_patient=False)
                return
            for ended, _ in waiters:
                if not ended.done():
                    ended.set_exception(error)
            return
        for ended, ids in waiters:
            ids &= still_open
            if not ids and not ended.done():
                ended.set_result(None)
