"""From job mappings to the entries of a submit, in which neighbours that differ only in arguments are one."""

from __future__ import annotations

import os
import sys

from tockd.client.arguments import encode_call
from tockd.wire.errors import Error, Invalid
from tockd.wire.local_paths import resolve_paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

# Keys that say how one run starts, and are no part of its job.
START_KEYS = ("at", "delay", "hold", "key", "date")
_origins: dict[tuple[str, ...], dict[str, Any]] = {}
_FLOW_KEYS = frozenset({"params", "foreach", "when", "on_failure", "always", "context"})


def entries_of(specs: Iterable[Mapping[str, Any]], numbered: bool) -> list[dict[str, Any]]:
    folder = current_folder()
    entries: list[dict[str, Any]] = []
    previous = None
    for position, spec in enumerate(specs):
        try:
            job, call = without_arguments(spec)
            # By spelling too, since 1, 1.0 and True are equal.
            if job == previous and "key" not in job and repr(job) == repr(previous):
                entry = entries[-1]
            else:
                previous = job
                entries.append(entry := _entry(job, folder))
        except Invalid as error:
            raise error.under(position) if numbered else error from None
        if call is None:
            entry["count"] = entry.get("count", 0) + 1
        else:
            entry.setdefault("calls", []).append(call)
    return entries


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise Invalid("the current folder has been removed, so a run cannot start in it") from None


def start_option(value: Any) -> Any:
    """Dates, times and time spans may be given as the standard library's own types."""
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    return value.isoformat() if hasattr(value, "isoformat") else value


def without_arguments(spec: Mapping[str, Any]) -> tuple[dict[str, Any], str | None]:
    if not hasattr(spec, "keys"):
        raise Invalid.listing([((), f"wants a job mapping; got {type(spec).__name__}")])
    job = dict(spec)
    args = [] if job.get("args") is None else job["args"]
    kwargs = {} if job.get("kwargs") is None else job["kwargs"]
    # Where the job has something to put in them, arguments are its own templates, and not this run's data.
    if (
        "python" not in job
        or not _FLOW_KEYS.isdisjoint(job)
        or not isinstance(args, list | tuple)
        or not isinstance(kwargs, dict)
    ):
        return job, None  # whatever is wrong with it, validation will say
    job.pop("args", None)
    job.pop("kwargs", None)
    return job, encode_call(args, kwargs)


def _entry(job: dict[str, Any], folder: str) -> dict[str, Any]:
    entry = {key: start_option(job[key]) for key in START_KEYS if job.get(key) is not None}
    entry["job"] = resolve_paths({key: start_option(job[key]) for key in job if key not in START_KEYS}, folder)
    return entry


def own_origin() -> dict[str, Any]:
    """This interpreter, and the folders that it imports from and a fresh start of it would not."""
    if not (origin := _origins.get(surroundings := (current_folder(), sys.executable, *sys.path))):
        built_in = tuple(os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))
        folders = [os.path.abspath(folder) for folder in sys.path if not str(folder).startswith(built_in)]
        _origins.clear()
        _origins[surroundings] = origin = {"python": sys.executable, "import_from": list(dict.fromkeys(folders))}
    return origin.copy()


def refuse_while_importing() -> None:
    if module := os.environ.get("TOCKD_IMPORTING"):
        # Each run would import the module again, and submit again, without end.
        raise Error(f'{module} submits runs as it is imported; put that under `if __name__ == "__main__":`')
