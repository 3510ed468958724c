"""What is measured, and the targets.

To add a case, list it here and give each contender's script a function with the case's name.
"""

from dataclasses import dataclass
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
    unit: str
    contenders: list[Contender]
    targets: list[Target]

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")


SQLITE = Contender("tockd SQLite", "with_tockd.py", "tockd", "synced, with history")
POSTGRES = Contender("tockd PostgreSQL", "with_tockd.py", "tockd", "synced, with history", postgres=True)
COMMANDS = Contender("tockd", "with_tockd_commands.py", "tockd", "synced, with history")
PGQUEUER = Contender("PgQueuer", "with_pgqueuer.py", "peers", "synced, with a log", postgres=True)
HUEY = Contender("huey", "with_huey.py", "peers", "synced, with results; a crash loses running work")
BARE_HUEY = Contender("huey, no results", "with_huey.py", "peers", "synced, no record of runs", variant="_unrecorded")
XARGS = Contender("xargs", "with_xargs.py", "peers", "none: the machine's limit")
DBOS = Contender("DBOS", "with_dbos.py", "peers", "synced, with history")
LUIGI = Contender("Luigi", "with_luigi.py", "peers", "none")

CASES = [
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
        "cli",
        "everyday commands, {count:,} calls of each",
        count=20,
        unit="ms",
        contenders=[COMMANDS],
        targets=[Target(command, "python -c pass", at_most=3) for command in ("ls", "show", "status", "submit")],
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
