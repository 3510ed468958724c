"""Puts steps together. While a job is being made, its keys that start with `@` hold the elements it came from."""

from pathlib import Path
from typing import Any

from tockd.dialects.xml_text import Element
from tockd.jobfile.translated import Translated

Step = dict[str, Any]
_Keys = tuple[str | int, ...]

HERE = "@"
_FIRST = ("name", "description", "context", "params", "hooks", "needs", "when", "otherwise", "foreach", "parallel")


def nothing() -> Step:
    return {"exec": ["true"]}


def around(outer: Step, inner: Step, inner_name: str) -> Step:
    """One step with the keys of both if that means the same, and else a group."""
    would_change = {
        "foreach": ("foreach", "when", "on_failure", "detach"),
        "when": ("foreach", "when"),
        "otherwise": ("on_failure",),  # a bypassed job does not run its guard
    }
    env, inner_env = outer.get("env", {}), inner.get("env", {})
    if any(key in inner for own in outer for key in would_change.get(own, ())) or env | inner_env != inner_env | env:
        return outer | {"steps": [inner | {"name": inner_name}]}
    return inner | outer | ({"env": env | inner_env} if env else {})


def in_order(steps: list[Step], forked: set[int]) -> list[Step]:
    """A forked step starts once the last ordinary one has ended. An ordinary one waits for all before it."""
    if not forked:
        return steps
    last: list[str] = []
    since: list[str] = []
    for index, step in enumerate(steps):
        if index in forked:
            step["needs"] = last
            since.append(step["name"])
        else:
            step["needs"], last, since = since or last, [step["name"]], []
    return steps


def finished(job: Step, root: Element) -> Translated:
    places: dict[_Keys, Element] = {}

    def plain(value: Any, keys: _Keys) -> Any:
        if isinstance(value, list):
            return [plain(item, (*keys, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict) or keys[-1:] in (("env",), ("params",), ("identifiers",)):
            return value
        for key, element in value.items():
            if key.startswith(HERE):
                places[keys if key == HERE else (*keys, key[1:])] = element
        order = sorted(value, key=lambda key: _FIRST.index(key) if key in _FIRST and HERE in value else len(_FIRST))
        return {key: plain(value[key], (*keys, key)) for key in order if not key.startswith(HERE)}

    data = plain(job, ())
    lines = {keys: element.line for keys, element in places.items()}
    return Translated(data, Path(root.source), root.line, lines, files={keys: places[keys].source for keys in places})
