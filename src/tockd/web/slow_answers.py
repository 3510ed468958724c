"""Work that may take longer than a page should. The page is served without it, and asks again until it is there."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

_PATIENCE = 0.03
_LEAST_KEPT, _LONGEST_KEPT = 5.0, 120.0
_MOST_ANSWERS = 8


class SlowAnswers:
    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}
        self._one_at_a_time = asyncio.Lock()  # it shares the interpreter with the engine

    async def get(self, key: Hashable, work: Callable[[], Awaitable[Any]]) -> Any:
        """None if it is not ready. The key must tell apart all callers who may see different things."""
        if not (task := self._tasks.get(key)):
            if len(self._tasks) >= _MOST_ANSWERS:
                if (spent := next((key for key, one in self._tasks.items() if one.done()), None)) is None:
                    return None
                del self._tasks[spent]
            task = self._tasks[key] = asyncio.create_task(self._do(key, work))
        await asyncio.wait([task], timeout=_PATIENCE)
        return task.result() if task.done() else None

    async def _do(self, key: Hashable, work: Callable[[], Awaitable[Any]]) -> Any:
        asked, task = time.monotonic(), asyncio.current_task()

        def forget() -> None:
            if self._tasks.get(key) is task:
                del self._tasks[key]

        try:
            async with self._one_at_a_time:
                return await work()
        finally:
            took = time.monotonic() - asked
            kept = 0 if took < _PATIENCE else min(max(10 * took, _LEAST_KEPT), _LONGEST_KEPT)
            asyncio.get_running_loop().call_later(kept, forget)
