"""What a group does next, as a pure function of its graph and how its steps stand.

A group's progress is a string with one mark for each step, and a loop's is a few counts, so that moving on needs
no query of the steps.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tockd.model.node import Node
from tockd.model.outcome import WHEN, Verdict
from tockd.model.states import ABORTED, CANCELLED, FAILED, SKIPPED, SUCCEEDED, State

PENDING = "."
KEPT = "k"  # it succeeded before a resume: done, once what it needs is
ELIGIBLE = "e"  # waits only for room under `parallel`
ACTIVE = ">"
DONE = "+"
CLOSED = "c"  # a gate that said no
BROKEN = "x"
BROKEN_FOR_GOOD = "X"  # lost or cancelled: the group's `retry` must not repeat it
PASSED_OVER = "-"

_UNDECIDED = {PENDING, KEPT}
_OPEN = {PENDING, KEPT, ELIGIBLE, ACTIVE}
# So few of a loop's rows wait in line at a time that other jobs are never far from the front.
_ROWS_IN_LINE = 16


class Advance(NamedTuple):
    marks: str
    start: list[Node]
    skip: list[Node]

    @property
    def finished(self) -> bool:
        return ACTIVE not in self.marks


def begin(group: Node, kept: Collection[int] = ()) -> Advance:
    marks = "".join(KEPT if child.index in kept else PENDING for child in group.children)
    return _move_on(group, bytearray(marks, "ascii"), range(len(marks)), None)


def advance(group: Node, marks: str, ended: Node, mark: str, stopping: str | None) -> Advance:
    marked = bytearray(marks, "ascii")
    marked[ended.index] = ord(mark)
    return _move_on(group, marked, ended.followers, stopping)


def _move_on(group: Node, marked: bytearray, to_decide: Iterable[int], stopping: str | None) -> Advance:
    start: list[Node] = []
    skip: list[Node] = []
    candidates = list(to_decide)[::-1]
    if stopping:
        candidates += [index for index, mark in enumerate(marked) if chr(mark) == ELIGIBLE]
        marked = marked.replace(ELIGIBLE.encode(), PENDING.encode())
    while candidates:
        child = group.children[candidates.pop()]
        mark = chr(marked[child.index])
        # From the end, where what is still open is likeliest to be: a wide join is then cheap to ask.
        if mark not in _UNDECIDED or any(chr(marked[index]) in _OPEN for index in reversed(child.needs)):
            continue
        if not _is_wanted(child, marked, stopping):
            marked[child.index] = ord(PASSED_OVER)
            skip.append(child)
        elif mark == PENDING:
            marked[child.index] = ord(ELIGIBLE)
            continue
        else:
            marked[child.index] = ord(DONE)
        candidates += child.followers[::-1]
    room = group.parallel - marked.count(ord(ACTIVE)) if group.parallel else len(marked)
    index = -1
    while len(start) < room and (index := marked.find(ord(ELIGIBLE), index + 1)) >= 0:
        marked[index] = ord(ACTIVE)
        start.append(group.children[index])
    return Advance(marked.decode(), start, skip)


def _is_wanted(child: Node, marked: bytearray, stopping: str | None) -> bool:
    if child.role == "always":
        return ord(CLOSED) not in marked
    if child.role == "on_failure":
        return not stopping and (ord(BROKEN) in marked or ord(BROKEN_FOR_GOOD) in marked)
    return not stopping and all(chr(marked[index]) == DONE for index in child.needs)


def mark_for(node: Node, state: State, repeatable: bool) -> str:
    if state == SKIPPED and node.closes_group:
        return CLOSED
    if state in (SUCCEEDED, SKIPPED) or (node.allow_failure and state != CANCELLED):
        return DONE
    return BROKEN if repeatable and state != CANCELLED else BROKEN_FOR_GOOD


def first_broken(group: Node, marks: str) -> Node | None:
    found = [index for index in (marks.find(BROKEN), marks.find(BROKEN_FOR_GOOD)) if index >= 0]
    return group.children[min(found)] if found else None


def group_verdict(group: Node, marks: str) -> Verdict:
    if broken := first_broken(group, marks):
        error = f'step "{broken.name}" did not succeed'
        return Verdict(FAILED, "step_failed", error=error, repeatable=BROKEN_FOR_GOOD not in marks)
    return Verdict(SKIPPED, WHEN, repeatable=False) if CLOSED in marks else Verdict(SUCCEEDED)


def was_cut_short(group: Node, marks: str) -> bool:
    return any(mark == PASSED_OVER and group.children[index].role != "on_failure" for index, mark in enumerate(marks))


@lru_cache(maxsize=64)
def to_do_afresh(group: Node, again_from: str) -> frozenset[int]:
    """In a resumed group, the steps that start over whatever they did before.

    These are the step named by `--from`, and all that follows that step.
    """
    afresh: set[int] = set()
    for child in group.children if again_from else ():
        if child.path == again_from or child.contains(again_from):
            following = [child.index] if child.path == again_from else list(child.followers)
            while following:
                if (index := following.pop()) not in afresh:
                    afresh.add(index)
                    following += group.children[index].followers
    return frozenset(afresh)


def needs_no_repeat(node: Node, state: State, reason: str | None) -> bool:
    if node.role in ("on_failure", "always"):
        return False
    if state == SKIPPED:
        return reason == WHEN and not node.closes_group
    return state == SUCCEEDED or (node.allow_failure and state in (FAILED, ABORTED))


@dataclass(slots=True)
class Loop:
    """How far a loop has come. With `chunk`, a "row" here is one chunk."""

    total: int
    made: int = 0  # rows that have a run
    active: int = 0
    broken: int = 0
    repeatable: bool = True
    # In a resumed loop, the ordinals between which earlier rows are still to be looked at.
    revisit_after: int = 0
    revisit_until: int = 0

    @classmethod
    def parse(cls, progress: str | None) -> "Loop":
        return cls(*json.loads(progress or "[0]"))

    def __str__(self) -> str:
        counts = (self.total, self.made, self.active, self.broken, self.repeatable)
        return json.dumps([*counts, self.revisit_after, self.revisit_until])

    @property
    def has_more(self) -> bool:
        return self.made < self.total or self.revisit_after < self.revisit_until

    def first_rows(self, parallel: int) -> int:
        return min(parallel, _ROWS_IN_LINE)

    def row_started(self, parallel: int) -> int:
        """Returns how many rows to add."""
        return int(self.active < parallel)

    def row_ended(self, parallel: int, mark: str, had_started: bool) -> int:
        """Returns how many rows to add. Below `parallel`, a row that started has been replaced in line already."""
        was_full = self.active >= parallel
        self.active -= 1
        self.broken += mark != DONE
        self.repeatable = self.repeatable and mark != BROKEN_FOR_GOOD
        return int(was_full or not had_started or not self.active or not widens(parallel))

    def verdict(self) -> Verdict:
        if not self.broken:
            return Verdict(SUCCEEDED)
        error = f"{self.broken:,} of {self.total:,} rows did not succeed"
        return Verdict(FAILED, "row_failed", error=error, repeatable=self.repeatable)


def widens(parallel: int | None) -> bool:
    """Whether a loop adds rows as others start, and not only as they end."""
    return (parallel or 1) > _ROWS_IN_LINE
