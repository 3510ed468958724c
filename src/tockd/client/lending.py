"""Calls an operation inside an application's own PostgreSQL transaction."""

import json
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from tockd.model.identity import Identity
from tockd.wire.errors import Invalid, Unreachable
from tockd.wire.framing import to_json
from tockd.wire.home import Home

if TYPE_CHECKING:
    from tockd.client.transports import Transport
    from tockd.ops.service import Service


class Loan(NamedTuple):
    """A psycopg connection, and a cursor on it that blocks."""

    db: Any
    cursor: Any


class Lender:
    """The operation runs in this process. The transport is asked only for the site's database and the caller's name."""

    def __init__(self, transport: "Transport") -> None:
        self._transport = transport
        self._identity = self._ask()
        self._service = self._open()

    def call(self, connection: Any, operation: str, request: Any) -> Any:
        from tockd.ops.dispatch import dispatch
        from tockd.store.lent import LentConnection, LentDatabase

        try:
            payload = json.loads(to_json(request))  # so that it means the same as on any transport
        except (TypeError, ValueError, RecursionError) as error:
            raise Invalid(f"only JSON can be sent: {error}") from None
        loan = connection if isinstance(connection, Loan) else _borrow(connection)
        token = LentDatabase.lent.set(LentConnection(*loan))
        try:
            return dispatch(self._service, self._caller, operation, payload)
        finally:
            LentDatabase.lent.reset(token)

    def _ask(self) -> str:
        from tockd.store.database import migrations

        store = self._transport.call("site.store", {})
        if not store["identity"]:
            raise Invalid('"connection" needs the runs to be in that PostgreSQL database, and this site is on SQLite')
        if store["format"] != (known := len(migrations())):
            raise Unreachable(f"the store has format {store['format']}, and this tockd writes {known}: use one version")
        caller = store["caller"]
        self._caller = Identity(caller["name"], caller["role"], frozenset(caller["groups"]), "own transaction")
        return str(store["identity"])

    def _is_ours(self, identity: str) -> bool:
        if identity != self._identity:  # the server may have restarted
            self._identity = self._ask()
        return identity == self._identity

    def _open(self) -> "Service":
        from tockd.engine.lent_site import LentSite
        from tockd.ops.service import Service
        from tockd.store.lent import LentDatabase

        return Service(LentSite(getattr(self._transport, "home", None) or Home(), LentDatabase(self._is_ours)))


def is_a(value: Any, module: str, *names: str) -> bool:
    """Without importing a library that the application does not use."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))


def unsupported(connection: Any) -> Invalid:
    given = f"{type(connection).__module__}.{type(connection).__qualname__}"
    return Invalid(
        f'"connection" wants a psycopg 3 connection, or a SQLAlchemy or Django one that uses psycopg 3; got {given}'
    )


def raw_cursor(db: Any) -> Any:
    """Whatever cursors and rows the application has chosen for itself."""
    import psycopg
    from psycopg.rows import tuple_row

    if db.closed:
        raise Unreachable("the connection cannot be used: it is closed")
    kind = psycopg.AsyncRawCursor if isinstance(db, psycopg.AsyncConnection) else psycopg.RawCursor
    return kind(db, row_factory=tuple_row)


def _borrow(connection: Any) -> Loan:
    if is_a(connection, "sqlalchemy.orm", "Session", "scoped_session"):
        connection = connection.connection()
    if is_a(connection, "sqlalchemy.engine", "Connection"):
        if not connection.in_transaction():
            connection.begin()  # as its own first statement would, or its `commit` would do nothing
        connection = connection.connection.driver_connection
    elif hasattr(connection, "ensure_connection"):  # Django's, or the proxy for it
        connection.validate_thread_sharing()
        connection.validate_no_broken_transaction()
        connection.ensure_connection()
        connection = connection.connection
    if is_a(connection, "psycopg", "AsyncConnection") or is_a(
        connection, "sqlalchemy.ext.asyncio", "AsyncSession", "AsyncConnection"
    ):
        raise Invalid("an async connection goes with `await task.submit_async(...)`, or with `connect_async()`")
    if not is_a(connection, "psycopg", "Connection"):
        raise unsupported(connection)
    return Loan(connection, raw_cursor(connection))
