"""Tokens, login sessions and login links, each kept under its hash."""

from typing import Literal, NamedTuple

from tockd.model.identity import Role
from tockd.store.connection import Connection

Kind = Literal["api", "session", "link"]


class Token(NamedTuple):
    digest: str
    kind: Kind
    name: str
    owner: str
    role: Role
    created_by: str
    created_at: int
    expires_at: int | None

    @property
    def id(self) -> str:
        return self.digest[:12]


_SELECT = f"SELECT {', '.join(Token._fields)} FROM tokens"


def add(db: Connection, token: Token) -> None:
    db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *token)


def find(db: Connection, digest: str) -> Token | None:
    row = db.row(f"{_SELECT} WHERE digest = ?", digest)
    return Token(*row) if row else None


def every(db: Connection, owner: str | None) -> list[Token]:
    found = db.rows(f"{_SELECT} WHERE owner = ?", owner) if owner else db.rows(_SELECT)
    return sorted((Token(*row) for row in found), key=lambda token: token.created_at)


def delete(db: Connection, digest: str) -> None:
    db.execute("DELETE FROM tokens WHERE digest = ?", digest)


def delete_expired_logins(db: Connection, owner: str, now: int) -> None:
    """An API token stays, so that whoever wonders why it fails can see why."""
    db.execute("DELETE FROM tokens WHERE owner = ? AND kind <> 'api' AND expires_at <= ?", owner, now)
