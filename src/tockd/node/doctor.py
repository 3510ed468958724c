"""Looks for what is wrong with a site. It changes nothing, and a broken part stops only the checks that need it."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from tockd.client.transports import NoScheduler, SocketTransport
from tockd.config.settings import load_settings
from tockd.engine.site import Site
from tockd.engine.transaction import Transaction
from tockd.model.identity import SCHEDULER
from tockd.node import doctor_accounts, doctor_jobs, doctor_machine, doctor_store, joining
from tockd.node.doctor_findings import Finding, ok, problem
from tockd.store.connection import Access
from tockd.store.copying import SCRIPTS, WholeStore, store_exists, whole_store
from tockd.wire.errors import Error
from tockd.wire.home import Home

_PATIENCE = 10


class Examination:
    def __init__(self, home: Home, url: str | None) -> None:
        self._home, self._url = home, url
        self._found: list[dict[str, Any]] = []
        self._version = 0
        self._pid: int | None = None

    def findings(self) -> list[dict[str, Any]]:
        home = self._home
        self._check("home", doctor_machine.check_home(home))
        self._check("disk", doctor_machine.check_disk(home, self._url))
        has_settings = self._check("settings", self._settings(), f"mend {home.config}")
        self._check("scheduler", self._scheduler(), "see its log, and restart it")
        if self._pid:
            self._check("service", doctor_machine.check_unit(self._pid))
        mend = "see that PostgreSQL is up, and that TOCKD_DB names it" if self._url else doctor_store.RESTORE
        if self._check("store", self._format(), mend) and self._version:
            self._check_store(mend, has_settings)
        return self._found

    def _check_store(self, mend: str, has_settings: bool) -> None:
        check_database = doctor_store.check_postgres if self._url else doctor_store.check_sqlite
        if not self._check("database", self._in_store(check_database), mend) and not self._url:
            return
        if self._url:
            self._check("clock", self._in_store(doctor_store.check_clock))
        if self._version == len(SCRIPTS):
            self._check("key", self._in_store(lambda store: doctor_store.check_key(store, self._home)))
            self._check("pauses", self._in_store(doctor_store.check_pauses))
            if has_settings and self._url:
                self._check("nodes", self._in_site(joining.check_nodes))
            if has_settings:
                self._check("jobs", self._in_site(doctor_jobs.check_jobs))
                if os.geteuid() == 0:
                    self._check("accounts", self._in_site(doctor_accounts.check_accounts))
                self._check("runs", self._in_site(doctor_jobs.check_runs))

    def _check(self, name: str, findings: Iterable[Finding], fix: str = "mend that cause, and look again") -> bool:
        """Whether it found no problem. A check's "ok" counts only if it has found nothing else."""
        found: list[Finding] = []
        try:
            found.extend(findings)
        except (Error, OSError) as error:
            found.append(problem(str(error), fix))
        found = [finding for finding in found if finding.level != "ok"] or found
        self._found += [{"check": name, **finding._asdict()} for finding in found]
        return all(finding.level != "problem" for finding in found)

    def _settings(self) -> Iterator[Finding]:
        yield ok(f"the zone is {load_settings(self._home).zone}")

    def _scheduler(self) -> Iterator[Finding]:
        answer: Future[Any] = Future()

        def ask() -> None:
            try:
                with contextlib.closing(SocketTransport(self._home, self._url)) as line:
                    answer.set_result(line.call("site.status", {}))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()  # a frozen scheduler must not freeze its doctor
        try:
            state = answer.result(_PATIENCE)
        except TimeoutError:
            raise Error(f"it has not answered for {_PATIENCE} seconds") from None
        except NoScheduler as absent:
            yield problem(str(absent), "tockd start, or start its service")
        else:
            self._pid = state["pid"]
            yield from doctor_machine.check_scheduler(state)

    def _format(self) -> Iterator[Finding]:
        try:
            exists = store_exists(self._home, self._url)
        except Error as error:
            yield problem(str(error), "set TOCKD_DB as the scheduler has it")
            return
        if exists:
            with whole_store(self._home, self._url, Access.READ) as store:
                self._version = store.db.schema_version()
        yield from doctor_store.check_format(self._version)

    def _in_store(self, check: Callable[[WholeStore], Iterator[Finding]]) -> Iterator[Finding]:
        with whole_store(self._home, self._url, Access.READ) as store:
            yield from check(store)

    def _in_site(self, check: Callable[[Transaction], Iterator[Finding]]) -> Iterator[Finding]:
        site = Site(self._home, self._url)
        with contextlib.closing(site.database):
            yield from site.transact(Access.READ, SCHEDULER, lambda tx: list(check(tx)))
