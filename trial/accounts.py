"""The two accounts that the checker compares: the evidence of jobs and clients, and the store's record."""

import json
from collections import defaultdict, namedtuple
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from trial.load import NUMBERS_FOR_REQUEST

Run = namedtuple(
    "Run",
    "id kind name key job state reason attempt exit_code result error parent_id root_id batch_id triggered_by "
    "scheduled_at input",
)
Attempt = namedtuple("Attempt", "run_id attempt state reason exit_code error result", defaults=[None])

QUERIES = {
    "runs": f"SELECT {', '.join(Run._fields)} FROM runs",
    "attempts": f"SELECT {', '.join(Attempt._fields[:-1])} FROM attempts",
    "events": "SELECT seq, changes FROM events ORDER BY seq",
    "variables": "SELECT name, value FROM variables",
    "jobs": "SELECT name, created_at, changed_at FROM jobs",
    "batches": "SELECT id, state, flush FROM batches",
    "endings": "SELECT state, CAST(sum(runs) AS BIGINT) FROM endings GROUP BY state",
    "in_hand": "SELECT 'line', last_id FROM line UNION ALL SELECT 'claims', root_id FROM claims "
    "UNION ALL SELECT 'locks', run_id FROM locks",
}


class Record:
    def __init__(self, tables: dict[str, list[Any]]) -> None:
        """Besides the rows of `QUERIES`, it takes the processes that were `killed`, `orphaned` and `left`."""
        self.tables = tables
        self.runs = {row[0]: _tagged(Run(*row)) for row in tables["runs"]}
        self.attempts = {(row[0], row[1]): Attempt(*row) for row in tables["attempts"]}
        for run in self.runs.values():
            if run.attempt:
                last = Attempt(run.id, run.attempt, run.state, run.reason, run.exit_code, run.error, run.result)
                self.attempts.setdefault((run.id, run.attempt), last)
        self.variables = {name: json.loads(value) for name, value in tables["variables"]}


def _tagged(run: Run) -> Run:
    return (
        run._replace(name=f"tasks-{int(run.input.strip('[]')) // NUMBERS_FOR_REQUEST}") if run.name == "tasks" else run
    )


@dataclass(slots=True)
class Execution:
    run_id: int
    attempt: int
    pids: tuple[int, int]  # its own and its parent's
    mark: str
    began: int  # these two are numbers of lines
    last_seen: int
    outcome: str | None = None


class Evidence:
    def __init__(self, lines: Iterable[str]) -> None:
        self.executions: list[Execution] = []
        self.latest: dict[tuple[int, int], Execution] = {}
        self.said: dict[str, list[list[str]]] = defaultdict(list)  # the other lines, by their first word
        for number, line in enumerate(lines, start=1):
            what, *words = line.split()
            if what not in ("begin", "alive", "end"):
                self.said[what].append(words)
                continue
            key = int(words[0]), int(words[1])
            if what == "begin":
                self.latest[key] = Execution(*key, (int(words[2]), int(words[3])), words[4], number, number)
                self.executions.append(self.latest[key])
            else:
                self.latest[key].last_seen = number
                if what == "end":
                    self.latest[key].outcome = words[2]
