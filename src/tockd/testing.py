"""A scratch scheduler for users' own tests. It is the real one, with real workers, on a clock that the test moves."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from tockd.client.client import Client, connect
from tockd.engine.engine import Engine
from tockd.model.fields import Duration
from tockd.model.identity import SCHEDULER
from tockd.node.node import in_background, scheduler
from tockd.store import events
from tockd.wire.errors import Invalid, WaitTimeout
from tockd.wire.framing import to_json
from tockd.wire.home import Home

__all__ = ["Clock", "Scheduler", "serving_on"]

_POLL_SECONDS = 0.005


class Clock:
    """The time of a scheduler that runs inside the test. It stands still between moves."""

    def __init__(self, start: str | datetime) -> None:
        self.engine: Engine | None = None
        self.now = 0
        self.set(start)

    def __call__(self) -> int:
        return self.now

    def set(self, instant: str | datetime) -> None:
        self.now = round((datetime.fromisoformat(instant) if isinstance(instant, str) else instant).timestamp() * 1e6)
        self.advance(0)

    def advance(self, seconds: float) -> None:
        """Returns after the scheduler, if it is up, has seen the new time."""
        self.now += round(seconds * 1e6)
        if self.engine:
            self.engine.turn_now()


@contextlib.contextmanager
def serving_on(clock: Clock, home: Home, url: str | None = None, slots: int | None = None) -> Iterator[Engine]:
    with scheduler(home, url, slots, clock=clock) as engine, in_background(engine):
        clock.engine = engine
        try:
            engine.turn_now()
            yield engine
        finally:
            clock.engine = None


class Scheduler:
    """Inside its block, `submit`, `tockd.connect()` and the `tockd` command all reach it, and no real site.

    `config` is what config.yaml would hold, `now` is where its clock starts, and `url` names an empty PostgreSQL
    database to use in place of SQLite.
    """

    client: Client
    home: Path

    def __init__(
        self,
        config: Mapping[str, Any] | None = None,
        *,
        now: str | datetime | None = None,
        slots: int = 4,
        url: str | None = None,
    ) -> None:
        self._config, self._start, self._slots, self._url = config, now, slots, url

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as closing:
            self.home = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="tockd-")))
            home = Home(self.home)
            if self._config:
                Path(home.config).write_text(to_json(dict(self._config)))
            closing.callback(_set_variables, _set_variables({"TOCKD_HOME": home.path, "TOCKD_DB": self._url or ""}))
            self._clock = Clock(self._start or datetime.now(UTC))
            # Workers outlive a scheduler by design, so they are ended once it can start no more.
            after_stopping = closing.enter_context(contextlib.ExitStack())
            engine = closing.enter_context(serving_on(self._clock, home, self._url, self._slots))
            self._engine = engine
            engine.pool.clock_is_moved = True
            after_stopping.callback(engine.pool.kill_workers)
            self.client = connect(self._url, home=home.path)
            closing.callback(self.client.close)
            self._closing = closing.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.now / 1e6, UTC)

    def drain(self, timeout: float = 60) -> None:
        """Returns when nothing is running or ready to run. Raises `WaitTimeout`. Later work needs `advance`."""
        engine, until, before = self._engine, time.monotonic() + timeout, None
        # Not `tockd wait`, which also awaits retries, rates and open batches, whose time would never come.
        while True:
            engine.turn_now()
            last_event = engine.mailbox.ask(SCHEDULER, lambda tx: None if engine.pool.busy else events.last_seq(tx.db))
            if last_event is not None and last_event == before:
                return
            if time.monotonic() >= until:
                raise WaitTimeout(f"there is still work in hand after {timeout:g} s")
            before = last_event
            time.sleep(_POLL_SECONDS)

    def advance(self, by: float | str | timedelta, timeout: float = 60) -> None:
        """Drains, moves the clock in one jump (seconds, or "10m"), and drains what has come due."""
        seconds = _seconds(by)
        self.drain(timeout)
        self._clock.advance(seconds)
        self.drain(timeout)


def _seconds(span: float | str | timedelta) -> float:
    try:
        seconds: float = TypeAdapter(Duration).validate_python(
            span.total_seconds() if isinstance(span, timedelta) else span
        )
    except ValueError:
        raise Invalid(f'advance wants a time to go forward by, such as 30 or "10m"; got {span!r}') from None
    return seconds


def _set_variables(wanted: dict[str, str]) -> dict[str, str]:
    """They replace all of tockd's, since any other might lead to a real site. Returns those that there were."""
    before = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("TOCKD_")}
    os.environ.update({name: value for name, value in wanted.items() if value})
    return before


if "pytest" in sys.modules:
    import pytest

    @pytest.fixture
    def tockd_scheduler() -> Iterator[Scheduler]:
        """Import it in conftest.py, or name `tockd.testing` in `pytest_plugins`."""
        with Scheduler() as scratch:
            yield scratch
