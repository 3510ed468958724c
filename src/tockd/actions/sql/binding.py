"""Finds what each `:name` stands for, and spells a statement for a driver."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tockd.actions.sql.script import Placeholder, Statement
from tockd.wire.errors import did_you_mean
from tockd.wire.failure import ActionFailed

# SQLite reads a misspelt name in double quotes as a string, and says nothing.
_QUOTES = {"sqlite": "``", "mysql": "``", "mariadb": "``", "mssql": "[]"}
_NO_ITEMS = {
    ("postgresql", "in"): "= any('{}')",
    ("postgresql", "not in"): "<> all('{}')",
}


@dataclass(frozen=True)
class Value:
    """One bound parameter."""

    name: str
    content: Any


Bound = list[str | Value]


def bind(
    statement: Statement, values: Sequence[Mapping[str, Any]], identifiers: Mapping[str, str], dialect: str
) -> Bound:
    bound: Bound = []
    for part in statement.parts:
        if isinstance(part, str):
            bound.append(part)
            continue
        try:
            bound += _resolve(part, values, identifiers, dialect)
        except LookupError as error:
            raise ActionFailed(f"{statement}: {error.args[0]}") from None
    return bound


def spell(bound: Bound, marker: Callable[[Value], str], *, double_percent: bool = False) -> str:
    return "".join(
        marker(part) if isinstance(part, Value) else part.replace("%", "%%") if double_percent else part
        for part in bound
    )


def _resolve(
    placeholder: Placeholder, values: Sequence[Mapping[str, Any]], identifiers: Mapping[str, str], dialect: str
) -> Bound:
    name, membership = placeholder.name, placeholder.membership
    if (key := _key(name, identifiers)) is not None:
        quoted = _quote(name, str(identifiers[key]), dialect)
        return [f"{membership} ({quoted})" if membership else quoted]
    content = _look_up(name, values, identifiers)
    if not membership:
        return [Value(name, content)]
    items = content if isinstance(content, list | tuple) else [content]
    if not items:
        return [_NO_ITEMS.get((dialect, membership), f"{membership} (select null where 1 = 0)")]
    listed: Bound = [f"{membership} ("]
    for index, item in enumerate(items):
        listed += [Value(f"{name}[{index}]", item), ", "]
    return [*listed[:-1], ")"]


def _look_up(name: str, values: Sequence[Mapping[str, Any]], identifiers: Mapping[str, str]) -> Any:
    for source in values:
        if (key := _key(name, source)) is not None:
            return source[key]
    known = [_plain(key) for source in (identifiers, *values) for key in source]
    raise LookupError(f"no value for :{name}{did_you_mean(name, known)}")


def _key(name: str, source: Mapping[str, Any]) -> str | None:
    if name in source:
        return name
    wanted = _plain(name)
    near = [key for key in source if _plain(key) == wanted]
    if len(near) > 1:
        raise LookupError(f':{name} could be "{near[0]}" or "{near[1]}"; rename one of them')
    return near[0] if near else None


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name.casefold())


def _quote(name: str, identifier: str, dialect: str) -> str:
    pieces = identifier.split(".")
    if not all(pieces) or "\0" in identifier:
        raise LookupError(f":{name} is {identifier!r}, which cannot be the name of a table or a column")
    opening, closing = tuple(_QUOTES.get(dialect, '""'))
    return ".".join(opening + piece.replace(closing, closing * 2) + closing for piece in pieces)
