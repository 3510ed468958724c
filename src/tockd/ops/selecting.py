"""Operations that filter, sort and page runs or jobs by any of their fields, inside the store."""

import base64
import json
from typing import Annotated, Any

from pydantic import Field

from tockd.engine.transaction import Transaction
from tockd.model.fields import Name
from tockd.model.selection import Selection
from tockd.ops import inspecting
from tockd.ops.registry import operation
from tockd.store import selecting
from tockd.store.connection import Access, Row
from tockd.wire.errors import Invalid

MAX_LOG_BYTES_IN_REPLY = 64 * 1024 * 1024


class RunSelection(Selection):
    queue: Name | None = None
    log_bytes: Annotated[int, Field(ge=0, le=inspecting.MAX_LOG_CHUNK)] = 0  # adds the start of the log to each row


@operation("run.select", "POST /runs/select", "viewer", Access.READ)
def select_runs(tx: Transaction, request: RunSelection) -> Any:
    """`rows` of the `fields` of top-level runs, and the `total` that match. Times are microseconds since the epoch."""
    fields = [*request.fields, "id", "attempt"] if request.log_bytes else request.fields
    rows, total = selecting.select(tx.db, selecting.RUNS, request, fields, tx.caller, request.queue)
    if request.log_bytes:
        room = MAX_LOG_BYTES_IN_REPLY
        for index, (*values, run_id, attempt) in enumerate(rows):
            start = inspecting.log(tx, inspecting.LogRange(id=run_id, limit=request.log_bytes)) if attempt else ""
            if (room := room - len(data := base64.b64decode(start))) < 0:
                raise Invalid(
                    f"these runs' logs are over the limit of {MAX_LOG_BYTES_IN_REPLY >> 20} MB; ask for fewer"
                )
            rows[index] = (*values, data.decode(errors="replace"))
    return _reply(tx, selecting.RUNS, request, rows, total)


@operation("job.select", "POST /jobs/select", "viewer", Access.READ)
def select_jobs(tx: Transaction, request: Selection) -> Any:
    """As `run.select`, for stored jobs."""
    rows, total = selecting.select(tx.db, selecting.JOBS, request, request.fields, tx.caller)
    return _reply(tx, selecting.JOBS, request, rows, total)


def _reply(tx: Transaction, table: selecting.Table, request: Selection, found: list[Row], total: int) -> Any:
    rows = list(map(list, found))
    for position in (position for position, field in enumerate(request.fields) if field in table.documents):
        for row in rows:
            row[position] = row[position] and json.loads(row[position])
    return {"rows": rows, "total": total, "now": tx.now, "timezone": str(tx.site.settings.zone)}
