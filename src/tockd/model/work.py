"""For each action, which of its settings are templates, and how their values are escaped."""

import os
import re
from typing import Any

from tockd.model.actions import Query
from tockd.model.control import Foreach, When
from tockd.model.node import Node
from tockd.model.slots import Keys, Slot, Slots
from tockd.model.step import Step
from tockd.model.templates import misplaced_template
from tockd.model.variables import Stages, Term

# Programs whose argument after such a flag is code, where a value would be run and not read.
_CODE_FLAGS = {
    re.compile(r"(ba|da|k|z|c|tc|fi)?sh|su"): re.compile(r"-\w*c\w*"),
    re.compile(r"python[\d.]*|psql"): re.compile("-[A-Za-z]*c|--command"),
    re.compile("perl|ruby|node|mysql"): re.compile("-[a-z]*[eE]|--eval|--execute"),
}


def work_of(step: Step, node: Node, keys: Keys, slots: Slots) -> Any:
    """Leaves `steps` to the plan."""
    action = step.action
    at = (*keys, action)
    if step.shell:
        return _never_a_template(step.shell, "shell", at, slots)
    if step.script:
        return _never_a_template(step.script.text, "shell", at, slots)
    if step.exec:
        return _arguments(step.exec, node, at, slots)
    if step.python:
        return slots.of({"args": step.args or [], "kwargs": step.kwargs or {}}, node, keys, "value")
    if step.http:
        request = step.http.request()
        del request["json_body"]
        modes: dict[str, Any] = dict.fromkeys(("headers", "query", "form", "body", "sign"), "text")
        modes |= {"url": "url", "json": "value"}
        return request | {key: slots.of(request[key], node, (*at, key), mode) for key, mode in modes.items()}
    if sql := step.sql:
        options = slots.of(sql.options, node, (*at, "options"), "value") | ({"css": sql.css.text} if sql.css else {})
        output = {"to": slots.of(sql.to, node, (*at, "to"), "path", secrets=False), "format": sql.format}
        query = _query(sql, node, at, slots, sql.file.text if sql.file else None)
        return query | output | {"options": options, "transaction": sql.transaction}
    if step.mail:
        kinds: dict[str, Any] = {"html": "html", "html_file": "path", "attach": "path"}
        kinds |= dict.fromkeys(("to", "cc", "bcc", "from", "reply_to"), "address")
        given = {key.rstrip("_"): value for key, value in step.mail}
        return {key: slots.of(given[key], node, (*at, key), kinds.get(key, "text"), secrets=False) for key in given}
    if step.trigger:
        return slots.of(step.trigger.params, node, (*at, "params"), secrets=False)
    if step.approve:
        return slots.of(step.approve.message, node, at, secrets=False)
    if step.use:
        return slots.of(step.with_ or {}, node, (*keys, "with"), secrets=False)
    return slots.of(step.plugin, node, keys, "value")


def admission_work(step: Step, node: Node, keys: Keys, slots: Slots) -> dict[str, Any]:
    def terms(given: list[Term], *at: str) -> list[list[Any]]:
        return [
            [name, sign, slots.of(value, node, (*keys, *at, index), secrets=False)]
            for index, (name, sign, value) in enumerate(given)
        ]

    stages = {stage: terms(given, "set", stage) for stage, given in step.set or Stages()}
    locks = slots.of(step.lock or [], node, (*keys, "lock"), secrets=False)
    return stages | {"wait_for": terms(step.wait_for or [], "wait_for"), "locks": locks}


def gate_work(when: When, node: Node, keys: Keys, slots: Slots) -> tuple[str, Any]:
    """The gate's action and its work."""
    if when.shell:
        return "shell", _never_a_template(when.shell, "shell", (*keys, "shell"), slots)
    return ("check", _query(when, node, keys, slots)) if when.query else ("nothing", None)


def source_work(foreach: Foreach, node: Node, keys: Keys, slots: Slots) -> tuple[str, Any]:
    """The source's action and its work. Written rows are data, and hold no templates."""
    if foreach.rows is not None:
        return "rows", None
    if foreach.from_:
        return "rows", slots.of(foreach.from_, node, (*keys, "from"), "expression", secrets=False)
    if foreach.glob:
        return "spool", {"glob": slots.of(foreach.glob, node, (*keys, "glob"), "glob", secrets=False)}
    if foreach.query:
        return "spool", {"sql": _query(foreach, node, keys, slots)}
    reading = {key: getattr(foreach, key) for key in ("sheet", "delimiter", "encoding", "header")}
    return "spool", reading | {"file": slots.of(foreach.file, node, (*keys, "file"), "path", secrets=False)}


def _query(query: Query, node: Node, keys: Keys, slots: Slots, from_file: str | None = None) -> dict[str, Any]:
    text = from_file or query.query or ""
    return {
        "db": query.db,
        "query": _never_a_template(text, "sql", (*keys, "file" if from_file else "query"), slots),
        "params": slots.of(query.params, node, (*keys, "params"), "value"),
        "identifiers": slots.of(query.identifiers, node, (*keys, "identifiers"), secrets=False),
    }


def _never_a_template(text: str, language: Any, keys: Keys, slots: Slots) -> str:
    if "{{" in text and not slots.literal and (advice := misplaced_template(text, language)):
        slots.problems.append((keys, advice))
    return text


def _arguments(words: list[str], node: Node, keys: Keys, slots: Slots) -> list[Any]:
    argv: list[Any] = slots.of(words, node, keys)
    for index in (index for index, word in enumerate(argv) if isinstance(word, Slot)):
        if index == 0:
            slots.problems.append(((*keys, 0), "a program is never a template"))
        elif is_code(words, index):
            advice = 'this argument is code, so it is never a template; pass the value in "env" or a later argument'
            slots.problems.append(((*keys, index), advice))
    return argv


def is_code(words: list[str], index: int) -> bool:
    before = words[index - 2] if index > 1 and words[index - 1] == "--" else words[index - 1]
    joined = words[index].partition("=")[0]
    return any(
        (flag.fullmatch(before) or flag.fullmatch(joined))
        and any(program.fullmatch(os.path.basename(word)) for word in words[:index])
        for program, flag in _CODE_FLAGS.items()
    )
