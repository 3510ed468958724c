"""A function's arguments as JSON text. What would not arrive as it was given is refused, under its own name."""

from __future__ import annotations

from tockd.wire.errors import Invalid
from tockd.wire.framing import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from tockd.wire.errors import KeyPath

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100

_SCALARS = frozenset({str, int, float, bool, type(None)})
_are_scalars = _SCALARS.issuperset
_are_texts = frozenset({str}).issuperset


def encode_call(args: Sequence[Any], kwargs: Mapping[str, Any] | None, names: Sequence[str] = ()) -> str:
    """`names` are those of the positional parameters, if they are known. One that is starred takes the rest."""
    try:
        if (_are_scalars(map(type, args)) or not fault_in(args, -1)) and not (kwargs and fault_in(kwargs, -1)):
            text = to_json({"args": args, "kwargs": kwargs} if kwargs else args)
            if len(text) <= MAX_BYTES:
                return text
    except ValueError:
        pass
    named = [(_place(index, names), value) for index, value in enumerate(args)]
    named += [((key,) if names else ("kwargs", key), value) for key, value in (kwargs or {}).items()]
    raise Invalid.listing([_first_problem(named, kwargs)])


def fault_in(value: Any, depth: int = 0) -> tuple[KeyPath, str] | None:
    """The first part of a value that JSON cannot hold or would change, other than a number."""
    kind = type(value)
    if kind in _SCALARS:
        return None
    if kind is dict:
        if not _are_texts(map(type, value)):
            key = next(key for key in value if type(key) is not str)
            return (), f"is not JSON: the key {key!r:.60} is {type(key).__name__}, and keys must be str"
    elif kind is not list and kind is not tuple:
        plain = next((one for one in (str, int, float, dict, list, tuple) if isinstance(value, one)), None)
        advice = f", which would arrive as a plain {'list' if plain is tuple else plain.__name__}" if plain else ""
        return (), f"is not JSON: its type is {kind.__name__}{advice}"
    if depth >= MAX_DEPTH:
        return (), f"is nested deeper than the limit of {MAX_DEPTH} levels, or contains itself"
    if not _are_scalars(map(type, value.values() if kind is dict else value)):
        for key, inner in value.items() if kind is dict else enumerate(value):
            if fault := fault_in(inner, depth + 1):
                return fault if fault[1].startswith("is nested") else ((key, *fault[0]), fault[1])
    return None


def _place(index: int, names: Sequence[str]) -> KeyPath:
    if names and index >= len(names) - 1 and names[-1].startswith("*"):
        return names[-1][1:], index - len(names) + 1
    return (names[index],) if index < len(names) else ("args", index)


def _first_problem(named: list[tuple[KeyPath, Any]], kwargs: Mapping[str, Any] | None) -> tuple[KeyPath, str]:
    sizes = []
    for place, value in named:
        if fault := fault_in(value):
            return (*place, *fault[0]), fault[1]
        try:
            sizes.append(len(to_json(value)))
        except ValueError as error:  # NaN, an infinity, or an integer of thousands of digits
            return place, f"is not JSON: {error}"
    if fault := fault_in(kwargs, -1):
        return ("kwargs",), fault[1]
    largest = max(sizes)
    return named[sizes.index(largest)][0], f"is {largest:,} bytes of JSON; the limit for all arguments is {MAX_BYTES:,}"
