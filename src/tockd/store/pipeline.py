"""Sends statements to PostgreSQL several at a time, since waiting for each would take most of a turn."""

import select
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg.adapt import PyFormat, Transformer

from tockd.store.connection import Row

_MOST_PREPARED = 1000
_MOST_WAITING = 100
_Key = tuple[str, Any]


class Pipeline:
    def __init__(self, db: psycopg.Connection[Row]) -> None:
        self.may_prepare = False
        self._line = db.pgconn
        self._values = Transformer(db)
        self._prepared: dict[_Key, bytes] = {}
        self._names_used = 0
        self._waiting: list[tuple[_Key, Sequence[Any]]] = []

    def add(self, sql: str, params: Sequence[Any] = ()) -> None:
        """It goes with the next statement that is asked for, which also raises its error."""
        self._add(sql, params)
        if len(self._waiting) >= _MOST_WAITING:
            self.flush()

    def ask(self, sql: str, params: Sequence[Any] = ()) -> tuple[list[Row], int]:
        """The rows, and the count of those changed."""
        self._add(sql, params)
        result = self._exchange()
        if not result.ntuples:
            return [], result.command_tuples or 0
        self._values.set_pgresult(result)
        rows: list[Row] = self._values.load_rows(0, result.ntuples, tuple)
        self._values.set_pgresult(None)
        return rows, len(rows)

    def flush(self) -> None:
        if self._waiting:
            self._exchange()

    def forget(self) -> None:
        self._waiting = []
        if self._line.pipeline_status:
            raise psycopg.OperationalError("the connection was interrupted in the middle of an exchange")

    def _add(self, sql: str, params: Sequence[Any]) -> None:
        dumped = self._values.dump_sequence(params, [PyFormat.TEXT] * len(params))
        self._waiting.append(((sql, self._values.types), dumped))

    def _exchange(self) -> pq.abc.PGresult:
        waiting, self._waiting = self._waiting, []
        self._line.enter_pipeline_mode()
        preparing = [prepared for key, dumped in waiting for prepared in self._put(key, dumped)]
        self._line.pipeline_sync()
        results = [self._next_result() for _ in preparing]
        self._next_result(is_last=True)
        self._line.exit_pipeline_mode()
        for key, result in zip(preparing, results, strict=True):
            if key and result.status != pq.ExecStatus.COMMAND_OK:
                del self._prepared[key]
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result)
        return results[-1]

    def _put(self, key: _Key, dumped: Sequence[Any]) -> list[_Key | None]:
        """Returns an item for each result to come: the statement's key where that is of preparing it."""
        (sql, types), line = key, self._line
        if name := self._prepared.get(key):
            line.send_query_prepared(name, dumped)
            return [None]
        if not self.may_prepare or len(self._prepared) >= _MOST_PREPARED:
            line.send_query_params(sql.encode(), dumped, types)
            return [None]
        self._names_used += 1
        name = self._prepared[key] = b"s%d" % self._names_used
        line.send_prepare(name, sql.encode(), types)
        line.send_query_prepared(name, dumped)
        return [key, None]

    def _next_result(self, is_last: bool = False) -> pq.abc.PGresult:
        result = self._receive()
        if result is None:
            raise psycopg.OperationalError(self._line.get_error_message())
        if self._line.status == pq.ConnStatus.BAD:
            raise errors.error_from_result(result)
        while not is_last and self._receive():  # nothing marks the end of each statement's results
            pass
        return result

    def _receive(self) -> pq.abc.PGresult | None:
        while (unsent := self._line.flush()) or self._line.is_busy():
            poller = select.poll()
            poller.register(self._line.socket, select.POLLIN | (select.POLLOUT if unsent else 0))
            poller.poll()
            self._line.consume_input()
        return self._line.get_result()
