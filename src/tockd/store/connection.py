"""What the shared SQL needs from a database.

Statements are written once, in SQLite's spelling. `postgres.py` respells the little that differs.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum, StrEnum
from typing import Any, ClassVar

Row = tuple[Any, ...]


class Access(Enum):
    READ = "one snapshot, no lock"
    APPEND = "adds new rows only, so it needs no lock where the database allows that"
    SHARED = "holds the turn's lock together with other nodes' turns for plain runs; PostgreSQL only"
    WRITE = "holds the turn's lock"


class News(StrEnum):
    WORK = "work"  # runs or messages have been put in line
    PLACED = "placed"  # runs have been left for a node that suits them
    ANYTHING = "anything"


class Connection(ABC):
    faults: ClassVar[type[Exception]]
    appends_take_the_lock: ClassVar[bool]

    @abstractmethod
    def __init__(self, target: str) -> None: ...

    @abstractmethod
    def begin(self, access: Access) -> int:
        """Returns the time, read after any lock is taken."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def rows(self, sql: str, *params: Any) -> list[Row]: ...

    @abstractmethod
    def execute(self, sql: str, *params: Any) -> int:
        """Returns the count of rows changed."""

    def send(self, sql: str, *params: Any) -> None:
        """For a change whose count is of no interest. A later statement, or the commit, may raise its fault."""
        self.execute(sql, *params)

    def row(self, sql: str, *params: Any) -> Row | None:
        found = self.rows(sql, *params)
        return found[0] if found else None

    def value(self, sql: str, *params: Any) -> Any:
        found = self.rows(sql, *params)
        return found[0][0] if found else None

    @abstractmethod
    def insert_many(self, table: str, shared: Mapping[str, Any], varying: Mapping[str, Sequence[Any]]) -> None:
        """`varying` has a list of values for each column that differs between the rows."""

    @abstractmethod
    def update_many(
        self,
        table: str,
        ids: Sequence[int],
        state: str,
        shared: Mapping[str, Any],
        varying: Mapping[str, Sequence[Any]],
    ) -> int:
        """Changes those of `ids` that are in `state`, and returns their count."""

    @abstractmethod
    def new_ids(self, count: int) -> list[int]:
        """From the one sequence of jobs and runs, ascending."""

    @abstractmethod
    def announce(self, news: News = News.ANYTHING, sender: str = "") -> None:
        """Hints to engines in other processes, at commit, that there is something new."""

    @abstractmethod
    def schema_version(self) -> int: ...

    @abstractmethod
    def migrate(self, script: str, version: int) -> None: ...

    @abstractmethod
    def back_up_before_migrating(self, version: int) -> None: ...

    @abstractmethod
    def explain(self, sql: str, *params: Any) -> str:
        """The query plan, for tests of hot queries."""
