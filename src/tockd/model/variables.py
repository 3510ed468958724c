"""Variables' values, the conditions on them and the assignments to them."""

import operator
import re
from collections.abc import Callable, Container
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, PlainValidator, field_validator

from tockd.model.fields import Shape, as_list

Value = int | str

MAX_VALUE_LENGTH = 10_000
_MAX_AWAITED_LENGTH = 200  # it is part of a key in the store's index
EXIT_CODE, EXITED_WITH, SIGNAL, BEFORE = "$exit_code", "$exited_with", "$signal", "$before"
_KNOWN_AT_END = (EXIT_CODE, EXITED_WITH, SIGNAL, BEFORE)

_LARGEST = 2**63 - 1
_NAME = r"[A-Za-z_][\w.]{0,199}"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_OTHER_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
_COMPARISON = r"==|!=|<=|>=|=|<|>|(?<=\s)-?(?:eq|ne|lt|le|gt|ge)(?=\s)"
_CONDITION = re.compile(rf"\s*({_NAME})\s*({_COMPARISON})(?![=<>!])\s*(.*?)\s*", re.ASCII | re.DOTALL)
_ASSIGNMENT = re.compile(rf"\s*({_NAME})\s*([-+*/%]?=)(?!=)\s*(.*?)\s*", re.ASCII | re.DOTALL)
_JOINED = re.compile(rf"\s(and|or|&&|\|\|)\s+{_NAME}\s*[=<>!]", re.IGNORECASE)
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# These convert first: `-lt` compares numbers and takes text as 0, and `lt` compares text.
_CONVERTING = {
    dash + word: getattr(operator, word) for word in ("eq", "ne", "lt", "le", "gt", "ge") for dash in ("", "-")
}
_ASSIGNING = ("=", "+=", "-=", "*=", "/=", "%=")


def typed(text: str) -> Value:
    """A whole number as it would be printed is a number. `007` and `1.10` stay text."""
    return int(text) if _WHOLE_NUMBER.fullmatch(text) and abs(int(text)) <= _LARGEST else text


def _as_number(value: Value) -> int:
    return value if isinstance(value, int) else 0


class Term(NamedTuple):
    """A condition or an assignment. In a job, `value` may still be a template."""

    name: str
    sign: str
    value: Value

    def __str__(self) -> str:
        return f"{self.name} {self.sign} {self.value}"

    def holds(self, current: Value | None) -> bool:
        """Nothing is true of a variable that does not exist, and text is neither more nor less than a number."""
        if current is None:
            return False
        if compare := _CONVERTING.get(self.sign):
            convert = _as_number if self.sign[0] == "-" else str
            return bool(compare(convert(current), convert(self.value)))
        if self.sign in _ORDERINGS:
            return type(current) is type(self.value) and _ORDERINGS[self.sign](current, self.value)
        return (str(current) == str(self.value)) == (self.sign == "=")

    def awaitable(self) -> "Term":
        if len(str(self.value)) > _MAX_AWAITED_LENGTH:
            raise ValueError(f"{self.name}: a condition's value has at most {_MAX_AWAITED_LENGTH} characters")
        return self

    def applied_to(self, current: Value | None) -> Value:
        """Arithmetic takes a variable that does not exist as 0. Division drops the remainder, towards zero."""
        if self.sign == "=":
            if len(str(self.value)) > MAX_VALUE_LENGTH:
                raise ValueError(f"{self.name}: a variable holds at most {MAX_VALUE_LENGTH:,} characters")
            return self.value
        left, right = 0 if current is None else current, self.value
        if isinstance(left, str) or isinstance(right, str):
            raise ValueError(f'{self}: cannot calculate with the text "{left if isinstance(left, str) else right}"')
        if self.sign in ("/=", "%=") and right == 0:
            raise ValueError(f"{self}: cannot divide by zero")
        quotient = right and abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        results = {"+=": left + right, "-=": left - right, "*=": left * right, "/=": quotient}
        if abs(result := results.get(self.sign, left - quotient * right)) > _LARGEST:
            raise ValueError(f"{self}: the result does not fit in 64 bits")
        return result

    def undone(self, before: Value | None, after: Value, current: Value | None) -> Value | None:
        """Sums are reversed, so that others' changes stay. Any other value is put back if no one has changed it."""
        if opposite := {"+=": "-=", "-=": "+="}.get(self.sign):
            return self._replace(sign=opposite).applied_to(current)
        return before if current == after else current


