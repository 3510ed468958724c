"""Who, besides its owner and the admins, may read, operate and change a job, run, variable or batch.

A mode gives one right to the thing's group and one to all others. It never lifts a caller above its role.
"""

import re
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import BeforeValidator, WithJsonSchema

from tockd.model.identity import Identity


class Right(IntEnum):
    NONE = 0
    READ = 1
    OPERATE = 2  # trigger, pause, cancel, rerun and the like; set a variable
    CHANGE = 3  # replace or remove a job; remove a run or a variable


def mode_of(group: Right, others: Right) -> int:
    """Others' right is the high digit, so `mode < mode_of(NONE, right)` finds what denies it to them."""
    return others * len(Right) + max(group, others)


PRIVATE = mode_of(Right.NONE, Right.NONE)
SHARED = mode_of(Right.OPERATE, Right.OPERATE)  # what a thing with no mode has

_WORDS = {"private": PRIVATE, "shared": SHARED}
_CLAUSE = re.compile(r"\s*(group|others?)\s*[=:]\s*(none|read|operate|change)\s*")
_WANTED = 'wants private, shared, or such as "group=operate, others=read" (none, read, operate or change)'


def parse_mode(given: Any) -> int:
    """Whichever of the group and the others is not named gets nothing."""
    pairs = given.items() if isinstance(given, dict) else None
    text = (str(given) if pairs is None else ",".join(f"{who}={right}" for who, right in pairs)).strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    clauses = [_CLAUSE.fullmatch(part) for part in text.split(",")]
    rights = {clause[1][0]: Right[clause[2].upper()] for clause in clauses if clause}
    if len(rights) != len(clauses):
        raise ValueError(f'{_WANTED}; got "{text[:80]}"')
    if rights.get("g", Right.CHANGE) < rights.get("o", Right.NONE):
        raise ValueError("gives the group less than it gives others")
    return mode_of(rights.get("g", Right.NONE), rights.get("o", Right.NONE))


def spell_mode(mode: int | None) -> str:
    if mode in (None, SHARED, PRIVATE):
        return "private" if mode == PRIVATE else "shared"
    others, group = (Right(digit).name.lower() for digit in divmod(mode or 0, len(Right)))
    return f"group={group}, others={others}"


Mode = Annotated[
    int, BeforeValidator(parse_mode), WithJsonSchema({"type": "string", "examples": ["private", "group=operate"]})
]


class Owned(Protocol):
    @property
    def owner(self) -> str: ...
    @property
    def owner_group(self) -> str | None: ...
    @property
    def mode(self) -> int | None: ...


class Sharing(NamedTuple):
    owner: str
    owner_group: str | None = None
    mode: int | None = None

    @classmethod
    def of(cls, thing: Owned) -> "Sharing":
        return cls(thing.owner, thing.owner_group, thing.mode)


def allows(thing: Owned, caller: Identity, right: Right) -> bool:
    """The one rule. `store/sharing.py` has its spelling in SQL, for listings."""
    if caller.is_admin or caller.name == thing.owner:
        return True
    others, group = divmod(SHARED if thing.mode is None else thing.mode, len(Right))
    return (group if thing.owner_group in caller.groups else others) >= right


def fault_in(group: str | None, mode: int | None) -> str | None:
    others, for_group = divmod(mode or 0, len(Right))
    return 'gives a right to a group, and no "group" is named' if for_group > others and not group else None
