"""Secrets. They are sealed before they get here."""

from tockd.store.connection import Connection, Row


def save(db: Connection, name: str, sealed: str, by: str, at: int) -> None:
    delete(db, name)
    db.execute("INSERT INTO secrets VALUES (?, ?, ?, ?)", name, sealed, by, at)


def delete(db: Connection, name: str) -> bool:
    return bool(db.execute("DELETE FROM secrets WHERE name = ?", name))


def find(db: Connection, name: str) -> str | None:
    sealed: str | None = db.value("SELECT sealed FROM secrets WHERE name = ?", name)
    return sealed


def every(db: Connection) -> list[Row]:
    """Rows of name, sealed value, who changed it and when."""
    return db.rows("SELECT name, sealed, changed_by, changed_at FROM secrets ORDER BY name")