def _term(found: re.Match[str]) -> Term:
    name, sign, text = found.groups()
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    if not text:
        raise ValueError(f'"{found[0].strip()}" has no value; write "" for empty text')
    return Term(name, "=" if sign == "==" else sign, text[1:-1] if is_quoted else typed(text))


def _term_in_parts(parts: dict[str, Any], signs: Container[str]) -> Term:
    """As a program writes it. What is wrong with the arithmetic shows on the run."""
    match parts:
        case {"name": name, "sign": str(sign), "value": value, **others} if not others and sign in signs:
            if type(value) is str or (type(value) is int and abs(value) <= _LARGEST):
                return Term(_variable_name(name), sign, value)
    raise ValueError('wants a "name", a "sign", and a "value" that is text or a whole number')


def parse_condition(text: Any) -> Term:
    if isinstance(text, dict):
        return _term_in_parts(text, {"=", "!=", *_ORDERINGS, *_CONVERTING}).awaitable()
    if not isinstance(text, str) or not (found := _CONDITION.fullmatch(text)):
        raise ValueError(f'wants a name, one of = != < <= > >=, and a value, as in "feed_ready = Yes"; got "{text}"')
    if _JOINED.search(found[3]) and found[3][0] not in "'\"":
        raise ValueError(f'"{text}" is several conditions; give them as a list, and all must hold')
    term = _term(found)
    if term.sign in _ORDERINGS and isinstance(term.value, str) and _OTHER_NUMBER.fullmatch(found[3][:100]):
        raise ValueError(f'"{text}" would compare text, where 10 is below 9; write a plain whole number, or quote it')
    return term if "{{" in found[3] else term.awaitable()


def parse_assignment(text: Any) -> Term:
    if isinstance(text, dict):
        return _term_in_parts(text, _ASSIGNING)
    if not isinstance(text, str) or not (found := _ASSIGNMENT.fullmatch(text)):
        raise ValueError(f'wants a name, one of = += -= *= /= %=, and a value, as in "sent += 1"; got "{text}"')
    term = _term(found)
    if found[3].startswith("$") and term.value not in _KNOWN_AT_END:
        raise ValueError(f'only {", ".join(_KNOWN_AT_END)} can be assigned; quote "{term.value}" to mean the text')
    if term.value == BEFORE and term.sign != "=":
        raise ValueError(f'{BEFORE} puts a value back, so its sign is "="')
    if term.value not in _KNOWN_AT_END and "{{" not in str(term.value):
        term.applied_to(0)  # what can never work is refused now
    return term


def _variable_name(text: Any) -> str:
    if not isinstance(text, str) or not re.fullmatch(_NAME, text, re.ASCII):
        raise ValueError(f'wants letters, digits, "_" and ".", starting with a letter; got "{text}"')
    return text


NameOfVariable = Annotated[str, PlainValidator(_variable_name)]
Conditions = Annotated[list[Annotated[Term, PlainValidator(parse_condition)]], BeforeValidator(as_list)]
Assignments = Annotated[list[Annotated[Term, PlainValidator(parse_assignment)]], BeforeValidator(as_list)]


class Stages(Shape):
    start: Assignments = Field(default_factory=list)
    while_running: Assignments = Field(default_factory=list)
    succeeded: Assignments = Field(default_factory=list)
    failed: Assignments = Field(default_factory=list)
    aborted: Assignments = Field(default_factory=list)
    cancelled: Assignments = Field(default_factory=list)
    withdrawn: Assignments = Field(default_factory=list)  # if given, for a cancel that comes before the start

    @field_validator("start", "while_running")
    @classmethod
    def _known_at_start(cls, terms: list[Term]) -> list[Term]:
        if early := [term for term in terms if term.value in _KNOWN_AT_END]:
            raise ValueError(f"{early[0].value} is not known until the run ends")
        return terms
