"""The faults. Each returns whether it found something to hit, and only then is it counted."""

import contextlib
import random
import signal
import time
from collections import Counter
from collections.abc import Callable

import psycopg

from scripts.private_postgres import PostgresFailed
from tockd.wire.framing import connect
from tockd.wire.home import Home
from trial.machine import Member
from trial.site import Node, Site

_LONGEST_AMBUSH = 3.0
_LONGEST_WAIT_FOR_TARGET = 1.5


class Faults:
    def __init__(self, site: Site, seed: int, silence: float) -> None:
        self.counts: Counter[str] = Counter()
        self.killed: list[int] = []  # workers and callers: only their runs may be lost
        self.orphaned: list[int] = []  # those workers' children, which may never learn who their parent was
        self._site, self._chance, self._silence = site, random.Random(f"faults {seed}"), silence
        self._order, self._chosen, self._chosen_until = random.Random(f"order {seed}"), self.kill_worker, 0.0
        self._cures: dict[object, tuple[Callable[[], bool], Callable[[], object]]] = {}  # when, and how
        self._weights: dict[Callable[[Node], bool], float] = {
            self.kill_scheduler: 8,
            self.stop_scheduler: 1,
            self.freeze_scheduler: 10,
            self.kill_worker: 16,
            self.kill_caller: 6,
            self.kill_keeper: 4,
            self.kill_keeper_and_workers: 6,
            self.kill_whole_node: 2,
            self.kill_client: 2,
        }
        if site.nodes[0].disk.is_small:
            self._weights[self.fill_disk] = 6
        if site.nodes[0].clock:
            self._weights[self.step_clock] = 8
        if site.postgres:
            self._weights |= {self.cut_connections: 4, self.cut_at_commit: 12, self.stall_at_commit: 3}
            self._weights |= {self.end_backend: 6, self.restart_postgres: 1, self.crash_postgres: 1.5}
            if site.store_disk.is_small:
                self._weights[self.fill_postgres_disk] = 0.7
            if site.store_clock:
                self._weights[self.step_postgres_clock] = 5

    def inject(self) -> str | None:
        """A fault waits a while for something to hit, or those that always can would crowd out the rest."""
        if time.monotonic() > self._chosen_until:
            self._chosen = self._order.choices(list(self._weights), list(self._weights.values()))[0]
            self._chosen_until = time.monotonic() + _LONGEST_WAIT_FOR_TARGET
        if not (fault := self._chosen)(node := self._chance.choice(self._site.nodes)):
            return None
        self._chosen_until = 0
        if fault not in (self.cut_at_commit, self.stall_at_commit):
            self.counts[fault.__name__] += 1
        return f"{fault.__name__} {node.name}"

    def cure(self, everything: bool = False) -> None:
        for ailing, (is_due, cure) in list(self._cures.items()):
            if everything or is_due():
                del self._cures[ailing]
                cure()

    def kill_scheduler(self, node: Node, number: int = signal.SIGKILL) -> bool:
        is_last_one_up = len(self._site.nodes) > 1 and sum(map(self._is_up, self._site.nodes)) == 1
        if not self._is_up(node) or (is_last_one_up and self._chance.random() < 0.8):
            return False
        self._site.family.signal(node.scheduler.pid, number)
        node.scheduler.start_at = time.monotonic() + self._a_while()
        return True

    def stop_scheduler(self, node: Node) -> bool:
        return self.kill_scheduler(node, signal.SIGTERM)

    def freeze_scheduler(self, node: Node) -> bool:
        pid, family = node.scheduler.pid, self._site.family
        if not self._is_up(node) or pid in self._cures:
            return False
        family.signal(pid, signal.SIGSTOP)
        return self._cure_later(pid, lambda: family.signal(pid, signal.SIGCONT))

    def kill_worker(self, _: Node) -> bool:
        """One that has a job or a caller under it, if there is any."""
        members = self._site.family.members()
        parents, workers = {one.parent for one in members}, [one for one in members if one.role == "worker"]
        return self._kill(self._one_of([one for one in workers if one.pid in parents] or workers))

    def kill_caller(self, _: Node) -> bool:
        return self._kill(self._one_of(self._in_role("caller")))

    def kill_keeper(self, _: Node) -> bool:
        return self._kill(self._one_of(self._in_role("keeper")))

    def kill_keeper_and_workers(self, _: Node) -> bool:
        """Their jobs live on, with nothing above them."""
        keepers = self._one_of(self._in_role("keeper"))
        return bool(keepers) and self._kill(keepers + self._workers_of(keepers))

    def kill_whole_node(self, node: Node) -> bool:
        keepers = [one for one in self._in_role("keeper") if one.parent == node.scheduler.pid]
        victims = keepers + self._workers_of(keepers)
        return bool(victims) and self.kill_scheduler(node) and self._kill(victims)

    def kill_client(self, _: Node) -> bool:
        client = self._chance.choice(self._site.clients)
        self._site.family.signal(client.pid, signal.SIGKILL)
        return client.pid in self._site.family.living

    def fill_disk(self, node: Node) -> bool:
        return node.disk not in self._cures and node.disk.fill() and self._cure_later(node.disk, node.disk.make_room)

    def step_clock(self, node: Node) -> bool:
        node.clock.set(self._stepped(node.clock.offset))
        return True

    def step_postgres_clock(self, _: Node) -> bool:
        self._site.store_clock.set(self._stepped(self._site.store_clock.offset))
        return True

    def cut_connections(self, node: Node) -> bool:
        return self._end_backends(f"AND usename = '{node.name}'")

    def end_backend(self, _: Node) -> bool:
        """One that is in a transaction, if there is any."""
        return self._end_backends("ORDER BY state = 'idle', random() LIMIT 1")

    def cut_at_commit(self, node: Node, stall: float = 0, name: str = "cut_at_commit") -> bool:
        """The node is made to connect again, through its proxy. The fault is counted when it strikes."""
        if (proxy := node.proxy) in self._cures:
            return False

        def withdraw() -> None:
            proxy.withdraw()
            self.counts.update([name] * proxy.has_struck.is_set())

        proxy.lie_in_wait(self._chance.randrange(6), stall)
        until = time.monotonic() + stall + _LONGEST_AMBUSH
        self._cures[proxy] = lambda: proxy.has_struck.is_set() or time.monotonic() > until, withdraw
        self.cut_connections(node)
        return True

    def stall_at_commit(self, node: Node) -> bool:
        return self.cut_at_commit(node, self._a_while(), "stall_at_commit")

    def _end_backends(self, which: str) -> bool:
        chosen = f"""SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
            AND backend_type = 'client backend' {which}"""
        with contextlib.suppress(psycopg.Error), psycopg.connect(self._site.url, connect_timeout=2) as db:
            return (True,) in db.execute(f"SELECT pg_terminate_backend(pid) FROM ({chosen}) AS chosen").fetchall()
        return False

    def restart_postgres(self, _: Node, crash: bool = False) -> bool:
        if "postgres" in self._cures:
            return False
        if not crash:
            self.cure(everything=True)  # a clean stop waits for a backend whose client reads nothing
        self._site.postgres.stop(crash=crash)
        return self._cure_later("postgres", self._start_postgres)

    def crash_postgres(self, node: Node) -> bool:
        return self.restart_postgres(node, crash=True)

    def fill_postgres_disk(self, _: Node) -> bool:
        if "postgres" in self._cures or not self._site.store_disk.fill():
            return False
        return self._cure_later("postgres", self._start_postgres)

    def _start_postgres(self) -> None:
        """With no room for its log it ends itself, and may be doing so still."""
        if self._site.store_disk.is_small:
            self._site.store_disk.make_room()
        for _ in range(100):
            self._site.family.reap()
            with contextlib.suppress(PostgresFailed, psycopg.Error):
                self._site.postgres.start()
                return psycopg.connect(self._site.url, connect_timeout=5).close()
            time.sleep(0.1)
        raise SystemExit("PostgreSQL did not come back")

    def _stepped(self, offset: float) -> float:
        """Now and then far enough for instants to be missed. Never to before the checkout's files were written."""
        step = 65 if self._chance.random() < 0.05 else self._chance.uniform(0.2, 6)
        return offset - step if step <= min(offset, 6) and self._chance.random() < 0.5 else offset + step

    def _a_while(self) -> float:
        """In a cluster, now and then long enough for the other nodes to give up on this one."""
        is_long = len(self._site.nodes) > 1 and self._chance.random() < 0.15
        return self._silence * self._chance.uniform(1, 2) if is_long else self._chance.uniform(0.02, 0.5)

    def _cure_later(self, ailing: object, cure: Callable[[], object]) -> bool:
        until = time.monotonic() + self._a_while()
        self._cures[ailing] = lambda: time.monotonic() > until, cure
        return True

    def _is_up(self, node: Node) -> bool:
        """A scheduler that was hit again while it starts would never do any work."""
        try:
            connect(Home(node.home).socket, timeout=0).close()
        except OSError:
            return False
        return node.scheduler.pid in self._site.family.living

    def _in_role(self, role: str) -> list[Member]:
        return [one for one in self._site.family.members() if one.role == role]

    def _workers_of(self, keepers: list[Member]) -> list[Member]:
        return [one for one in self._in_role("worker") if one.parent in {keeper.pid for keeper in keepers}]

    def _one_of(self, members: list[Member]) -> list[Member]:
        return [members[int(self._chance.random() * len(members))]] if members else []

    def _kill(self, victims: list[Member]) -> bool:
        self.killed += [one.pid for one in victims if one.role != "keeper"]
        self.orphaned += self._site.family.kill(victims)
        return bool(victims)
