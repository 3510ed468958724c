"""A job compiled to a graph, in which every node knows its settings, what it needs and what follows it."""

import os
from dataclasses import dataclass, field, replace

from tockd.model.job import Job
from tockd.model.policies import ExitCodes
from tockd.model.run import DEFAULT_QUEUE
from tockd.model.states import Kind
from tockd.model.step import Step

DEFAULT_GRACE = 10.0


@dataclass(frozen=True, slots=True)
class Inherited:
    """The settings that a group hands down to its steps."""

    dir: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    interpreter: list[str] | None = None
    grace: float = DEFAULT_GRACE
    on_lost: str = "abort"
    leftovers: str = "end"
    exit_codes: ExitCodes | None = None

    def below(self, step: Step) -> "Inherited":
        given = step.model_fields_set & _INHERITED_KEYS
        own = {key: value for key in given if (value := getattr(step, key)) is not None}
        if step.env:
            own["env"] = self.env | step.env
        if step.dir and self.dir:
            own["dir"] = os.path.join(self.dir, step.dir)
        return replace(self, **own) if own else self


_INHERITED_KEYS = frozenset(Inherited.__slots__)


@dataclass(slots=True, eq=False)
class Node:
    step: Step
    path: str
    index: int
    name: str | None
    kind: Kind
    settings: Inherited
    queue: str | None  # none where an enclosing group holds a place in it, or the step would wait for its own run
    children: list["Node"] = field(default_factory=list)
    needs: list[int] = field(default_factory=list)  # indexes among its siblings
    followers: list[int] = field(default_factory=list)


class Plan:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.nodes: dict[str, Node] = {}
        self.root = self._compile(job, "", 0, job.name, Inherited(), {job.queue or DEFAULT_QUEUE})

    def _compile(self, step: Step, path: str, index: int, name: str | None, outer: Inherited, joined: set[str]) -> Node:
        queue = None if step.queue in joined else step.queue
        node = Node(step, path, index, name, "group" if step.steps else "action", outer.below(step), queue)
        joined = joined | {queue} if queue else joined
        self.nodes[path] = node
        for position, inner in enumerate(step.steps or ()):
            inner_name = inner.name or f"step{position + 1}"
            child = self._compile(inner, f"{path}/{position}", position, inner_name, node.settings, joined)
            if position:
                child.needs.append(position - 1)
                node.children[-1].followers.append(position)
            node.children.append(child)
        return node
