"""A run's output, cut down to what a hook can carry. Logs are masked as they are written."""

from collections.abc import Iterator
from itertools import islice

from tockd.engine.reading import log_size, read_log
from tockd.engine.transaction import Transaction
from tockd.model.run import Run
from tockd.store import runs

_MOST_BYTES = 64 * 1024
_MOST_STEPS = 200


def output_of(tx: Transaction, run: Run) -> str:
    """The last attempt's. A workflow's steps come in order, each under its name, and share the room."""
    steps = list(islice(_with_steps(tx, run), _MOST_STEPS + 1))
    sizes = [(step, log_size(tx, step.id, step.attempt)) for step in steps[:_MOST_STEPS]]
    spoken = [(step, size) for step, size in sizes if size]
    parts = [
        ("" if step is run else f"== {step.name} ==\n") + _ends_of(tx, step, size, _MOST_BYTES // len(spoken))
        for step, size in spoken
    ]
    if len(steps) > _MOST_STEPS:
        parts.append(f"[tockd: only the first {_MOST_STEPS} steps were read]")
    return "\n".join(parts)


def _with_steps(tx: Transaction, run: Run) -> Iterator[Run]:
    yield run
    for step in runs.children(tx.db, run.id, limit=_MOST_STEPS) if run.kind == "group" else ():
        yield from _with_steps(tx, step)


def _ends_of(tx: Transaction, run: Run, size: int, room: int) -> str:
    def part(offset: int, length: int) -> str:
        data = read_log(tx, run.id, run.attempt, offset, length, may_wait=False)
        return data.decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")

    if size <= room:
        return part(0, size)
    half = room // 2
    return f"{part(0, half)}\n[tockd: {size - 2 * half:,} bytes left out]\n{part(size - half, half)}"
