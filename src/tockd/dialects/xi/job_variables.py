"""A job's conditions and assignments: `-c`, `-f` and `-s`, and the `wait_for` and `set` that they make."""

from __future__ import annotations

from tockd.dialects.xi.site_names import own_name
from tockd.wire.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

USUAL_STAGES = "SRNEA"

_STAGES = "SRNEAC"
# A run that is cancelled as it works has been aborted, in these terms.
_ENDINGS = (("N", "succeeded"), ("E", "failed"), ("A", "aborted"), ("A", "cancelled"), ("C", "withdrawn"))
_COMPARISONS = {"==": "eq", "!=": "ne", "<=": "le", ">=": "ge", "=": "eq", "<": "lt", ">": "gt"}
_REVERSES = {"+=": "-=", "-=": "+=", "*=": "/=", "/=": "*=", "%=": None, "=": "="}
_OUTCOMES = {"exitcode": "$exited_with", "signal": "$signal"}


def parse_stages(text: str) -> str:
    if not text or set(text.upper()) - set(_STAGES):
        raise Invalid(f'-f wants letters from {_STAGES}; got "{text}"')
    return "".join(letter for letter in _STAGES if letter in text.upper())


def parse_condition(text: str) -> list[Any]:
    """The name, the sign and the constant."""
    name, sign, rest = _split(text, tuple(_COMPARISONS), "Bad condition", "feed_ready=Yes")
    return [name, "=" if sign == "==" else sign, _constant(rest)]


def parse_assignment(text: str, stages: str) -> list[Any]:
    """The stages, the name, the sign and the constant. That of the exit code or the signal has no stages."""
    name, sign, rest = _split(text, tuple(_REVERSES), "Bad assignment", "runs+=1")
    if sign == "=" and rest.lower() in _OUTCOMES:
        return ["", name, sign, rest.lower()]
    return [stages, name, sign, _constant(rest)]


def _split(text: str, signs: tuple[str, ...], fault: str, example: str) -> tuple[str, str, str]:
    host, colon, rest = text.partition(":")
    host, rest = (host + colon, rest) if colon and host and not _after_name(host, "_.-") else ("", text)
    name, rest = rest.removesuffix(_after_name(rest, "_.")), _after_name(rest, "_.")
    sign = next((sign for sign in signs if rest.startswith(sign)), "")
    if not (sign and name.isascii() and name[:1].isalpha()) or rest[len(sign) :][:1].isspace():
        raise Invalid(
            f'{fault} "{text}": wants a name, one of {" ".join(signs)} and a value with no spaces, as {example}'
        )
    return host + name, sign, rest[len(sign) :]


def _after_name(text: str, marks: str) -> str:
    return next((text[place:] for place, one in enumerate(text) if not (one.isalnum() or one in marks)), "")


def _constant(text: str) -> int | str:
    """What starts like a number is one, and the rest is dropped. A leading colon makes it text."""
    unsigned = text.removeprefix("-")
    digits = unsigned[: len(unsigned) - len(unsigned.lstrip("0123456789"))]
    if not digits and unsigned == text:
        return text.removeprefix(":")
    if not digits or len(digits) > 18:
        raise Invalid(f'"{text[:40]}" is no number of up to 18 digits; write ":{text[:40]}" to mean the text')
    return int(digits) if unsigned == text else -int(digits)


def names_in(settings: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys([one[0] for one in settings["conditions"]] + [one[1] for one in settings["assignments"]]))


def wait_for(conditions: list[list[Any]]) -> list[dict[str, Any]]:
    """The constant's type picks the comparison. The plain signs are used where they mean the same."""
    terms = []
    for name, sign, value in conditions:
        if isinstance(value, int):
            sign = f"-{_COMPARISONS[sign]}"
        elif sign not in ("=", "!="):
            sign = _COMPARISONS[sign]
        terms.append(_term(name, sign, value))
    return terms


def stages_of(assignments: list[list[Any]]) -> dict[str, list[dict[str, Any]]]:
    stages: dict[str, list[dict[str, Any]]] = {"start": [], **{stage: [] for _, stage in _ENDINGS}}
    for letters, name, sign, value in assignments:
        if not letters:
            letters, value = "NEA", _OUTCOMES[value]
        elif isinstance(value, str) and value in ("$exit_code", "$before", *_OUTCOMES.values()):
            raise Invalid(f'"{value}" has a meaning of its own in tockd, and cannot be assigned as text')
        if "S" in letters:
            stages["start"].append(_term(name, sign, value))
        if "R" in letters and sign == "=":
            value = "$before" if "S" in letters else type(value)()
        elif "R" in letters and not (sign := _REVERSES[sign]):
            continue
        for letter, stage in _ENDINGS:
            if letter in letters:
                stages[stage].append(_term(name, sign, value))
    return stages


def _term(name: str, sign: str, value: int | str) -> dict[str, Any]:
    return {"name": own_name(name), "sign": sign, "value": value}
