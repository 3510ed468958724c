"""A store as whole tables, in any format that it may have: for backups, restores and checks.

Unlike `Database`, opening it migrates nothing. The tables are found from the schema.
"""

import contextlib
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tockd.store.connection import Access, Connection, Row
from tockd.store.database import connection_kind, migrations, unreachable
from tockd.wire.errors import Unreachable
from tockd.wire.framing import to_json
from tockd.wire.home import Home

if TYPE_CHECKING:
    from tockd.store.sqlite import SqliteConnection

SCRIPTS = migrations()

_BOOKKEEPING = {"ids", "migrations"}  # each database keeps these its own way
_MOST_ROWS_IN_PAGE = 500
_PAGE_BYTES = 1 << 20


class WholeStore(ABC):
    def __init__(self, db: Connection, now: int) -> None:
        self.db = db
        self.now = now

    def tables(self) -> dict[str, list[str]]:
        """Each table's columns."""
        tables: dict[str, list[str]] = {}
        for table, column in self._columns():
            if table not in _BOOKKEEPING:
                tables.setdefault(table, []).append(column)
        return tables

    def pages(self, table: str, columns: Sequence[str]) -> Iterator[list[Row]]:
        """A page's count of rows follows their width, so that wide rows do not fill memory."""
        with self._reading(f"SELECT {', '.join(columns)} FROM {table}") as rows:
            page, size = [], 0
            for row in rows:
                page.append(row)
                size += sum([len(value) for value in row if type(value) is str])
                if len(page) == _MOST_ROWS_IN_PAGE or size > _PAGE_BYTES:
                    yield page
                    page, size = [], 0
            if page:
                yield page

    def sealed_values(self) -> Iterator[tuple[str, str]]:
        """Each value that needs the key, with its table."""
        for table, columns in self.tables().items():
            for page in self.pages(table, ["sealed"]) if "sealed" in columns else ():
                yield from ((table, sealed) for (sealed,) in page if sealed)

    def is_empty(self) -> bool:
        return not any(self.db.row(f"SELECT 1 FROM {table} LIMIT 1") for table in self.tables())

    def migrate_to(self, version: int) -> None:
        """Backwards only for an empty store, which is made anew."""
        if self.db.schema_version() > version:
            for table in self.tables():
                self.db.execute(f"DROP TABLE {table}")
            self._drop_bookkeeping()
        for done in range(self.db.schema_version(), version):
            self.db.migrate(SCRIPTS[done].read_text(), done + 1)

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def last_id(self) -> int: ...

    @abstractmethod
    def set_last_id(self, last: int) -> None: ...

    @abstractmethod
    def _columns(self) -> list[Row]: ...

    @abstractmethod
    def _reading(self, sql: str) -> contextlib.AbstractContextManager[Iterator[Row]]: ...

    @abstractmethod
    def _drop_bookkeeping(self) -> None: ...


class _WholeSqlite(WholeStore):
    db: "SqliteConnection"

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        self.db.insert_many(table, {}, dict(zip(columns, zip(*rows, strict=True), strict=True)))

    def last_id(self) -> int:
        return int(self.db.value("SELECT last FROM ids"))

    def set_last_id(self, last: int) -> None:
        self.db.execute("UPDATE ids SET last = ?", last)

    def _columns(self) -> list[Row]:
        return self.db.rows(
            """SELECT tables.name, columns.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
            WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*' ORDER BY tables.name, cid"""
        )

    def _reading(self, sql: str) -> contextlib.AbstractContextManager[Iterator[Row]]:
        return contextlib.nullcontext(self.db.stream(sql))

    def _drop_bookkeeping(self) -> None:
        self.db.execute("DROP TABLE ids; PRAGMA user_version = 0")


class _WholePostgres(WholeStore):
    _COLUMNS = """FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
        WHERE relnamespace = to_regnamespace('tockd') AND relkind = 'r' AND attnum > 0 AND NOT attisdropped"""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        sql = f"SELECT attname::text, atttypid::regtype::text {self._COLUMNS} AND relname = ?"
        types: dict[str, str] = dict(self.db.rows(sql, table))
        values = ", ".join(f"(given ->> {index})::{types[column]}" for index, column in enumerate(columns))
        source = f"SELECT {values} FROM jsonb_array_elements(?::jsonb) AS given"
        self.db.execute(f"INSERT INTO tockd.{table} ({', '.join(columns)}) {source}", to_json(rows))

    def last_id(self) -> int:
        """A sequence is outside the snapshot, so this may be later than any id in it, which does no harm."""
        return int(self.db.value("SELECT last_value - (NOT is_called)::int FROM ids"))

    def set_last_id(self, last: int) -> None:
        self.db.execute(f"ALTER SEQUENCE ids RESTART WITH {last + 1:d}")  # unlike setval, a rollback undoes it

    def _columns(self) -> list[Row]:
        return self.db.rows(f"SELECT relname::text, attname::text {self._COLUMNS} ORDER BY relname, attnum")

    @contextlib.contextmanager
    def _reading(self, sql: str) -> Iterator[Iterator[Row]]:
        self.db.execute(f"DECLARE whole NO SCROLL CURSOR FOR {sql}")
        yield itertools.chain.from_iterable(iter(lambda: self.db.rows("FETCH 100 FROM whole"), []))
        self.db.execute("CLOSE whole")

    def _drop_bookkeeping(self) -> None:
        self.db.execute("DROP TABLE migrations")
        self.db.execute("DROP SEQUENCE ids")


def store_exists(home: Home, url: str | None) -> bool:
    """Whether it can be opened without making it. Raises `Unreachable` if it is not the store of this home."""
    if not url and os.path.exists(home.postgres_mark):
        raise Unreachable(f"this home's runs are in PostgreSQL: set TOCKD_DB, or remove {home.postgres_mark}")
    return bool(url) or os.path.exists(home.database)


@contextlib.contextmanager
def whole_store(home: Home, url: str | None, access: Access) -> Iterator[WholeStore]:
    """One transaction, committed unless the block raises."""
    kind = connection_kind(url)
    try:
        with contextlib.closing(kind(url or home.database)) as db:
            yield (_WholePostgres if url else _WholeSqlite)(db, db.begin(access))
            db.commit()
    except kind.faults as error:
        raise unreachable(error) from error
