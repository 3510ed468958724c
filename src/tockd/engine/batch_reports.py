"""A batch's report, as its flush and its report job are given it."""

import os
from collections.abc import Iterator

from tockd.engine.transaction import Transaction
from tockd.logs.files import step_folder
from tockd.model.notes import merged, parse_notes
from tockd.store import batches
from tockd.store.batches import Batch, Member
from tockd.wire.errors import Invalid
from tockd.wire.framing import to_json

# A longer report goes to a file page by page, and its members are out of a template's reach.
MAX_MEMBERS_IN_MEMORY = 100_000
_NOTHING_SAID = to_json(merged({}))


def batch_to_report(tx: Transaction, batch_id: int) -> Batch:
    if not (batch := batches.find(tx.db, batch_id)):
        raise Invalid(f"batch {batch_id} has been pruned, and its report with it")
    return batch


def report_text(tx: Transaction, batch: Batch, with_members: bool = True) -> str:
    if with_members and batch.size > MAX_MEMBERS_IN_MEMORY:
        raise Invalid(f"a template can read {MAX_MEMBERS_IN_MEMORY:,} members at most; read the file in TOCKD_INPUT")
    return "".join(_pieces(tx, batch, with_members))


def report_file(tx: Transaction, batch: Batch, run_id: int) -> str:
    folder = step_folder(tx.site.home.files, run_id)
    try:
        os.makedirs(folder, exist_ok=True)
        with open(path := f"{folder}/report.json", "w") as file:
            file.writelines(_pieces(tx, batch, with_members=True))
    except OSError as error:
        raise Invalid(f"cannot write the report of batch {batch.id}: {error.strerror}") from None
    return path


def member_text(member: Member) -> str:
    key = to_json(member.key) if member.key else "null"
    return f'{{"id":{member.id},"key":{key},"state":"{member.state}",{(member.notes or _NOTHING_SAID)[1:]}'


def _pieces(tx: Transaction, batch: Batch, with_members: bool) -> Iterator[str]:
    yield f'{{"id":{batch.id},"members":['
    for number, page in enumerate(batches.pages_of_members(tx.db, batch.id) if with_members else ()):
        yield "," * bool(number) + ",".join(map(member_text, page))
    yield f"],{to_json(merged(parse_notes(batch.notes)))[1:]}"
