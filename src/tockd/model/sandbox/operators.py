"""Comparison and arithmetic that refuse to mix text with numbers, and to build anything huge."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup

from tockd.model.sandbox.values import Row, TemplateError, check_size, kind_of, plain, spend, to_text, unwrap

MAX_BITS = 1024
MAX_WIDTH = 1000
CONVERT = "convert the text with `| int` or `| float`"

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_PERCENT_FIELD = re.compile(r"%(?:\([^()]*\))?([-+ #0-9.*]*)(.?)", re.DOTALL)
_ORDERS = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}


def spells_number(text: str) -> bool:
    return len(text) <= MAX_WIDTH and _NUMBER.fullmatch(text.strip()) is not None


def number(value: Any, use: str) -> int | float:
    value = unwrap(value)
    if isinstance(value, int | float):
        return value
    raise TemplateError(f"{use} needs a number, not {kind_of(value)}" + f"; {CONVERT}" * isinstance(value, str))


def bounded(value: Any) -> Any:
    if isinstance(value, complex):
        raise TemplateError("the result is not a real number")
    if value.bit_length() > MAX_BITS if isinstance(value, int) else not math.isfinite(value):
        raise TemplateError("the number is too large")
    return value


def width(value: Any, use: str) -> int:
    if abs(number(value, use)) > MAX_WIDTH:
        raise TemplateError(f"{use} takes a width of at most {MAX_WIDTH}")
    return int(value)


def compare(left: Any, *chain: Any) -> bool:
    """`a < b <= c` arrives as `a, "lt", b, "lteq", c`."""
    for index in range(0, len(chain), 2):
        if not _holds(unwrap(left), chain[index], unwrap(chain[index + 1])):
            return False
        left = chain[index + 1]
    return True


def _holds(left: Any, relation: str, right: Any) -> bool:
    if relation in ("in", "notin"):
        return _contains(right, plain(left)) == (relation == "in")
    left, right = plain(left), plain(right)
    _refuse_mixing(type(left), type(right))
    if relation in ("eq", "ne"):
        return bool(left == right) == (relation == "eq")
    order = _ORDERS[relation]
    try:
        holds = bool(order(left, right))
    except TypeError:
        raise TemplateError(f"{kind_of(left)} and {kind_of(right)} have no order") from None
    if _both_spell_numbers(left, right) and holds != order(float(left), float(right)):
        raise TemplateError(f"both sides are text, which puts these numbers in the wrong order; {CONVERT}")
    return holds


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, str) and isinstance(part, str):
        spend(characters=len(whole))
        return part in whole
    if isinstance(whole, Mapping) and not isinstance(part, list | dict):
        spend((len(whole) + len(str(part))) // 4 if isinstance(whole, Row) else 0)
        if part in whole:
            return True
        kinds = {str} if isinstance(part, int | float) and isinstance(next(iter(whole), None), str) else set[type]()
    elif isinstance(whole, list | tuple):
        if part in (items := plain(whole)):
            return True
        kinds = set(map(type, items))
    else:
        _refuse_mixing(type(part), type(whole))
        raise TemplateError(f"`in` cannot look for {kind_of(part)} in {kind_of(whole)}")
    for kind in kinds:
        _refuse_mixing(type(part), kind)
    return False


def _refuse_mixing(left: type, right: type) -> None:
    if left is not right and str in (left, right):
        other = right if left is str else left
        if other is bool:
            raise TemplateError('text is never equal to true or false; compare it with text, such as "true"')
        if other in (int, float):
            raise TemplateError(f"text cannot be compared with a number; {CONVERT}")


def _both_spell_numbers(left: Any, right: Any) -> bool:
    return isinstance(left, str) and isinstance(right, str) and spells_number(left) and spells_number(right)


def calculate(left: Any, symbol: str, right: Any) -> Any:
    if symbol == "+" and isinstance(left, str) and isinstance(right, str):
        if _both_spell_numbers(left, right):
            raise TemplateError(f"`+` on two numbers that are text: to add them, {CONVERT}; to join them, use `~`")
        return join([left, right])
    if symbol == "+" and isinstance(left, list) and isinstance(right, list):
        spend(len(left) + len(right))
        return left + right
    left, right = bounded(number(left, f"`{symbol}`")), bounded(number(right, f"`{symbol}`"))
    if symbol == "**" and abs(left) > 1 and right * math.log2(abs(left)) > MAX_BITS:
        raise TemplateError("the number is too large")
    try:
        return bounded(_ARITHMETIC[symbol](left, right))
    except ZeroDivisionError:
        raise TemplateError("division by zero") from None
    except OverflowError:
        raise TemplateError("the number is too large") from None


def repeat(text: str, times: Any) -> str:
    """Only for text written in the template, as in `"-" * 40`: on a cell, `*` is a mistake."""
    count = int(number(times, "`*`"))
    check_size(len(text) * count)
    spend(characters=len(text) * max(count, 0))
    return text * count


def join(items: list[Any], separator: str = "") -> str:
    """Beside text that is marked `| safe`, the rest is escaped, so that the mark never spreads to it."""
    texts = list(map(to_text, items))
    size = sum(map(len, texts)) + len(separator) * (len(texts) - 1)
    check_size(size)
    spend(len(texts), max(size, 0))
    return (Markup.escape(separator) if Markup in map(type, texts) else separator).join(texts)


def format_argument(value: Any) -> Any:
    value = unwrap(value)
    return value if type(value) in (int, float) else to_text(value)


def check_format(specification: str) -> None:
    if len(specification) > 20 or any(int(digits) > MAX_WIDTH for digits in re.findall(r"\d+", specification)):
        raise TemplateError(f"a format takes a width of at most {MAX_WIDTH}")


def percent_format(text: str, given: Any) -> str:
    """`"%05d" % n`"""
    spend(text.count("%"), len(text))
    fields = _PERCENT_FIELD.findall(text)
    for specification, conversion in fields:
        if "*" in specification or conversion == "(":
            raise TemplateError("a format's widths are written out, and its names hold no brackets")
        check_format(specification)
    arguments: Any
    if isinstance(given, Mapping) and "%(" in text:
        arguments = {key: format_argument(value) for key, value in plain(given).items()}
        size = len(fields) * max((len(str(value)) for value in arguments.values()), default=0)
    else:
        arguments = tuple(map(format_argument, given if isinstance(given, tuple) else [given]))
        size = sum(len(str(value)) for value in arguments)
    check_size(size + len(fields) * MAX_WIDTH)
    try:
        result: str = text % arguments
    except (TypeError, ValueError, KeyError):
        raise TemplateError(f"the values do not fit the format; where it takes a number, {CONVERT}") from None
    spend(characters=len(result))
    return result
