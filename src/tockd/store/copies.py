"""Copies of logs and output files, by which one node reads what another has written. PostgreSQL only."""

import base64
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tockd.store.connection import Connection, Row
from tockd.wire.framing import to_json

LOG, FILE = "log", "file"

Key = tuple[int, int, str]


class Copy(NamedTuple):
    run_id: int
    attempt: int
    part: str
    home: str
    size: int | None = None
    copied: int = 0
    whole: str | None = None
    path: str | None = None
    stamp: str | None = None
    fault: str | None = None

    @property
    def key(self) -> Key:
        return self.run_id, self.attempt, self.part


_FIELDS = ", ".join(Copy._fields)
_THE_ONE = "run_id = ? AND attempt = ? AND part = ?"
_IS_UNFINISHED = "fault IS NULL AND (size IS NULL OR copied < size)"

# The copier's statements stand alone, outside any transaction, so that a node which freezes in one holds up no other.
UNFINISHED = f"SELECT {_FIELDS} FROM tockd.copies WHERE home = ? AND {_IS_UNFINISHED} LIMIT 10000"
BEGIN_LOG = """INSERT INTO tockd.copies (run_id, attempt, part, home, copied)
    SELECT ?, ?, 'log', home, 0 FROM tockd.claims WHERE token = ? ON CONFLICT DO NOTHING RETURNING 1"""
ADD_CHUNK = """WITH grown AS (
        UPDATE tockd.copies SET copied = ?5 WHERE run_id = ?1 AND attempt = ?2 AND part = ?3 AND copied = ?4
        AND whole IS NULL RETURNING run_id, attempt, part
    ) INSERT INTO tockd.copy_chunks SELECT run_id, attempt, part, ?4, ?6 FROM grown RETURNING 1"""
GIVE_UP = f"UPDATE tockd.copies SET fault = ? WHERE {_THE_ONE} AND {_IS_UNFINISHED} RETURNING 1"
LITTER = "SELECT run_id, attempts FROM tockd.litter WHERE home = ? LIMIT 2000"
SWEPT = "DELETE FROM tockd.litter WHERE home = ? AND run_id IN (SELECT value FROM json_each(?)) RETURNING 1"


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def find(db: Connection, key: Key) -> Copy | None:
    row = db.row(f"SELECT {_FIELDS} FROM copies WHERE {_THE_ONE}", *key)
    return Copy(*row) if row else None


def save(db: Connection, copies: Sequence[Copy]) -> None:
    """What has been copied of a log while it grew still counts."""
    sql = """INSERT INTO copies SELECT * FROM json_populate_recordset(NULL::copies, ?::json)
        ON CONFLICT (run_id, attempt, part) DO UPDATE
        SET size = excluded.size, whole = excluded.whole, copied = greatest(copies.copied, excluded.copied)"""
    db.execute(sql, to_json([copy._asdict() for copy in copies]))


def read(db: Connection, copy: Copy, offset: int, limit: int) -> bytes:
    """As much of that range as has been copied."""
    if copy.whole is not None:
        return unpack(copy.whole)[offset : offset + limit]
    chunks = db.rows(
        """SELECT start, data FROM copy_chunks WHERE run_id = ?1 AND attempt = ?2 AND part = ?3 AND start < ?5
        AND start >= (SELECT max(start) FROM copy_chunks WHERE run_id = ?1 AND attempt = ?2 AND part = ?3
            AND start <= ?4) ORDER BY start""",
        *(*copy.key, offset, offset + limit),
    )
    skipped = offset - chunks[0][0] if chunks else 0
    return b"".join(unpack(data) for _, data in chunks)[skipped : skipped + limit]


def give_up_on(db: Connection, home: str, fault: str) -> None:
    db.execute(f"UPDATE copies SET fault = ? WHERE home = ? AND {_IS_UNFINISHED}", fault, home)


def delete(db: Connection, run_ids: Iterable[int]) -> list[Row]:
    """Returns the run, part and home of each."""
    of_runs = "WHERE run_id IN (SELECT value FROM json_each(?))"
    gone = db.rows(f"DELETE FROM copies {of_runs} RETURNING run_id, part, home", to_json(list(run_ids)))
    if gone:
        db.execute(f"DELETE FROM copy_chunks {of_runs}", to_json([row[0] for row in gone]))
    return gone


def add_litter(db: Connection, home: str, attempts: dict[int, int], now: int) -> None:
    varying = {"run_id": [*attempts], "attempts": [*attempts.values()]}
    db.insert_many("litter", {"home": home, "pruned_at": now}, varying)


def forget_litter_before(db: Connection, instant: int) -> None:
    db.execute("DELETE FROM litter WHERE pruned_at < ?", instant)
