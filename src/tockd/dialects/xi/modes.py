"""Modes such as `U:RWSD,G:RS,O:S`, and the widest of tockd's own that gives no more than one of them."""

from __future__ import annotations

import os

from tockd.wire.errors import Invalid

DEFAULT = "U:RWSMPUGDK,G:RSMG,O:SM"

_CLASSES = "UGO"
_LETTERS = "RWSMPUVGHDK"
_RIGHTS = ("none", "read", "operate", "change")
# What each right lets someone do, by whether the thing is a job.
_NEEDS = {True: ("", "R", "RWK", "RWKD"), False: ("", "R", "RW", "RWD")}
_WANTED = f'a mode is such as "U:RWSD,G:RS,O:S" or "GO:-W", with letters from {_LETTERS}'


def adjusted(text: str, base: str = DEFAULT) -> str:
    """The whole mode that `-M text` makes of `base`."""
    letters = _letters(f"{base},{text}")
    if lacking := [letter for letter in "RWD" if letter not in letters["U"]]:
        raise Invalid(f'the mode "{text}" is not supported: an owner cannot be denied {", ".join(lacking)}')
    return _spell(letters)


def sharing(mode: str, is_job: bool, group: str | None = None) -> dict[str, str]:
    """The keys `mode` and `group` of a request. The group is the caller's Unix group unless one is given."""
    letters = _letters(mode)
    for_group, for_others = (
        max(rank for rank, needs in enumerate(_NEEDS[is_job]) if letters[who].issuperset(needs)) for who in "GO"
    )
    for_others = min(for_others, for_group)  # what tockd gives to others it gives to the group too
    return {"mode": f"group={_RIGHTS[for_group]}, others={_RIGHTS[for_others]}", "group": group or _own_group()}


def spelled(own_mode: str, is_job: bool) -> str:
    """What one of tockd's modes allows, in these letters."""
    words = {"shared": "group=operate, others=operate", "private": "group=none, others=none"}
    letters = {"U": set("RWSMPGDK" if is_job else "RWSMPGD")}
    for who, clause in zip("GO", words.get(own_mode, own_mode).split(","), strict=True):
        needs = _NEEDS[is_job][_RIGHTS.index(clause.partition("=")[2])]
        letters[who] = set(needs and f"{needs}SM")
    return _spell(letters)


def _letters(text: str) -> dict[str, set[str]]:
    letters: dict[str, set[str]] = {who: set() for who in _CLASSES}
    for clause in text.upper().split(","):
        classes, colon, change = clause.strip().rpartition(":")
        sign = change[0] if change[:1] in ("+", "-", "=") else ""
        named = set(change.removeprefix(sign))
        if not (colon or named) or set(classes) - set(_CLASSES) or named - set(_LETTERS):
            raise Invalid(f'{_WANTED}; got "{clause}"')
        for who in classes or _CLASSES:
            letters[who] = letters[who] | named if sign == "+" else letters[who] - named if sign == "-" else named
    return letters


def _spell(letters: dict[str, set[str]]) -> str:
    return ",".join(f"{who}:{''.join(one for one in _LETTERS if one in letters[who])}" for who in _CLASSES)


def _own_group() -> str:
    import grp

    try:
        return grp.getgrgid(os.getegid()).gr_name
    except KeyError:
        return f"g{os.getegid()}"
