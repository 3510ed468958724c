"""What `doctor` reports."""

from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "problem"]

_MOST_NAMED = 5


class Finding(NamedTuple):
    level: Level
    text: str
    fix: str | None = None


def ok(text: str) -> Finding:
    return Finding("ok", text)


def warning(text: str, fix: str) -> Finding:
    return Finding("warning", text, fix)


def problem(text: str, fix: str) -> Finding:
    return Finding("problem", text, fix)


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(f'"{name}"' for name in names[:_MOST_NAMED]) + more
