"""What is measured, and the targets.

To add a case, list it here and give each contender's script a function with the case's name.
"""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Contender:
    name: str
    script: str  # in contenders/
    environment: Literal["tockd", "peers"]
    durability: str
    postgres: bool = False
    variant: str = ""  # follows the case's name in the name of the script's function


@dataclass(frozen=True)
class Target:
    """A bound on a row's ratio to the row `against`, or on its own value.

    A row is named after its figure or, where a contender gives only one, after the contender.
    """

    row: str
    against: str | None = None
    at_least: float | None = None  # times as fast
    at_most: float | None = None  # times as much


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    count: int
    unit: str  # empty where the figures differ in unit, and each one's name ends with its own
    contenders: list[Contender]
    targets: list[Target]
    once: bool = False  # too slow to repeat
    measurement: str = ""  # the name of the scripts' function, if it is not the case's
    payload: int = 0

    def is_rate(self, row: str) -> bool:
        return (self.unit or row).endswith("/s")


SQLITE = Contender("tockd SQLite", "with_tockd.py", "tockd", "synced, with history")
POSTGRES = Contender("tockd PostgreSQL", "with_tockd.py", "tockd", "synced, with history", postgres=True)
COMMANDS = Contender("tockd", "with_tockd_commands.py", "tockd", "synced, with history")
BIG_JOBS = replace(SQLITE, script="with_tockd_big_jobs.py")
BIG_SITE = replace(SQLITE, script="with_tockd_big_site.py")
BIG_SITE_POSTGRES = replace(POSTGRES, script=BIG_SITE.script)
PGQUEUER = Contender("PgQueuer", "with_pgqueuer.py", "peers", "synced, with a log", postgres=True)
HUEY = Contender("huey", "with_huey.py", "peers", "synced, with results; a crash loses running work")
BARE_HUEY = Contender("huey, no results", "with_huey.py", "peers", "synced, no record of runs", variant="_unrecorded")
XARGS = Contender("xargs", "with_xargs.py", "peers", "none: the machine's limit")
DBOS = Contender("DBOS", "with_dbos.py", "peers", "synced, with history")
LUIGI = Contender("Luigi", "with_luigi.py", "peers", "none")
FORKING_LUIGI = Contender("Luigi, 4 workers", "with_luigi.py", "peers", "none", variant="_forking")
SETS = [replace(store, script="with_tockd_sets.py") for store in (SQLITE, POSTGRES)]
HTTP = [
    replace(store, name=store.name + words, script="over_http.py", variant=variant)
    for store in (SQLITE, POSTGRES)
    for words, variant in (("", ""), (", each job new", "_distinct"))
]
BARE_ROUTE = Contender("a bare FastAPI route", "over_http.py", "tockd", "none", variant="_bare")

SAME = 1.25  # the most that a cost may grow with the size of the work and still count as the same

_TASKS = [
    Case(
        "drain",
        "{count:,} no-op functions drained",
        count=200_000,
        unit="runs/s",
        contenders=[PGQUEUER, SQLITE, POSTGRES],
        targets=[Target(SQLITE.name, PGQUEUER.name, at_least=3), Target(POSTGRES.name, PGQUEUER.name, at_least=2)],
    ),
    Case(
        "submit",
        "{count:,} functions submitted in bulk",
        count=200_000,
        unit="runs/s",
        contenders=[PGQUEUER, SQLITE, POSTGRES],
        targets=[Target(SQLITE.name, PGQUEUER.name, at_least=2), Target(POSTGRES.name, PGQUEUER.name, at_least=2)],
    ),
    Case(
        "single",
        "{count:,} functions submitted one by one",
        count=3_000,
        unit="runs/s",
        contenders=[HUEY, PGQUEUER, SQLITE, POSTGRES],
        targets=[
            Target(SQLITE.name, HUEY.name, at_least=1),
            *(Target(store.name, PGQUEUER.name, at_least=2) for store in (SQLITE, POSTGRES)),
        ],
    ),
    Case(
        "latency",
        "from submit to start while idle, the median of {count:,}",
        count=200,
        unit="ms",
        contenders=[HUEY, PGQUEUER, SQLITE, POSTGRES],
        targets=[
            Target(SQLITE.name, HUEY.name),
            *(Target(store.name, PGQUEUER.name, at_least=2) for store in (SQLITE, POSTGRES)),
        ],
    ),
]


def _with_a_kilobyte(case: Case) -> Case:
    title, count = f"{case.title}, with 1 kB arguments and results", min(case.count, 50_000)
    return replace(case, name=f"{case.name}-1kb", title=title, count=count, measurement=case.name, payload=1000)


