"""Finding a step by the name that an operator gives, and whether a run can go on under an edited job."""

import re
from collections.abc import Collection

from tockd.model.node import Node
from tockd.model.plan import Plan
from tockd.wire.errors import Invalid, NotFound, did_you_mean

_NOT_WORK = re.compile("/@(on_failure|always|context|gate|source)")


def step_named(plan: Plan, name: str) -> Node:
    """`send`, or `each_area/send` where the name alone is not enough."""
    steps = {node: _written_path(node) for node in plan.nodes.values() if node.role == "step" and node.parent}
    found = [node for node, path in steps.items() if path == name]
    found = found or [node for node, path in steps.items() if path.endswith(f"/{name}")]
    if not found:
        raise NotFound(f'the job has no step "{name}"{did_you_mean(name, (str(node.name) for node in steps))}')
    if len(found) > 1:
        raise Invalid(f'several steps are called "{name}"; say which: {", ".join(steps[node] for node in found)}')
    return found[0]


def _written_path(node: Node) -> str:
    names = [part.lstrip("@") for part in node.path.split("/") if part not in ("", "@body", "@row")]
    return "/".join(names)


def is_same_work(old: Node, new: Node) -> bool:
    """Whether the progress of a run of `old` (its marks, its rows, the run that it started) holds for `new`."""
    return _shape(old) == _shape(new) and (old.action != "trigger" or old.step.trigger == new.step.trigger)


def why_not_resumable(old: Plan, new: Plan, succeeded: Collection[str], again_from: str) -> str | None:
    """Steps are matched by name. Where that could repeat finished work, or pass over new work, it is refused."""
    done = {path for path in succeeded if not _NOT_WORK.search(path)}
    arrived = {node.step.name for path, node in new.nodes.items() if node.role == "step" and path not in old.nodes}

    def moved(gone: Node) -> str | None:
        if gone.role == "step" and gone.path in done and gone.step.name and gone.step.name in arrived:
            return f'the step "{gone.name}", which succeeded, has moved to another group'
        return next(filter(None, map(moved, gone.children)), None)

    def compare(before: Node, after: Node) -> str | None:
        if not any(map(before.contains, done)) or after.path == again_from != "":
            return None
        if _shape(before) != _shape(after):
            what = f'"{before.name}"' if before.parent else "the job"
            return f"{what} has other rows, or has gained or lost a handler or gate, around steps that have succeeded"
        for child in before.children:
            twin = new.nodes.get(child.path)
            if child.role == "step" and child.path in done and not child.step.name:
                if not twin or twin.step != child.step:
                    return f"the step {child.name}, which succeeded, has no name to go by, and has changed or moved"
            elif twin and child.path in done and "@row" not in child.path and not child.contains(again_from):
                continue  # it is kept whole, whatever is inside it now
            elif why := compare(child, twin) if twin else moved(child):
                return why
        return None

    return compare(old.root, new.root)


def _shape(node: Node) -> object:
    return node.action, node.step.foreach if node.action == "loop" or node.role == "source" else None
