"""The tree of a YAML or JSON document: its lines, its limits, and the types of its scalars."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

MAX_DEPTH = 64
MAX_NODES = 1_000_000
MAX_EXPANDED_CHARACTERS = 50_000_000

# Below these keys lies the user's own data, for which no schema can tell a number from text.
_DATA_KEYS = frozenset({"args", "kwargs", "json", "meta", "options"})
# The keys of these mappings are names that the user chose.
_NAME_KEYS = frozenset(
    {
        "env",
        "headers",
        "labels",
        "params",
        "query",
        "form",
        "queues",
        "connections",
        "interpreters",
        "contexts",
        "calendars",
        "with",
        "identifiers",
    }
)

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_LONGEST_INTEGER = 4000  # Python refuses to convert much more


class Refusal(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line = line
        self.cause = cause


@dataclass(slots=True)
class Node:
    """A value and its line: its key's, if it has one. An alias shares its anchor's value."""

    value: str | list[Node] | dict[str, Node]
    line: int
    plain: bool = False
    # What it would amount to with its aliases written out.
    nodes: int = 1
    characters: int = 0
    depth: int = 0


@dataclass(slots=True)
class _Open:
    node: Node
    key: Node | None = None
    merged: list[dict[str, Node]] | None = None


class TreeBuilder:
    """Builds the documents of one file from a parser's events, and stops at the first that passes a limit."""

    def __init__(self) -> None:
        self.roots: list[Node] = []
        self._open: list[_Open] = []
        self._anchors: dict[str, Node] = {}
        self._nodes = 0
        self._characters = 0

    def scalar(self, text: str, line: int, plain: bool, anchor: str | None = None) -> None:
        node = Node(text, line, plain, characters=len(text))
        self._admit(node, anchor)
        self._attach(node)

    def open(self, empty: list[Node] | dict[str, Node], line: int, anchor: str | None = None) -> None:
        node = Node(empty, line, depth=1)
        self._admit(node, anchor)
        self._open.append(_Open(node))

    def close(self) -> None:
        closed = self._open.pop()
        if closed.merged and isinstance(closed.node.value, dict):
            for source in closed.merged:
                for key, node in source.items():
                    closed.node.value.setdefault(key, node)
        self._attach(closed.node)

    def alias(self, anchor: str, line: int) -> None:
        target = self._anchors.get(anchor)
        if target is None:
            raise Refusal(line, f'the alias "*{anchor[:100]}" has no anchor above it')
        if any(target is unfinished.node for unfinished in self._open):
            raise Refusal(line, f'the alias "*{anchor[:100]}" is inside its own anchor, so it would never end')
        node = Node(target.value, line, target.plain, target.nodes, target.characters, target.depth)
        self._admit(node, None)
        self._attach(node)

    def _admit(self, node: Node, anchor: str | None) -> None:
        self._nodes += node.nodes
        self._characters += node.characters
        if len(self._open) + node.depth > MAX_DEPTH:
            raise Refusal(node.line, f"nested more than {MAX_DEPTH} levels deep")
        if self._nodes > MAX_NODES:
            raise Refusal(node.line, f"more than {MAX_NODES:,} keys and values, counting aliases in full")
        if self._characters > MAX_EXPANDED_CHARACTERS:
            raise Refusal(node.line, f"more than {MAX_EXPANDED_CHARACTERS:,} characters, counting aliases in full")
        if anchor is not None:
            self._anchors[anchor] = node

    def _attach(self, node: Node) -> None:
        if not self._open:
            self.roots.append(node)
            return
        parent = self._open[-1]
        parent.node.nodes += node.nodes
        parent.node.characters += node.characters
        parent.node.depth = max(parent.node.depth, node.depth + 1)
        siblings = parent.node.value
        if isinstance(siblings, list):
            siblings.append(node)
        elif parent.key is None:
            parent.key = node
        elif isinstance(siblings, dict):
            key, parent.key = parent.key, None
            if key.plain and key.value == "<<":
                parent.merged = [*(parent.merged or ()), *_merge_sources(node, key.line)]
            else:
                _add_entry(siblings, key, node)


def _add_entry(entries: dict[str, Node], key: Node, node: Node) -> None:
    if not isinstance(key.value, str):
        raise Refusal(key.line, "a key must be text, not a list or a mapping")
    if key.plain and key.value.startswith(("\xa0", "-\xa0")):
        raise Refusal(key.line, "bad indentation")
    if key.value in entries:
        raise Refusal(key.line, f'duplicate key "{key.value[:100]}", first given on line {entries[key.value].line}')
    node.line = key.line
    entries[key.value] = node


def _merge_sources(node: Node, line: int) -> list[dict[str, Node]]:
    sources = node.value if isinstance(node.value, list) else [node]
    mappings = [source.value for source in sources if isinstance(source.value, dict)]
    if len(mappings) < len(sources):
        raise Refusal(line, '"<<" merges a mapping or a list of mappings, as in "<<: *defaults"')
    return mappings


class _Place(Enum):
    SETTINGS = auto()
    NAMES = auto()
    DATA = auto()


def to_data(node: Node, place: _Place = _Place.SETTINGS) -> Any:
    """Plain data. Types are chosen here, after aliases, since one anchor may serve as both settings and data."""
    value = node.value
    if isinstance(value, dict):
        return {key: to_data(child, _place_below(key, place)) for key, child in value.items()}
    if isinstance(value, list):
        return [to_data(child, place) for child in value]
    if not node.plain:
        return value
    if value in _NULLS:
        return None
    return _typed(value, node.line) if place is _Place.DATA else value


def _place_below(key: str, place: _Place) -> _Place:
    if place is _Place.NAMES:
        return _Place.SETTINGS
    if place is _Place.DATA or key in _DATA_KEYS:
        return _Place.DATA
    return _Place.NAMES if key in _NAME_KEYS else _Place.SETTINGS


def _typed(text: str, line: int) -> str | bool | int | float:
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _INTEGER.fullmatch(text):
        if len(text) <= _LONGEST_INTEGER:
            return int(text)
    elif _FLOAT.fullmatch(text):
        if math.isfinite(float(text)):
            return float(text)
    elif not _NOT_FINITE.fullmatch(text):
        return text
    raise Refusal(line, f"JSON cannot hold the number {text[:100]}; if it is text, put it in quotes")
