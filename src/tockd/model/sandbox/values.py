"""The data that templates work on, and how it reads as text. No Jinja here."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

ROOTS = ("params", "row", "chunk", "steps", "vars", "run", "date", "trigger", "secrets")

MAX_TEXT = 8 * 1024 * 1024
MAX_ITERATIONS = 200_000
MAX_WORK = 1_000_000  # a unit is about one operation, one item of a list, or CHARACTERS_A_UNIT of text
CHARACTERS_A_UNIT = 64

_FALSE_WORDS = frozenset({"", "0", "false", "no", "n", "off"})
_BARE_TYPES = frozenset({str, int, float, bool, type(None)})


class TemplateError(ValueError):
    """Its message is for users. It never holds a value, which might be secret."""


class Unparsable(TemplateError):
    """The text is not Jinja at all, so its braces may be another program's."""


class Piece(NamedTuple):
    text: str
    is_value: bool


class Budget:
    """What one rendering may still do. It runs in the scheduler's one thread, where everything else waits."""

    work = MAX_WORK
    iterations = MAX_ITERATIONS


BUDGET: ContextVar[Budget] = ContextVar("budget")


def spend(work: int = 0, characters: int = 0) -> None:
    budget = BUDGET.get()
    budget.work -= work + characters // CHARACTERS_A_UNIT
    if budget.work < 0:
        raise TemplateError(f"this takes more than {MAX_WORK:,} operations; do the work in a step instead")


def check_size(size: int) -> None:
    if size > MAX_TEXT:
        raise TemplateError(f"the text would be larger than {MAX_TEXT >> 20} MB")


def column_key(name: str) -> str:
    """`E-mail Address ` gives `e_mail_address`."""
    name = unicodedata.normalize("NFC", name.strip().lower())
    # Many scripts write their vowels as combining marks, which are not letters to `\w`.
    kept = (char if char.isalnum() or unicodedata.category(char)[0] == "M" else "_" for char in name)
    return re.sub("__+", "_", "".join(kept))


_header_key = lru_cache(maxsize=32768)(column_key)


class Row(dict[str, Any]):
    """A column also answers to any name with the same `column_key`, unless another column shares that key."""

    def __missing__(self, name: str) -> Any:
        if (column := self._column_like(name)) is None:
            raise KeyError(name)
        return self[column]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._column_like(name) is not None

    def get(self, name: str, default: Any = None, /) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def _column_like(self, name: object) -> str | None:
        if not isinstance(name, str) or len(name) > 1000:
            return None
        key = _header_key(name)
        columns = [column for column in self if _header_key(str(column)) == key]
        return columns[0] if len(columns) == 1 else None


def unwrap(value: Any) -> Any:
    """A row whose only column is `value` stands for that value."""
    if isinstance(value, Row) and len(value) == 1 and "value" in value.keys():  # noqa: SIM118 (the exact name)
        return value["value"]
    return value


def truth(value: Any) -> bool:
    value = unwrap(value)
    return value.strip().lower() not in _FALSE_WORDS if isinstance(value, str) else bool(value)


def plain(value: Any) -> Any:
    """A copy made of JSON's types alone. It is paid for by size, so it also prices any deep operation."""
    value = unwrap(value)
    if isinstance(value, str):
        spend(characters=len(value))
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return _plain_items(list(value))
    if isinstance(value, Mapping):
        return dict(zip(_plain_items(list(value)), _plain_items(list(value.values())), strict=True))
    raise TemplateError("only text, numbers, booleans, lists and mappings can be used as values")


def _plain_items(items: list[Any]) -> list[Any]:
    spend(1 + len(items) // 8)
    if _BARE_TYPES.issuperset(map(type, items)):
        spend(characters=sum([len(item) for item in items if type(item) is str]))
        return items
    spend(len(items))
    return list(map(plain, items))


def to_text(value: Any) -> str:
    value = unwrap(value)
    if isinstance(value, str):
        return value
    return "" if value is None else to_json(value)


def to_json(value: Any) -> str:
    if type(value) is int:
        return str(value)
    text = _JSON.encode(plain(value))
    check_size(len(text))
    spend(2 + len(text) // 16)
    return text


_JSON = json.JSONEncoder(ensure_ascii=False)


def kind_of(value: Any) -> str:
    """Names a value in a message without showing it."""
    match value:
        case None:
            return "nothing (none)"
        case bool():
            return "a boolean"
        case int() | float():
            return "a number"
        case str():
            return "text"
        case Mapping():
            return "a mapping"
    return "a list"
