"""Who asks for something."""

from typing import Literal, NamedTuple

Role = Literal["viewer", "operator", "author", "admin"]
ROLES: tuple[Role, ...] = ("viewer", "operator", "author", "admin")


class Identity(NamedTuple):
    name: str
    role: Role
    groups: frozenset[str] = frozenset()
    via: str | None = None  # where the request came from, for the audit trail


SCHEDULER = Identity("tockd", "admin")
