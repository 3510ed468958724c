"""Reads the source of a `foreach` once, in a worker, and stores its rows as JSON Lines."""

import json
import os
import stat
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

from tockd.actions.rows import delimited, globbing, json_files
from tockd.actions.rows.source import MAX_ROW_BYTES, MAX_ROWS, MAX_TOTAL_BYTES, ROW_TOO_LARGE, BadSource, Rows
from tockd.actions.sql.output import draft_of, published
from tockd.wire.failure import ActionFailed
from tockd.wire.home import sync_folder

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def spool(request: dict[str, Any]) -> dict[str, int]:
    """Write the rows of `file`, `glob` or `sql` to `to`, whole or not at all, and count them."""
    if request.get("file") is not None:
        name, rows = request["file"], _file_rows(request)
    elif request.get("glob") is not None:
        name, rows = request["glob"], globbing.read(request["glob"])
    else:
        name, rows = "the query", _query_rows(request["sql"])
    to = Path(request["to"])
    try:
        _make_folder(str(to.parent))
        with closing(rows), draft_of(to) as draft:
            with draft.open("wb") as output:
                count = _write(rows, output)
            with published(draft, to):
                return {"rows": count}
    except BadSource as error:
        separator = ":" if request.get("file") else ", row "
        place = f"{name}{separator}{error.line}" if error.line else name
        raise ActionFailed(f"{place}: {error}") from None
    except OSError as error:
        raise ActionFailed(f"cannot store the rows in {to}: {error.strerror}") from None


def _file_rows(request: dict[str, Any]) -> Rows:
    path = request["file"]
    extension = os.path.splitext(path)[1].lower()
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise BadSource("this is not a regular file")
        if extension in (".csv", ".tsv", ".tab", ".psv", ".txt"):
            yield from delimited.read(request, "\t" if extension in (".tsv", ".tab") else ",")
        elif extension == ".json":
            yield from json_files.read_document(path, request.get("encoding"))
        elif extension in (".jsonl", ".ndjson"):
            yield from json_files.read_lines(path, request.get("encoding"))
        elif extension in (".xlsx", ".xlsm"):
            from tockd.actions.rows import workbook  # openpyxl is slow to import

            yield from workbook.read(request)
        else:
            raise BadSource("rows are read from files that end in .csv, .tsv, .txt, .json, .jsonl or .xlsx")
    except OSError as error:
        raise BadSource(f"cannot read the file: {error.strerror}") from None


def _query_rows(query: dict[str, Any]) -> Rows:
    from tockd.actions.sql.run import query_rows  # SQLAlchemy is slow to import

    with closing(query_rows(query)) as rows:  # a refused row must end the transaction at once
        yield from enumerate(rows, 1)


def _write(rows: Rows, output: BinaryIO) -> int:
    count = size = 0
    for line, row in rows:
        try:
            encoded = _encode(row).encode() + b"\n"
        except ValueError:
            raise BadSource("the row holds NaN or an infinite number, which JSON does not allow", line) from None
        except RecursionError:
            raise BadSource("the row is nested too deeply", line) from None
        count += 1
        size += len(encoded)
        if len(encoded) > MAX_ROW_BYTES:
            raise BadSource(ROW_TOO_LARGE, line)
        if count > MAX_ROWS:
            raise BadSource(f"there are more rows than the limit of {MAX_ROWS:,}", line)
        if size > MAX_TOTAL_BYTES:
            raise BadSource(f"the rows are over the limit of {MAX_TOTAL_BYTES // 2**20} MB in all", line)
        output.write(encoded)
    return count


def _make_folder(folder: str) -> None:
    """A synced file survives a power cut only if each new folder above it does."""
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder))
        os.makedirs(folder, mode=0o700, exist_ok=True)
        sync_folder(os.path.dirname(folder))
