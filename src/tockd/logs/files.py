"""Where each attempt's log and each step's files are, and reading and removing them."""

import contextlib
import os
from collections.abc import Iterable

RUNS_IN_FOLDER = 10_000


def log_path(logs: str, run_id: int, attempt: int) -> str:
    return f"{logs}/{run_id // RUNS_IN_FOLDER}/{run_id}.{attempt}.log"


def step_folder(files: str, run_id: int) -> str:
    """Where a step's output files go, unless it names another place."""
    return f"{files}/{run_id // RUNS_IN_FOLDER}/{run_id}"


def remove_folder(path: str) -> None:
    """A link stands for a folder that is outside the home, so that another account can reach it."""
    import shutil

    is_link = os.path.islink(path)
    shutil.rmtree(os.readlink(path) if is_link else path, ignore_errors=True)
    if is_link:
        os.unlink(path)


def remove_step_folders(files: str, run_ids: set[int]) -> None:
    for bucket in {os.path.dirname(step_folder(files, run_id)) for run_id in run_ids}:
        with contextlib.suppress(OSError):
            for name in set(os.listdir(bucket)).intersection(map(str, run_ids)):
                remove_folder(f"{bucket}/{name}")
            os.rmdir(bucket)  # only an empty one goes


def log_size(logs: str, run_id: int, attempt: int) -> int:
    try:
        return os.stat(log_path(logs, run_id, attempt)).st_size
    except FileNotFoundError:  # an attempt that prints nothing has no file
        return 0


def read_log(logs: str, run_id: int, attempt: int, offset: int, limit: int) -> bytes:
    try:
        with open(log_path(logs, run_id, attempt), "rb") as log:
            log.seek(offset)
            return log.read(limit)
    except FileNotFoundError:
        return b""


def remove_logs(logs: str, runs: Iterable[tuple[int, int]]) -> None:
    """`runs` pairs each id with its count of attempts."""
    folders = set()
    for run_id, attempts in runs:
        for attempt in range(1, attempts + 1):
            path = log_path(logs, run_id, attempt)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
                folders.add(os.path.dirname(path))
    for folder in folders:
        with contextlib.suppress(OSError):  # only an empty one goes
            os.rmdir(folder)
