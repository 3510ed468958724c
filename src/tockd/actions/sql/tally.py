"""Counts the rows on their way to a converter, and keeps those that go into the step's result."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from tockd.actions.converters import Table
from tockd.actions.converters.cells import json_safe
from tockd.wire.failure import ActionFailed

MAX_KEPT_BYTES = 4 * 1024 * 1024
MAX_UNASKED_ROWS = 100


class Tally:
    """`rows` covers every table; `columns` and `data` are the last one's."""

    def __init__(self, db: str, *, keep_rows: bool, has_format: bool) -> None:
        self.tables = 0
        self.rows = 0
        self.columns: list[str] = []
        self._db = db
        self._keep_rows = keep_rows
        self._has_format = has_format
        self.data: list[dict[str, Any]] | None = self._empty()

    def watch(self, tables: Iterator[Table], *, several: bool) -> Iterator[Table]:
        for table in tables:
            self.tables += 1
            self.columns, self.data = table.keys, self._empty()
            rows = self._watch_rows(table.rows, known_last=not several)
            yield Table(table.columns, rows)
            deque(rows, maxlen=0)
        if self._has_format and not self.tables:
            raise ActionFailed(f"{self._db}: no statement gives a result set, so there is nothing to write")
        self._refuse_lost_rows()

    def _empty(self) -> list[dict[str, Any]] | None:
        return [] if self._keep_rows or not self._has_format else None

    def _watch_rows(self, rows: Iterator[Sequence[Any]], known_last: bool) -> Iterator[Sequence[Any]]:
        size = 0
        for row in rows:
            self.rows += 1
            if self.data is not None:
                self.data.append(dict(zip(self.columns, map(json_safe, row), strict=True)))
                size += len(json.dumps(self.data[-1]))
                if size > MAX_KEPT_BYTES or (not self._keep_rows and len(self.data) > MAX_UNASKED_ROWS):
                    self.data = None
                    if known_last:
                        self._refuse_lost_rows()
            yield row

    def _refuse_lost_rows(self) -> None:
        if self._keep_rows and self.data is None:
            raise ActionFailed(
                f"{self._db}: the rows come to more than {MAX_KEPT_BYTES // 2**20} MB, too much for a step's result; "
                "loop over them with foreach: {db, query}, which has no such limit"
            )
