"""The errors that users see, with the exit status of each."""

from __future__ import annotations

TYPE_CHECKING = False  # importing typing would slow every command
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    KeyPath = Sequence[str | int]


class Error(Exception):
    """The base of every error that tockd raises on purpose."""

    code = "error"
    exit_status = 1

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": str(self)}


class Invalid(Error):
    """Bad usage or a bad definition. `problems` pairs each fault with the path of keys that leads to it."""

    code = "invalid"
    exit_status = 2

    def __init__(self, message: str, problems: Sequence[tuple[KeyPath, str]] = ()) -> None:
        super().__init__(message)
        self.problems = problems

    @classmethod
    def listing(cls, problems: Sequence[tuple[KeyPath, str]]) -> Invalid:
        return cls("\n".join(describe_problem(path, text) for path, text in problems), problems)

    def under(self, *keys: str | int) -> Invalid:
        return self.listing([((*keys, *path), text) for path, text in self.problems or [((), str(self))]])

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "problems": self.problems}


class Conflict(Error):
    """The request makes no sense in the present state, such as holding a run that has ended."""

    code = "conflict"
    exit_status = 2


class Forbidden(Error):
    code = "forbidden"
    exit_status = 3


class Unauthenticated(Forbidden):
    """The caller has not shown who it is."""

    code = "unauthenticated"


class TooManyTries(Forbidden):
    code = "too_many_tries"


class NotFound(Error):
    code = "not_found"
    exit_status = 4


class Unreachable(Error):
    """The scheduler or the database does not answer, or cannot store anything."""

    code = "unreachable"
    exit_status = 5


class WaitTimeout(Error, TimeoutError):
    code = "timeout"
    exit_status = 124


_BY_CODE = {
    kind.code: kind for kind in (Conflict, Forbidden, Unauthenticated, TooManyTries, NotFound, Unreachable, WaitTimeout)
}


def error_from_json(data: dict[str, Any]) -> Error:
    if data["code"] == Invalid.code:
        return Invalid(data["message"], [(tuple(path), text) for path, text in data["problems"]])
    return _BY_CODE.get(data["code"], Error)(data["message"])


def describe_problem(path: KeyPath, text: str) -> str:
    """`steps[2].timeuot: unknown key`"""
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    return f"{place}: {text}" if place else text


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """`; did you mean "timeout"?`, or nothing when no known spelling is near."""
    import difflib

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(given[:100].lower(), spellings, n=1)
    return f'; did you mean "{spellings[nearest[0]]}"?' if nearest else ""
