"""Runs single statements through SQLAlchemy: any database, and what SQLite needs besides."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from tockd.actions.sql.binding import Bound, Value, spell
from tockd.actions.sql.script import Statement

BATCH_ROWS = 1000

_MARKERS = {
    "qmark": "?",
    "format": "%s",
    "pyformat": "%(p{})s",
    "named": ":p{}",
    "numeric": ":{}",
    "numeric_dollar": "${}",
}


@dataclass(frozen=True)
class Answer:
    columns: list[str] | None
    """None where the statement gives no result set."""
    fetch: Callable[[int], Sequence[Sequence[Any]]]
    changed: int


class Driver:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def autocommit(self) -> None:
        self.connection.execution_options(isolation_level="AUTOCOMMIT")

    def begin(self, own: str | None, writes: bool) -> None:
        """`own` is the script's BEGIN, if it has one."""
        self.connection.begin()
        if own:
            self.connection.exec_driver_sql(own)

    def commit(self) -> None:
        self.connection.commit()

    @contextmanager
    def execute(self, statement: Statement, bound: Bound) -> Iterator[Answer]:
        style = self.connection.dialect.paramstyle
        contents: dict[str, Any] = {}

        def marker(value: Value) -> str:
            nested = isinstance(value.content, list | dict)
            contents[f"p{len(contents) + 1}"] = as_json(value.content) if nested else value.content
            return _MARKERS[style].format(len(contents))

        has_values = any(isinstance(part, Value) for part in bound)
        text = spell(bound, marker, double_percent=has_values and style in ("format", "pyformat"))
        parameters = contents if style in ("named", "pyformat") else tuple(contents.values())
        options = {"stream_results": statement.is_query, "no_parameters": not has_values}
        with closing(self.connection.exec_driver_sql(text, parameters or None, options)) as result:
            if result.returns_rows:
                yield Answer(list(result.keys()), result.fetchmany, 0)
            else:
                yield Answer(None, result.fetchmany, self._changed(statement, result.rowcount))

    def explain(self, error: Exception) -> str:
        return reason(error)

    def _changed(self, statement: Statement, reported: int) -> int:
        return max(reported, 0)


class SqliteDriver(Driver):
    """Python's sqlite3 leaves DDL outside its transactions, so they are begun and ended here."""

    def begin(self, own: str | None, writes: bool) -> None:
        # A writer that began as a reader cannot wait for its lock: it fails at once.
        chosen = own if own and "exclusive" in own.lower() else "BEGIN IMMEDIATE" if writes else "BEGIN"
        self.autocommit()
        self.connection.exec_driver_sql(chosen)

    def autocommit(self) -> None:
        if not self.connection.in_transaction():
            super().autocommit()

    def commit(self) -> None:
        self.connection.exec_driver_sql("COMMIT")

    def _changed(self, statement: Statement, reported: int) -> int:
        if statement.verb == "with":  # which sqlite3 does not count
            return int(self.connection.exec_driver_sql("SELECT changes()").scalar_one())
        return super()._changed(statement, reported)


def reason(error: Exception) -> str:
    """The database's own words, without the SQL and the values that SQLAlchemy adds."""
    cause = error.orig if isinstance(error, StatementError) and error.orig else error
    return " ".join(str(cause).split()) or type(cause).__name__


def as_json(content: Any) -> str:
    return json.dumps(content, ensure_ascii=False)
