"""PostgreSQL through psycopg 3: server-side cursors, and values that behave as literals would."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, cast

import psycopg
from psycopg import errors
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format, TransactionStatus
from psycopg.types.json import set_json_loads
from psycopg.types.numeric import Int4
from sqlalchemy import Connection

from tockd.actions.sql.binding import Bound, Value, spell
from tockd.actions.sql.drivers import Answer, Driver, as_json
from tockd.actions.sql.script import Statement

_Cursor = psycopg.RawCursor[Any] | psycopg.RawServerCursor[Any]


class PostgresDriver(Driver):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._raw = cast(psycopg.Connection[Any], connection.connection.driver_connection)
        self._raw.autocommit = True
        self._raw.prepare_threshold = None  # PgBouncer keeps no prepared statements
        self._raw.add_notice_handler(lambda notice: print(f"{notice.severity}: {notice.message_primary}", flush=True))
        set_json_loads(lambda text: json.loads(text, parse_float=_exact_number), self._raw)
        for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
            self._raw.adapters.register_loader(name, _TimeOrText)

    def autocommit(self) -> None:
        """Always on: `begin` sends its own statement."""

    def begin(self, own: str | None, writes: bool) -> None:
        self._raw.execute(own or "BEGIN")

    def commit(self) -> None:
        self._raw.execute("COMMIT")

    @contextmanager
    def execute(self, statement: Statement, bound: Bound) -> Iterator[Answer]:
        in_transaction = self._raw.info.transaction_status == TransactionStatus.INTRANS
        cursor: _Cursor = (
            psycopg.RawServerCursor(self._raw, "tockd_rows", scrollable=False, withhold=not in_transaction)
            if statement.is_query
            else psycopg.RawCursor(self._raw)
        )
        with cursor:
            self._send(cursor, bound, in_transaction)
            columns = None if cursor.description is None else [column.name for column in cursor.description]
            yield Answer(columns, cursor.fetchmany, max(cursor.rowcount, 0))

    def explain(self, error: Exception) -> str:
        if not isinstance(error, psycopg.Error) or not error.diag.message_primary:
            return super().explain(error)
        return "; ".join(filter(None, (error.diag.message_primary, error.diag.message_detail, error.diag.message_hint)))

    def _send(self, cursor: _Cursor, bound: Bound, in_transaction: bool) -> None:
        """Text goes untyped, so that "7" can meet an integer column. The server may then need to be told more."""
        parameters = _Parameters(bound)
        guarded = in_transaction and parameters.any
        if guarded:
            self._raw.execute("SAVEPOINT tockd_types")
        while True:
            try:
                cursor.execute(*parameters.spelled())
                break
            except (errors.IndeterminateDatatype, errors.GroupingError, errors.InvalidColumnReference) as error:
                if not parameters.adjust(error):
                    raise
                if guarded:
                    self._raw.execute("ROLLBACK TO tockd_types")
        if guarded:
            self._raw.execute("RELEASE tockd_types")


class _Parameters:
    """Each use of a name is a parameter of its own, since one may meet a number and another a text."""

    def __init__(self, bound: Bound) -> None:
        self.any = any(isinstance(part, Value) for part in bound)
        self._bound = bound
        self._as_text: set[int] = set()
        self._shared = False

    def spelled(self) -> tuple[str, list[Any] | None]:
        contents: list[Any] = []
        numbers: dict[str, int] = {}

        def marker(value: Value) -> str:
            if not (self._shared and value.name in numbers):
                contents.append(_like_a_literal(value.content))
                numbers[value.name] = len(contents)
            number = numbers[value.name]
            return f"${number}::text" if number in self._as_text else f"${number}"

        return spell(self._bound, marker), contents or None

    def adjust(self, error: psycopg.Error) -> bool:
        """Whether another spelling is worth a try."""
        if not self.any or error.diag.context:  # with a context, it came from inside a function that ran
            return False
        if isinstance(error, errors.IndeterminateDatatype):  # as in `:area is null`
            named = re.search(r"\$(\d+)", error.diag.message_primary or "")
            if not named or int(named[1]) in self._as_text:
                return False
            self._as_text.add(int(named[1]))
            return True
        if self._shared:
            return False
        # GROUP BY and DISTINCT know a repeated expression only if its parameters are the same ones.
        self._shared, self._as_text = True, set()
        return True


def _like_a_literal(content: Any) -> Any:
    if type(content) is int and abs(content) < 2**31:
        return Int4(content)  # psycopg would choose smallint, in which 200 * 200 overflows
    if isinstance(content, float):
        return Decimal(repr(content))
    if isinstance(content, dict) or (isinstance(content, list) and any(isinstance(item, dict) for item in content)):
        return as_json(content)
    return content


def _exact_number(text: str) -> float | Decimal:
    exact, near = Decimal(text), float(text)
    return near if Decimal(repr(near)) == exact else exact


class _TimeOrText(Loader):
    """Keeps the server's text for what Python cannot hold: `infinity`, years BC, intervals of months."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        self._load = cast(type[Loader], psycopg.adapters.get_loader(oid, Format.TEXT))(oid, context).load
        self._is_interval = oid == psycopg.adapters.types["interval"].oid

    def load(self, data: Buffer) -> Any:
        if self._is_interval and re.search(b"mon|year", data):
            return str(data, "utf-8")
        try:
            return self._load(data)
        except (psycopg.DataError, NotImplementedError):
            return str(data, "utf-8")
