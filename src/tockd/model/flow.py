"""What a group does next, as a pure function of its graph and how its steps stand.

A group's progress is a string with one mark for each step, so that moving on needs no query of the steps.
"""

from typing import NamedTuple

from tockd.model.outcome import Verdict
from tockd.model.plan import Node
from tockd.model.states import CANCELLED, FAILED, SKIPPED, SUCCEEDED, State

PENDING = "."
ACTIVE = ">"
DONE = "+"
BROKEN = "x"
BROKEN_FOR_GOOD = "X"  # lost or cancelled: the group's `retry` must not repeat it
PASSED_OVER = "-"


class Advance(NamedTuple):
    marks: str
    start: list[Node]
    skip: list[Node]

    @property
    def finished(self) -> bool:
        return ACTIVE not in self.marks


def begin(group: Node) -> Advance:
    first = [child for child in group.children if not child.needs]
    return Advance("".join(PENDING if child.needs else ACTIVE for child in group.children), first, [])


def advance(group: Node, marks: str, ended: Node, mark: str, stopping: bool) -> Advance:
    marked = bytearray(marks, "ascii")
    marked[ended.index] = ord(mark)
    start, skip = [], []
    candidates = ended.followers[::-1]
    while candidates:
        child = group.children[candidates.pop()]
        needed = {chr(marked[index]) for index in child.needs}
        if chr(marked[child.index]) != PENDING or PENDING in needed or ACTIVE in needed:
            continue
        if needed == {DONE} and not stopping:
            marked[child.index] = ord(ACTIVE)
            start.append(child)
        else:
            marked[child.index] = ord(PASSED_OVER)
            skip.append(child)
            candidates += child.followers[::-1]
    return Advance(marked.decode(), start, skip)


def mark_for(state: State, repeatable: bool) -> str:
    if state in (SUCCEEDED, SKIPPED):
        return DONE
    return BROKEN if repeatable and state != CANCELLED else BROKEN_FOR_GOOD


def group_verdict(group: Node, marks: str) -> Verdict:
    broken = [group.children[index].name for index, mark in enumerate(marks) if mark in (BROKEN, BROKEN_FOR_GOOD)]
    if not broken:
        return Verdict(SUCCEEDED)
    error = f'step "{broken[0]}" did not succeed'
    return Verdict(FAILED, "step_failed", error=error, repeatable=BROKEN_FOR_GOOD not in marks)
