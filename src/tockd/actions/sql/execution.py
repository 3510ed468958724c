"""One run of a script, as a stream of result sets."""

import pickle
import tempfile
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from typing import IO, Any

from tockd.actions.converters import Table
from tockd.actions.sql.binding import bind, spell
from tockd.actions.sql.connecting import connect, parse_url, without_password
from tockd.actions.sql.drivers import BATCH_ROWS, Answer
from tockd.actions.sql.script import Statement, split
from tockd.actions.sql.transactions import plan
from tockd.wire.failure import ActionFailed

_Batches = Iterator[Sequence[Sequence[Any]]]


class Execution:
    """Making one checks the script; entering connects. Leaving before `commit` rolls back."""

    def __init__(self, request: Mapping[str, Any], transaction: bool = True) -> None:
        self.changed = 0
        self._db = request["db"]
        self._url = parse_url(self._db, request["url"])
        self._transaction = transaction
        self._failure: ActionFailed | None = None
        dialect = self._url.get_backend_name()
        try:
            statements = split(request["query"], dialect)
            self._plan = plan(statements, transaction)
            self._bound = {
                statement.number: bind(statement, request["values"], request["identifiers"], dialect)
                for statement in statements
            }
        except ActionFailed as failure:
            raise ActionFailed(f"{self._db}: {failure}") from None
        self._writes = any(map(_may_write, self._plan.body))

    def __enter__(self) -> "Execution":
        with ExitStack() as stack:
            self._driver = stack.enter_context(connect(self._db, self._url, self._writes))
            self._begin()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def tables(self, *, every: bool) -> Iterator[Table]:
        """Run the script as its result sets are read: all of them, or only the last."""
        results = self._stack.enter_context(closing(self._results()))
        for _, columns, batches in results if every else self._last(results):
            yield Table(columns, chain.from_iterable(batches))

    def raise_any_failure(self) -> None:
        """A converter may have caught it, which must not turn half a script into a success."""
        if self._failure:
            raise self._failure

    def commit(self) -> None:
        self.raise_any_failure()
        if self._transaction:
            with self._explained("commit"):
                self._driver.commit()

    def _begin(self) -> None:
        if self._plan.settings or not self._transaction:
            with self._explained("autocommit"):
                self._driver.autocommit()
        for setting in self._plan.settings:
            with self._explained(setting), self._driver.execute(setting, self._bound[setting.number]):
                pass
        if self._transaction:
            own = self._plan.begin
            with self._explained(own or "begin"):
                self._driver.begin(spell(self._bound[own.number], lambda _: "?") if own else None, self._writes)

    def _results(self) -> Generator[tuple[Statement, list[str], _Batches]]:
        for statement in self._plan.body:
            self.raise_any_failure()
            with self._explained(statement), self._driver.execute(statement, self._bound[statement.number]) as answer:
                if answer.columns is None:
                    self.changed += answer.changed
                    continue
                batches = self._batches(statement, answer)
                yield statement, answer.columns, batches
                deque(batches, maxlen=0)  # a query has its effects, and its errors, only as it is read

    def _batches(self, statement: Statement, answer: Answer) -> _Batches:
        with self._explained(statement):
            while batch := answer.fetch(BATCH_ROWS):
                yield batch

    def _last(
        self, results: Iterator[tuple[Statement, list[str], _Batches]]
    ) -> Iterator[tuple[Statement, list[str], _Batches]]:
        """Only running a statement shows whether it gives rows, so a set that may be the last waits on disk."""
        held = None
        for statement, columns, batches in results:
            if statement is self._plan.body[-1]:
                held = None
                yield statement, columns, batches
            elif not self._plan.body[-1].is_query:
                if held is None:
                    spool = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                with self._explained(statement):
                    held = statement, columns, _read_back(spool, _spool(batches, spool))
        if held:
            yield held

    @contextmanager
    def _explained(self, place: Statement | str) -> Iterator[None]:
        try:
            yield
        except ActionFailed:
            raise
        except Exception as error:  # besides their own, drivers raise OverflowError, UnicodeError and more
            message = without_password(self._driver.explain(error), self._url)
            if "vacuum" in message.lower() or "inside a transaction block" in message:
                message += '; "transaction: false" runs a script outside one' if self._transaction else ""
            self._failure = ActionFailed(f"{self._db}: {place}: {message}")
            raise self._failure from None


def _may_write(statement: Statement) -> bool:
    if statement.verb == "pragma":
        return any("=" in part for part in statement.parts if isinstance(part, str))
    temporary = statement.verb == "create" and statement.words[1:2] in (["temp"], ["temporary"])
    return not (statement.is_query or temporary or statement.verb in ("explain", "attach", "detach"))


def _spool(batches: _Batches, file: IO[bytes]) -> int:
    file.seek(0)
    count = 0
    for batch in batches:
        pickle.dump(list(map(tuple, batch)), file)
        count += 1
    return count


def _read_back(file: IO[bytes], count: int) -> _Batches:
    file.seek(0)
    for _ in range(count):
        yield pickle.load(file)
