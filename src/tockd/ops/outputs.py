"""Operations on the files that `sql` steps have written."""

import base64
import json
import os
import stat
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, BinaryIO

from pydantic import Field

from tockd.engine.accounts import account_for
from tockd.engine.reading import file_from_elsewhere, read_output_file
from tockd.engine.transaction import Transaction
from tockd.model.fields import RunId
from tockd.model.node import Node
from tockd.model.run import Run
from tockd.ops.inspecting import OneRun
from tockd.ops.lookup import run_with
from tockd.ops.registry import operation
from tockd.store import runs
from tockd.store.connection import Access
from tockd.timing.instants import SECOND
from tockd.wire.errors import Error, NotFound

MOST_LISTED = 50
MAX_CHUNK = 1024 * 1024
_CLOCK_SLACK = 2 * SECOND


@operation("run.files", "GET /runs/{id}/files", "viewer", Access.READ)
def list_files(tx: Transaction, request: OneRun) -> Any:
    """The first 50 files of a run and its steps. One that cannot be had has a `fault` in place of a `size`."""
    views = []
    for step, path in islice(_written_in(tx, run_with(tx, request.id)), MOST_LISTED):
        view = {"id": step.id, "step": step.name, "name": os.path.basename(path), "size": None, "fault": None}
        if copy := file_from_elsewhere(tx, step.id, step.attempt):
            views.append(view | ({"fault": copy.fault} if copy.fault else {"size": copy.size}))
            continue
        try:
            with _open(tx, step, path) as file:
                views.append(view | {"size": os.fstat(file.fileno()).st_size})
        except Error as error:
            views.append(view | {"fault": str(error)})
    return views


class FileRange(OneRun):
    offset: RunId = 0
    limit: Annotated[int, Field(ge=1, le=MAX_CHUNK)] = MAX_CHUNK


@operation("run.file", "GET /runs/{id}/file", "viewer", Access.READ)
def read_file(tx: Transaction, request: FileRange) -> Any:
    """The `name` and `size` of one step's file, and some of its bytes as `data`, in base64."""
    step = run_with(tx, request.id)
    if not (path := _path_of(tx, step)):
        raise NotFound(f"run {step.id} has written no file")
    if copy := file_from_elsewhere(tx, step.id, step.attempt):
        data = read_output_file(tx, copy, min(request.offset, copy.size or 0), request.limit)
        return {"name": os.path.basename(path), "size": copy.size, "data": base64.b64encode(data).decode()}
    with _open(tx, step, path) as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(min(request.offset, size))
        return {
            "name": os.path.basename(path),
            "size": size,
            "data": base64.b64encode(file.read(request.limit)).decode(),
        }


def _written_in(tx: Transaction, run: Run) -> Iterator[tuple[Run, str]]:
    node = tx.definition(run.definition).node(run.path)
    if path := _path_of(tx, run):
        yield run, path
    elif run.kind == "group" and _has_sql(node):
        for step in runs.children(tx.db, run.id, 0, MOST_LISTED if node.action == "loop" else 2**62):
            yield from _written_in(tx, step)


def _has_sql(node: Node) -> bool:
    return node.action == "sql" or any(map(_has_sql, node.children))


def _path_of(tx: Transaction, step: Run) -> str | None:
    """Only an `sql` step's result is tockd's own word. Any other step's could name any file."""
    if not step.result or tx.definition(step.definition).node(step.path).action != "sql":
        return None
    result = json.loads(step.result)
    return path if isinstance(result, dict) and isinstance(path := result.get("file"), str) else None


def _open(tx: Transaction, step: Run, path: str) -> BinaryIO:
    """The path may since hold another run's work, or a link to what only the scheduler can read."""
    account = account_for(tx, step)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except (OSError, ValueError):
        place = "" if step.node in (None, tx.site.node) else f" here; it was written on {step.node}"
        raise NotFound(f"the file is no longer there{place}") from None
    found = os.fstat(descriptor)
    is_of_then = (step.started_at or 0) - _CLOCK_SLACK <= found.st_mtime * SECOND <= (step.ended_at or 0) + _CLOCK_SLACK
    if not (stat.S_ISREG(found.st_mode) and is_of_then and (not account or found.st_uid == account.uid)):
        os.close(descriptor)
        raise NotFound("the file has been replaced since this step wrote it")
    return open(descriptor, "rb")
