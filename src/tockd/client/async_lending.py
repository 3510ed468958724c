"""Lends an async connection to an operation, which blocks: it runs in a thread, and its statements on the loop."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tockd.client.lending import Loan, is_a, raw_cursor, unsupported
from tockd.wire.errors import Invalid

T = TypeVar("T")

_NEVER_INTERRUPTED = ("ROLLBACK", "RELEASE", "COMMIT", "SAVEPOINT", "BEGIN")


class _Abandoned(Exception):
    pass


class _Cursor:
    def __init__(self, cursor: Any) -> None:
        self.abandoned = False
        self.statement: asyncio.Task[Any] | None = None  # one that may be interrupted
        self.rowcount = 0
        self.description: Any = None
        self._cursor = cursor
        self._loop = asyncio.get_running_loop()

    def execute(self, sql: str, params: Any = None) -> "_Cursor":
        self._on_the_loop(self._execute(sql, params))
        self.rowcount, self.description = self._cursor.rowcount, self._cursor.description
        return self

    def fetchall(self) -> Any:
        return self._on_the_loop(self._cursor.fetchall())

    def nextset(self) -> Any:
        return self._cursor.nextset()

    async def _execute(self, sql: str, params: Any) -> None:
        if not sql.startswith(_NEVER_INTERRUPTED):
            if self.abandoned:
                raise _Abandoned
            self.statement = asyncio.current_task()
        try:
            await self._cursor.execute(sql, params)
        finally:
            self.statement = None

    def _on_the_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


async def lending(connection: Any, work: Callable[[Loan], T]) -> T:
    db = await _driver_of(connection)
    cursor = _Cursor(raw_cursor(db))
    # Not a shared pool: threads that wait for a key could fill it, and keep out the transaction that holds the key.
    thread = ThreadPoolExecutor(1, "tockd-lent")
    done = asyncio.wrap_future(thread.submit(functools.partial(work, Loan(db, cursor))))
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        cursor.abandoned = True
        if cursor.statement:
            cursor.statement.cancel()
        # The connection is the caller's again only once the savepoint is undone.
        while not done.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([done])
        if not done.cancelled():
            done.exception()
        raise


async def _driver_of(connection: Any) -> Any:
    if is_a(connection, "sqlalchemy.ext.asyncio", "AsyncSession", "async_scoped_session"):
        connection = await connection.connection()
    if is_a(connection, "sqlalchemy.ext.asyncio", "AsyncConnection"):
        if not connection.in_transaction():
            await connection.begin()
        connection = (await connection.get_raw_connection()).driver_connection
    if is_a(connection, "psycopg", "AsyncConnection"):
        return connection
    if hasattr(connection, "commit") and type(connection).__module__.startswith(("psycopg", "sqlalchemy", "django")):
        raise Invalid("a blocking connection goes with `task.submit(...)`, or with `connect()`")
    raise unsupported(connection)
