"""A scratch site: its store, its nodes and their clients, kept up as a service manager would."""

import array
import contextlib
import fcntl
import json
import os
import shutil
import signal
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

import tockd
from scripts.private_postgres import PrivatePostgres
from tockd.store.connection import Access
from tockd.store.database import Database
from tockd.wire.home import Home
from trial import load
from trial.client import RECORD_BYTES, encode
from trial.machine import Clock, Disk, Family
from trial.proxy import Proxy

CHECKOUT = Path(__file__).resolve().parents[1]
_REST_BEFORE_RESTART = 0.5


@dataclass
class Service:
    argv: list[str]
    env: dict[str, str]
    log: Path
    stdin: int | None = None
    pid: int = 0
    start_at: float = 0.0  # by the monotonic clock


@dataclass
class Node:
    name: str
    home: Path
    disk: Disk
    clock: Clock | None
    proxy: Proxy | None
    scheduler: Service


class Site:
    def __init__(self, closing: contextlib.ExitStack, store: str, *, fragile: bool, package: Path | None) -> None:
        """A `fragile` one has small disks, clocks that can be stepped, and connections that can be cut."""
        os.chdir(CHECKOUT)  # tasks are found from here
        self._closing, self._fragile, self._package = closing, fragile, package
        self.folder = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="tockd-trial-")))
        self.folder.chmod(0o711)  # PostgreSQL may have another account
        self.evidence = self.folder / "evidence" if fragile else Path(os.devnull)
        self.evidence.open("a").close()
        os.mkfifo(self.folder / "pause")
        self.job_env = {"EVIDENCE": str(self.evidence), "PAUSE": str(self.folder / "pause")}
        self.family = Family()
        closing.callback(self.family.end_all)
        self.nodes: list[Node] = []
        self.clients: list[Service] = []
        self._requests, self._request_slot = os.pipe()
        self.postgres, self.url = None, None
        if store == "postgres":
            self.store_disk, self.store_clock = Disk(self.folder / "store", closing, fragile), self._clock("store")
            env = self.store_clock.env if self.store_clock else {}
            self.postgres = closing.enter_context(PrivatePostgres(self.store_disk.folder, env, connections=300))
            self.url = self.postgres.create_database()
        self._database: Database | None = None

    def add_nodes(self, count: int, slots: int, settings: dict[str, Any]) -> None:
        for name in (f"node{number}" for number in range(1, count + 1)):
            disk, clock = Disk(self.folder / name, self._closing, self._fragile), self._clock(name)
            (home := disk.folder / "home").mkdir(mode=0o700)
            (home / "config.yaml").write_text(json.dumps(settings))
            env = {"PATH": os.environ["PATH"], "TOCKD_HOME": str(home), "TOCKD_LISTEN": "off", "LANG": "C.UTF-8"}
            env |= (clock.env if clock else {}) | ({"PYTHONPATH": str(self._package)} if self._package else {})
            proxy = Proxy(self.postgres.port) if self.postgres and self._fragile else None
            if proxy:
                self._closing.callback(proxy.close)
            if self.url:
                env["TOCKD_DB"] = self._url_through(proxy, name) if proxy else self.url
            program = str(Path(sys.executable).with_name("tockd"))
            argv = [program, "serve", "--node", name, "--slots", str(slots)]
            self.nodes.append(Node(name, home, disk, clock, proxy, Service(argv, env, self.folder / f"{name}.log")))
        self._closing.callback(self.family.end_all, sparing="postgres")
        first, *others = self.nodes
        with self.connect(first) as client:  # makes the tables, and the key that all nodes must hold
            client.call("secret.set", {"name": "unused", "value": "nothing prints this"})
        for node in others:
            shutil.copy(first.home / "key", node.home)
        if not self.wait_until(lambda: all(map(self.status, self.nodes)), 60 + 5 * count):
            raise SystemExit(f"The schedulers did not start:\n{first.scheduler.log.read_text()}")

    def start_load(self, clients: int) -> None:
        with self.connect(self.nodes[0]) as client:
            client.call("variable.set", {"name": "seats", "value": load.LIMITS["seats"]})
            client.call("variable.set", {"name": "served", "value": 0})
            client.apply(*load.stored_jobs(self.job_env))
        for number in range(clients):
            env = self.nodes[number % len(self.nodes)].scheduler.env | self.job_env
            argv = [sys.executable, "-m", "trial.client"]
            self.clients.append(Service(argv, env, self.folder / "clients.log", self._requests))

    def connect(self, node: Node) -> tockd.Client:
        return tockd.connect(node.scheduler.env.get("TOCKD_DB"), home=node.home)

    def status(self, node: Node) -> dict[str, Any] | None:
        if (node.home / "tockd.sock").exists():
            with contextlib.suppress(tockd.Unreachable), self.connect(node) as client:
                return client.call("site.status")
        return None

    def read(self, *queries: str) -> list[list[Any]]:
        """Straight from the store, at one moment."""
        if not self._database:
            self._database = Database(Home(self.nodes[0].home), self.url)
            self._closing.callback(self._database.close)
        return self._database.transact(Access.READ, lambda db, _: [db.rows(query) for query in queries])

    def send(self, request: load.Request) -> None:
        os.write(self._request_slot, encode(request))

    def end_requests(self) -> list[int]:
        """The clients leave after the request in hand, and one that only consumes takes over. Returns the former."""
        os.close(self._request_slot)
        leaving, last = self.clients, self.clients[0]
        self.clients = [Service([*last.argv, "consume"], last.env, last.log)]
        return [client.pid for client in leaving]

    @property
    def requests_waiting(self) -> int:
        fcntl.ioctl(self._requests, termios.FIONREAD, unread := array.array("i", [0]))
        return unread[0] // RECORD_BYTES

    def keep_up(self) -> None:
        self.family.reap()
        for service in (*(node.scheduler for node in self.nodes), *self.clients):
            if service.pid not in self.family.living and (now := time.monotonic()) >= service.start_at:
                service.pid = self.family.spawn(service.argv, service.env, service.log, service.stdin)
                service.start_at = now + _REST_BEFORE_RESTART

    def wait_until(self, condition: Callable[[], object], seconds: float, pause: float = 0.05) -> bool:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self.keep_up()
            if condition():
                return True
            time.sleep(pause)
        return False

    def stop(self, *services: Service) -> None:
        for service in services:
            service.start_at = float("inf")
            self.family.signal(service.pid, signal.SIGTERM)

    def _url_through(self, proxy: Proxy, role: str) -> str:
        """A role of its own tells a node's connections from the others'."""
        parts = urlsplit(self.url)
        with psycopg.connect(self.url) as db:
            db.execute(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{parts.password}'")
        hosts = f"127.0.0.1:{proxy.port},127.0.0.1:{parts.port}"
        return parts._replace(netloc=f"{role}:{parts.password}@{hosts}").geturl()

    def _clock(self, name: str) -> Clock | None:
        clock = Clock(self.folder / f"{name}.clock") if self._fragile else None
        return clock if clock and clock.env else None