CASES = [
    *_TASKS,
    *map(_with_a_kilobyte, _TASKS),
    Case(
        "mixed",
        "{count:,} functions drained on 8 slots, of which one in a hundred blocks for 50 ms",
        count=40_000,
        unit="runs/s",
        contenders=[PGQUEUER, SQLITE, POSTGRES],
        targets=[Target(store.name, PGQUEUER.name) for store in (SQLITE, POSTGRES)],
    ),
    Case(
        "http",
        "{count:,} submits over HTTP, from 32 connections",
        count=8_000,
        unit="runs/s",
        contenders=[BARE_ROUTE, *HTTP],
        targets=[
            target for one in HTTP for target in (Target(one.name, at_least=2000), Target(one.name, BARE_ROUTE.name))
        ],
    ),
    Case("messages", "{count:,} messages", count=40_000, unit="", contenders=SETS, targets=[], once=True),
    Case(
        "members",
        "one batch of {count:,} no-op functions (many), and of a tenth of them (few), to its report",
        count=1_000_000,
        unit="",
        contenders=SETS[:1],
        targets=[
            Target(f"many, {what}", f"few, {what}", at_most=SAME) for what in ("scheduler's peak MB", "client's MB")
        ],
        once=True,
    ),
    Case(
        "shell",
        "`sh -c true` {count:,} times, on 4 slots",
        count=4_000,
        unit="runs/s",
        contenders=[XARGS, HUEY, BARE_HUEY, SQLITE],
        targets=[
            Target(SQLITE.name, HUEY.name, at_least=2),
            Target(SQLITE.name, BARE_HUEY.name),
            Target(SQLITE.name, XARGS.name),
        ],
    ),
    Case(
        "chain",
        "a chain of {count:,} `sh -c true` steps",
        count=200,
        unit="ms/step",
        contenders=[DBOS, LUIGI, SQLITE],
        targets=[Target(SQLITE.name, DBOS.name, at_least=2), Target(SQLITE.name, LUIGI.name, at_least=1)],
    ),
    Case(
        "fanout",
        "a fan-out of {count:,} `sh -c true` steps, 4 at a time",
        count=1_000,
        unit="ms/step",
        contenders=[LUIGI, FORKING_LUIGI, SQLITE],
        targets=[Target(SQLITE.name, peer.name, at_least=2) for peer in (LUIGI, FORKING_LUIGI)],
    ),
    Case(
        "foreach",
        "a no-op function for each of {count:,} CSV rows (long), and for a hundredth of them (short)",
        count=100_000,
        unit="",
        contenders=[BIG_JOBS],
        targets=[
            Target("long loop, ms/row", "short loop, ms/row", at_most=SAME),
            Target("long loop, scheduler's peak MB", "short loop, scheduler's peak MB", at_most=SAME),
            Target("another job's submit to start, ms", at_most=100),
        ],
        once=True,
    ),
    Case(
        "export",
        "a SQLite query of {count:,} rows and 5 columns, written to a file",
        count=1_000_000,
        unit="",
        contenders=[BIG_JOBS],
        targets=[Target(f"{kind}, largest process's peak MB", at_most=150) for kind in ("csv", "xlsx")],
        once=True,
    ),
    Case(
        "crowded",
        "a site with {count:,} blocked or future runs, and a tenth as many schedules",
        count=100_000,
        unit="",
        contenders=[BIG_SITE],
        targets=[
            Target("crowded and idle, % of a core", at_most=1),
            *(Target(f"crowded {work}, runs/s", f"empty {work}, runs/s", at_least=0.8) for work in ("drain", "shell")),
        ],
        once=True,
    ),
    Case(
        "burst",
        "{count:,} schedules due at one instant, until a client sees all their runs",
        count=1_000,
        unit="ms",
        contenders=[BIG_SITE, BIG_SITE_POSTGRES],
        targets=[Target(store.name, at_most=1_000) for store in (SQLITE, POSTGRES)],
    ),
    Case(
        "semaphore",
        "{count:,} runs of `sh -c true` (many), and a tenth of them (few), behind a semaphore of 2",
        count=10_000,
        unit="ms/run",
        contenders=[BIG_SITE],
        targets=[Target("many", "few", at_most=SAME)],
        once=True,
    ),
    Case(
        "cli",
        "everyday commands, {count:,} calls of each",
        count=20,
        unit="ms",
        contenders=[COMMANDS],
        targets=[
            Target(command, "python -c pass", at_most=3)
            for command in ("ls", "show", "status", "submit", "btr", "btjstat", "btvar")
        ],
    ),
    Case(
        "dialects",
        "listings beside {count:,} `btr` jobs and as many NQL batches",
        count=100_000,
        unit="ms",
        contenders=[COMMANDS],
        targets=[],
        once=True,
    ),
    Case(
        "memory",
        "resident memory, idle and while a job writes {count:,} MB",
        count=300,
        unit="MB",
        contenders=[COMMANDS],
        targets=[Target("idle scheduler", at_most=100)],
    ),
]
