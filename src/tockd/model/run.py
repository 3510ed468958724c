"""A run, as the store keeps it. Times are microseconds since the epoch."""

import json
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from tockd.model.states import WAITING, Kind, State

DEFAULT_QUEUE = "default"


@dataclass(slots=True)
class Run:
    id: int
    kind: Kind
    definition: str  # the digest of the job as it was when the run was made
    path: str  # where in that job this run's step is; empty for the job itself
    date: str
    due_at: int
    owner: str
    created_by: str
    created_at: int
    state: State = WAITING
    priority: int = 0
    attempt: int = 0
    losses: int = 0  # attempts that were lost, which `retry` does not count
    revision: int = 1
    queue: str | None = None  # a step has none, unless it names its own
    name: str | None = None
    parent_id: int | None = None
    root_id: int | None = None
    job_id: int | None = None  # on top-level runs only
    job: str | None = None
    key: str | None = None
    rerun_of: int | None = None
    input: str | None = None  # JSON: a function's arguments
    params: str | None = None  # JSON
    scheduled_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    timeout_at: int | None = None  # when this group's time, or an enclosing group's, is up
    progress: str | None = None  # a group's marks: see `flow`
    stopping: str | None = None  # why a group is ending its steps
    reason: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    error: str | None = None
    result: str | None = None  # JSON
    messages: str | None = None  # JSON
    node: str | None = None
    owner_group: str | None = None
    mode: int | None = None
    changed_by: str | None = None
    changed_at: int | None = None
    meta: str | None = None  # JSON, for dialects

    def param_texts(self) -> dict[str, str]:
        values = json.loads(self.params) if self.params else {}
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}

    def twin(self, run_id: int) -> "Run":
        return Run(run_id, *values_of(self)[1:])


FIELDS = tuple(field.name for field in fields(Run))
values_of = attrgetter(*FIELDS)


class Lot(NamedTuple):
    """Runs that differ only in id, arguments and due time, so that one decision serves them all."""

    run: Run
    ids: list[int]

    @classmethod
    def of(cls, run: Run) -> "Lot":
        return cls(run, [run.id])

    def part(self, ids: list[int]) -> "Lot":
        return self if len(ids) == len(self.ids) else Lot(self.run.twin(ids[0]), ids)
