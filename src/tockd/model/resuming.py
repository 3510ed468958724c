"""Finding a step by the name that an operator gives, and whether a run can go on under an edited job."""

from collections.abc import Collection

from tockd.model.node import Node
from tockd.model.plan import Plan
from tockd.wire.errors import Invalid, NotFound, did_you_mean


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


def why_not_resumable(old: Node, new: Node, succeeded: Collection[str], again_from: str) -> str | None:
    """Steps are matched by name. Where that could repeat finished work, or pass over new work, it is refused."""
    done_inside = any(old.contains(path) and "@on_failure" not in path and "@always" not in path for path in succeeded)
    if not done_inside or new.path == again_from != "":
        return None
    if _shape(old) != _shape(new):
        what = f'"{old.name}"' if old.parent else "the job"
        return f"{what} has gained or lost a foreach, chunk, handler or gate around steps that have succeeded"
    new_children = {child.path: child for child in new.children}
    for child in old.children:
        twin = new_children.get(child.path)
        if child.role == "step" and child.path in succeeded and not child.step.name:
            if not twin or twin.step != child.step:
                return f"the step {child.name}, which succeeded, has no name to know it by, and has changed or moved"
        elif twin and (why := why_not_resumable(child, twin, succeeded, again_from)):
            is_whole = child.path in succeeded and "@row" not in child.path and not child.contains(again_from)
            if not is_whole:
                return why
    return None


def _shape(node: Node) -> object:
    return node.action, node.step.foreach.chunk if node.action == "loop" and node.step.foreach else None
