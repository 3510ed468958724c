"""Everything that `.`, `[]` and a call can reach: keys, items, a date's fields and a few methods."""

import string
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from jinja2 import StrictUndefined, Undefined
from jinja2.runtime import LoopContext

from tockd.model.dates import DATE_FIELDS, BusinessDate
from tockd.model.sandbox.operators import CONVERT, MAX_WIDTH, check_format, format_argument, join, width
from tockd.model.sandbox.values import Row, TemplateError, check_size, kind_of, spend, to_text, unwrap
from tockd.wire.errors import did_you_mean

_LOOP_FIELDS = frozenset({"index", "index0", "revindex", "revindex0", "first", "last", "length"})
_MAPPING_METHODS = frozenset({"get", "items", "keys", "values"})
_PADDING_METHODS = frozenset({"zfill", "ljust", "rjust", "center"})
_SLOW_METHODS = frozenset({"strip", "lstrip", "rstrip", "rsplit"})  # at worst, text times argument
_TEXT_METHODS = frozenset(
    {"lower", "upper", "title", "capitalize", "startswith", "endswith", "removeprefix", "removesuffix"}
    | {"split", "splitlines", "count", "isdigit", "replace", "join", "format"}
    | _PADDING_METHODS
    | _SLOW_METHODS
)
METHODS = _MAPPING_METHODS | _TEXT_METHODS | {"strftime"}


class Missing(StrictUndefined):
    """Its message is made only when it is raised, since `| default` and `is defined` need none."""

    __slots__ = ("_explain",)

    def __init__(self, explain: Callable[[], str]) -> None:
        super().__init__()
        self._explain = explain

    @property
    def _undefined_message(self) -> str:
        return self._explain()


def required(value: Any) -> Any:
    if isinstance(value, Undefined):
        raise TemplateError(value._undefined_message)
    return unwrap(value)


def look_up(owner: Any, key: Any, place: str = "an item", is_written: bool = False) -> Any:
    """`place` names the owner in a message. A key is named only if it `is_written` in the template."""
    if isinstance(owner, Undefined):
        return owner
    if not isinstance(key, str | int | float | None):
        raise TemplateError(f"{kind_of(key)} cannot be a key of {place}")
    if isinstance(owner, Mapping):
        if isinstance(owner, Row) and not dict.__contains__(owner, key):
            spend(len(owner) // 4 + len(str(key)) // 4)
        try:
            return owner[key]
        except KeyError:
            if isinstance(key, int) and isinstance(unwrap(owner), str | list):
                return look_up(unwrap(owner), key, place, is_written)
    elif isinstance(owner, str | list | tuple) and isinstance(key, int):
        if -len(owner) <= key < len(owner):
            return owner[key]
    elif key in _fields(owner):
        spend(10 if isinstance(owner, BusinessDate) else 0)
        try:
            return getattr(owner, str(key))
        except (ValueError, OverflowError) as error:
            raise TemplateError(f"{place}.{key}: {error}") from None
    return Missing(lambda: _explain_missing(owner, key, place, is_written))


def _fields(owner: Any) -> frozenset[str]:
    if isinstance(owner, BusinessDate):
        return DATE_FIELDS
    return _LOOP_FIELDS if isinstance(owner, LoopContext) else frozenset()


def _explain_missing(owner: Any, key: Any, place: str, is_written: bool) -> str:
    if not is_written:
        return f"{place} has nothing under the key that was worked out for it"
    if not isinstance(key, str):
        return f"{place} has no item {key}"
    if isinstance(owner, Mapping) or _fields(owner):
        known = islice(owner, 1000) if isinstance(owner, Mapping) else _fields(owner)
        return f'{place} has no "{key}"' + did_you_mean(key, [str(name) for name in known if len(str(name)) < 100])
    advice = "; if it holds JSON, read it with `| fromjson`" * isinstance(owner, str)
    return f'{place} is {kind_of(owner)}, which has no "{key}"{advice}'


def take_slice(owner: Any, start: Any, stop: Any, step: Any) -> Any:
    if not isinstance(owner, str | list | tuple):
        raise TemplateError(f"{kind_of(owner)} cannot be sliced")
    if not all(isinstance(bound, int | None) for bound in (start, stop, step)) or step == 0:
        raise TemplateError(f"a slice takes whole numbers, and a step that is not 0; {CONVERT}")
    return paid_for(owner[start:stop:step])


def paid_for(value: Any) -> Any:
    if isinstance(value, str):
        check_size(len(value))
        spend(1, len(value))
    elif isinstance(value, list | tuple | dict):
        spend(1 + len(value))
    return value


def call_method(owner: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    if isinstance(owner, Undefined):
        required(owner)
    if name in _MAPPING_METHODS and isinstance(owner, Mapping):
        method: Callable[..., Any] = _get if name == "get" else _view
    else:
        owner, method = unwrap(owner), _text_method
        if not (isinstance(owner, BusinessDate) if name == "strftime" else isinstance(owner, str)):
            raise TemplateError(f"{kind_of(owner)} has no method {name}()")
    try:
        return method(owner, name, *arguments, **options)
    except TemplateError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        advice = f"; where the format takes a number, {CONVERT}" * (name == "format")
        raise TemplateError(f"{name}() cannot take these arguments on {kind_of(owner)}{advice}") from None


def _get(owner: Mapping[Any, Any], _: str, key: Any, default: Any = None) -> Any:
    found = look_up(owner, key)
    return default if isinstance(found, Undefined) else found


def _view(owner: Mapping[Any, Any], name: str) -> list[Any]:
    spend(len(owner))
    return list(getattr(owner, name)())


def _text_method(text: str, name: str, /, *arguments: Any, **options: Any) -> Any:
    given = (*arguments, *options.values())
    parts = [part for argument in given for part in (argument if isinstance(argument, tuple) else [argument])]
    size = sum(len(part) for part in parts if isinstance(part, str))
    spend(len(parts), len(text) * (1 + size // 16 if name in _SLOW_METHODS else 1) + size)
    if name == "join":
        return join(list(*arguments), text)
    if name == "replace":
        return replace(text, *arguments, **options)
    if name == "format":
        spend(2 * text.count("{"))
        return paid_for(_Formatter().vformat(str(text), arguments, options))
    if name in _PADDING_METHODS:
        width(arguments[0], f"{name}()")
    if name == "strftime" and size > MAX_WIDTH:
        raise TemplateError(f"strftime() takes a format of at most {MAX_WIDTH} characters")
    return paid_for(getattr(text, name)(*arguments, **options))


def replace(text: str, old: Any, new: Any, count: int = -1) -> str:
    old, new = to_text(old), to_text(new)
    found = text.count(old) if count < 0 else min(count, text.count(old))
    check_size(len(text) + found * (len(new) - len(old)))
    spend(found // 8)
    result: str = paid_for(text.replace(old, new, count))
    return result


class _Formatter(string.Formatter):
    """`"{:,.2f}".format(n)`, without the fields that reach into an object."""

    size = 0

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, str]:
        return format_argument(args[int(field_name)] if field_name.isdigit() else kwargs[field_name]), field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        check_format(format_spec)
        text = format(value, format_spec)
        self.size += len(text)
        check_size(self.size)
        return text
