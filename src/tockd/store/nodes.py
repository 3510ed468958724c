"""The nodes that share the store, and their heartbeats."""

import json
from typing import NamedTuple

from tockd.store.connection import Connection
from tockd.wire.framing import to_json

# Outside any transaction, where the schema must be named.
HEARTBEAT = """UPDATE tockd.nodes SET seen_at = (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
    WHERE home = ? AND machine = ? RETURNING seen_at"""
# A turn that waits for a row has the lock, and there may be no other node to notice. Only tockd's own are ended.
END_FROZEN_BLOCKERS = """
    WITH ours AS MATERIALIZED (
        SELECT * FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = current_setting('application_name')
    ), frozen AS MATERIALIZED (
        SELECT DISTINCT blocker.pid FROM ours AS turn
        JOIN ours AS blocker ON blocker.pid = ANY (pg_blocking_pids(turn.pid))
        WHERE turn.wait_event IN ('transactionid', 'tuple')
        AND blocker.wait_event_type = 'Client' AND blocker.state_change < clock_timestamp() - interval '5s'
        AND EXISTS (SELECT 1 FROM pg_locks WHERE pid = turn.pid AND locktype = 'advisory' AND granted)
    )
    SELECT pid, pg_terminate_backend(pid) FROM frozen"""


class Peer(NamedTuple):
    home: str
    name: str
    seen_at: int
    started_at: int
    slots: int
    labels: list[str]
    interpreters: list[str]
    version: str
    load: int | None = None
    draining: int = 0
    silent: int = 0
    expected_by: int | None = None
    machine: str = ""
    differs: str = ""  # the settings in which its own file is not heeded

    @property
    def is_up(self) -> bool:
        return bool(self.slots) and not self.silent and self.expected_by is None


def every(db: Connection) -> list[Peer]:
    rows = (Peer(*row) for row in db.rows(f"SELECT {', '.join(Peer._fields)} FROM nodes ORDER BY name"))
    return [
        row._replace(labels=json.loads(str(row.labels)), interpreters=json.loads(str(row.interpreters))) for row in rows
    ]


def save(db: Connection, peer: Peer) -> None:
    changes = ", ".join(f"{name} = excluded.{name}" for name in Peer._fields[1:])
    db.execute(
        f"""INSERT INTO nodes ({", ".join(Peer._fields)}) VALUES ({", ".join("?" * len(peer))})
        ON CONFLICT (home) DO UPDATE SET {changes}""",
        *(to_json(value) if isinstance(value, list) else value for value in peer),
    )


def delete(db: Connection, home: str) -> None:
    db.execute("DELETE FROM nodes WHERE home = ?", home)


def rename_in_groups(db: Connection, old: str, new: str) -> None:
    db.execute("UPDATE runs SET node = ? WHERE kind = 'group' AND ended_at IS NULL AND node = ?", new, old)


def trees_kept_on(db: Connection, name: str) -> list[int]:
    """The unfinished runs that have steps which must run on this node."""
    sql = """SELECT DISTINCT coalesce(driver_id, root_id, id) FROM runs
        WHERE kind = 'group' AND ended_at IS NULL AND node = ?"""
    return [row[0] for row in db.rows(sql, name)]
