"""Checks, on load, every name that a job's templates use, and ties each to what it means."""

import re
from collections.abc import Collection, Iterator, Mapping

from tockd.model.dates import BusinessDate
from tockd.model.node import Node
from tockd.model.params import Param
from tockd.model.slots import Keys, Slot, Slots
from tockd.model.templates import column_key
from tockd.wire.errors import did_you_mean

STEP_FIELDS = ("state", "reason", "exit_code", "error", "output", "result", "rows", "file", "url")
RUN_FIELDS = ("id", "step_id", "job", "attempt", "scheduled_at")
_DATE_FIELDS = [name for name in dir(BusinessDate) if not name.startswith("_")]
_PARAM_IN_SHELL = re.compile(r"\$\{?(PARAM_\w+)(?![\w:=+?-])")
_COLUMN_IN_SHELL = re.compile(r"\bROW_(\w+)")


def check_names(nodes: Mapping[Node, Keys], slots: Slots, any_row: bool = False) -> list[tuple[Keys, str]]:
    steps = _Steps()
    problems = [
        (slot.keys, problem)
        for slot in slots.all
        for reference in sorted(slot.source.references)
        if not (any_row and reference[0] in ("row", "chunk")) and (problem := _check(slot, reference, steps))
    ]
    for node, keys in nodes.items():
        if node.action == "use":
            problems += _check_with(node, keys)
        elif node.action == "shell" and not slots.literal:
            problems += [((*keys, "when" if node.role == "gate" else "shell"), text) for text in _check_shell(node)]
    return problems


def _check(slot: Slot, reference: tuple[str, ...], steps: "_Steps") -> str | None:
    root, name = reference[0], reference[1] if len(reference) > 1 else None
    match root:
        case "params":
            return _unknown(name, _declared(slot.owner), "no parameter is declared as")
        case "run":
            return _unknown(name, RUN_FIELDS, "a run has no")
        case "date":
            return _unknown(name, _DATE_FIELDS, "a date has no")
        case "secrets" if not slot.may_use_secrets:
            return "a secret cannot be used here, where it would be stored or sent in the clear"
        case "secrets" | "steps" | "vars" if name is None:
            return f"name one of them outright, as {root}.NAME"
        case "row" | "chunk":
            return _check_row(slot.owner, root, name)
        case "steps":
            return steps.tie(slot, str(name), reference[2] if len(reference) > 2 else None)
    return None


def _unknown(name: str | None, known: Collection[str], wording: str) -> str | None:
    return None if name is None or name in known else f'{wording} "{name}"{did_you_mean(name, known)}'


def _ancestry(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def _declared(node: Node) -> Mapping[str, Param]:
    return next((outer.params for outer in _ancestry(node) if outer.params is not None), {})


def _loops_around(node: Node) -> list[Node]:
    return [outer.parent for outer in _ancestry(node) if outer.role == "row" and outer.parent]


def _check_row(node: Node, root: str, column: str | None) -> str | None:
    loops = _loops_around(node)
    sources = [loop.step.foreach for loop in loops if loop.step.foreach]
    if root == "chunk":
        return None if any(source.chunk for source in sources) else 'there is a "chunk" only in a foreach that has one'
    if not (sources := [source for source in sources if not source.chunk]):
        return 'a foreach with "chunk" gives "chunk", not "row"' if loops else 'there is a "row" only inside a foreach'
    if column is None:
        return None
    loops[0].columns_used.add(column_key(column))
    if not all(source.rows for source in sources):
        return None
    rows = (row for source in sources for row in source.rows or ())
    columns = {column_key(str(key)) for row in rows for key in (row if isinstance(row, dict) else ("value",))}
    return _unknown(column_key(column), columns, "the rows have no column")


def _check_shell(node: Node) -> Iterator[str]:
    text: str = node.work
    if "ROW_" in text and (loops := _loops_around(node)):
        loops[0].columns_used.update(map(column_key, _COLUMN_IN_SHELL.findall(text)))
    if "PARAM_" in text:
        known = {f"PARAM_{name.upper()}" for name in _declared(node)}.union(node.settings.env)
        for variable in _PARAM_IN_SHELL.findall(text):
            if variable not in known and f"{variable}=" not in text:
                yield f"no parameter is declared for ${variable}{did_you_mean(variable, known)}"


def _check_with(node: Node, keys: Keys) -> Iterator[tuple[Keys, str]]:
    declared = node.children[0].params or {}
    for name, value in node.work.items():
        try:
            if problem := _unknown(name, declared, "the library's step declares no parameter"):
                raise ValueError(problem)
            if isinstance(value, str):
                declared[name].parse(value)
        except ValueError as error:
            yield (*keys, "with", name), str(error)
    for name, param in declared.items():
        if param.default is None and name not in node.work:
            yield (*keys, "with", name), "is required by the library's step"


class _Steps:
    """A template sees the steps that are sure to have ended before its own begins, nearest first."""

    def __init__(self) -> None:
        self._indexes: dict[Node, dict[str, list[tuple[int, Node]]]] = {}

    def tie(self, slot: Slot, name: str, field: str | None) -> str | None:
        known: set[str] = set()
        too_late = False
        for node in _ancestry(slot.owner):
            if node.parent is None or node.parent.action == "use":  # a library's step sees only its own
                break
            index = self._index(node.parent)
            known.update(index)
            for position, target in index.get(name, ()):
                if _comes_before(node.parent, position, node.index):
                    slot.steps[name] = target
                    _keep_for_others(target, field)
                    return _unknown(field, STEP_FIELDS, "a step has no")
                too_late = True
        if too_late:
            return f'the step "{name}" may not have ended by then; put it earlier, or name it in "needs"'
        return f'no earlier step is called "{name}"{did_you_mean(name, known)}'

    def _index(self, group: Node) -> dict[str, list[tuple[int, Node]]]:
        """By name: the child that is or holds each step, and that step. What is inside a loop stays there."""
        if group not in self._indexes:
            index: dict[str, list[tuple[int, Node]]] = {}
            children = group.children if group.action in ("steps", "parts") else []
            for child in children:
                if child.name and child.role in ("step", "body"):
                    index.setdefault(child.name, []).append((child.index, child))
            for child in children:
                for name, found in self._index(child).items():
                    index.setdefault(name, []).extend((child.index, target) for _, target in reversed(found))
            self._indexes[group] = index
        return self._indexes[group]


def _comes_before(group: Node, earlier: int, later: int) -> bool:
    pending, seen = [later], set()
    while pending:
        needs = group.children[pending.pop()].needs
        if earlier in needs:
            return True
        pending += [index for index in needs if index not in seen]
        seen.update(needs)
    return False


def _keep_for_others(step: Node | None, field: str | None) -> None:
    while step:
        step.read_by_others.update([field] if field else STEP_FIELDS)
        step = step.body
