"""The machine that the figures come from."""

import os
import platform
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

SYNC_SAMPLES = 200


def file_system(folder: Path) -> str:
    return subprocess.check_output(["df", "--output=fstype", folder], text=True).split()[-1]


def sync_milliseconds(folder: Path) -> float:
    """The median time to overwrite one page and sync it, which is the least that a commit costs."""
    seconds = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(SYNC_SAMPLES):
            page = os.urandom(4096)
            started = time.perf_counter()
            os.pwrite(file.fileno(), page, 0)
            os.fsync(file.fileno())
            seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


def describe(disk: Path) -> str:
    return (
        f"{len(os.sched_getaffinity(0))} cores ({platform.machine()}), "
        f"fsync {sync_milliseconds(disk):.2f} ms on {file_system(disk)}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"
    )
