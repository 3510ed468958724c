"""Who asks for something."""

from typing import Literal, NamedTuple

Role = Literal["viewer", "operator", "author", "admin"]
ROLES: tuple[Role, ...] = ("viewer", "operator", "author", "admin")
RANK = {role: rank for rank, role in enumerate(ROLES)}


class Identity(NamedTuple):
    name: str
    role: Role
    groups: frozenset[str] = frozenset()
    via: str | None = None  # where the request came from, for the audit trail

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


SCHEDULER = Identity("tockd", "admin")
