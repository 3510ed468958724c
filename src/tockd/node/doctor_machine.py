"""`doctor`'s checks of the machine: the home, its disk, and the scheduler's process."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tockd.node.doctor_findings import Finding, ok, problem, warning
from tockd.wire.home import Home

_FULL_BYTES, _LOW_BYTES = 100 << 20, 1 << 30
_FEW_INODES = 1000
_NETWORK_MOUNT = re.compile(r"nfs\d?|cifs|smb\w*|9p|afs|ceph|glusterfs|lustre|gpfs|fuse\.(sshfs|s3fs|glusterfs|rclone)")
_PATIENCE = 10


def check_home(home: Home) -> Iterator[Finding]:
    if not os.path.isdir(home.path):
        yield warning(f"there is no home at {home.path} yet", "tockd start, or set TOCKD_HOME to the right one")
        return
    found, quoted = os.stat(home.path), shlex.quote(home.path)
    if found.st_uid != os.geteuid():
        yield warning(f"{home.path} belongs to user id {found.st_uid}", "run tockd doctor as that account")
    # Entering alone may be allowed, for jobs that run as their owners.
    if found.st_mode & 0o066:
        yield problem(f"{home.path} is open to other accounts (mode {found.st_mode & 0o777:o})", f"chmod 700 {quoted}")
    for path in (home.key, home.hook_key, f"{home.path}/environment"):
        if os.path.exists(path) and os.stat(path).st_mode & 0o077:
            yield problem(f"{path} is open to other accounts", f"chmod 600 {shlex.quote(path)}")
    yield ok(f"{home.path} is private")


def check_disk(home: Home, url: str | None) -> Iterator[Finding]:
    if not os.path.isdir(home.path):
        return
    free, inodes = shutil.disk_usage(home.path).free, os.statvfs(home.path)
    room, fix = f"{free >> 20:,} MB are free", "make room, or shorten keep or log_limit in config.yaml"
    if free < _LOW_BYTES:
        yield (problem if free < _FULL_BYTES else warning)(f"only {room}", fix)
    if inodes.f_files and inodes.f_favail < _FEW_INODES:
        yield problem(f"the disk has room for only {inodes.f_favail} more files", fix)
    with contextlib.suppress(FileNotFoundError):  # only Linux has the table
        mounts = Path("/proc/self/mounts").read_text(errors="surrogateescape")
        yield from check_mount(os.path.realpath(home.path if url else home.database), mounts, sqlite=not url)
    yield ok(room)


def check_mount(path: str, mounts: str, sqlite: bool) -> Iterator[Finding]:
    kind, longest = "", -1
    for _, escaped, its_kind, *_ in map(str.split, mounts.splitlines()):
        point = re.sub(r"\\(\d{3})", lambda found: chr(int(found[1], 8)), escaped)
        if Path(path).is_relative_to(point) and len(point) >= longest:
            kind, longest = its_kind, len(point)
    fix = "move the home to a local disk"
    if _NETWORK_MOUNT.fullmatch(kind) and sqlite:
        yield problem(f"the SQLite store is on a network mount ({kind}), where it can be corrupted", fix)
    elif _NETWORK_MOUNT.fullmatch(kind):
        yield warning(f"the home is on a network mount ({kind}), where its locks may not hold", fix)
    elif kind in ("tmpfs", "ramfs"):
        yield warning(f"the home is in memory ({kind}), and a restart of the machine empties it", fix)


def check_scheduler(state: dict[str, Any]) -> Iterator[Finding]:
    if state["trouble"]:
        yield problem(f"its turns are failing: {state['trouble']}", "mend that cause; it keeps trying by itself")
    if state["settings_fault"]:
        yield warning("it runs on older settings than config.yaml has", "mend config.yaml, or it will not start again")
    yield ok(f"running, pid {state['pid']}, {state['busy']} of {state['slots']} slots busy")


def check_unit(pid: int) -> Iterator[Finding]:
    with contextlib.suppress(FileNotFoundError):
        yield from check_unit_of(Path(f"/proc/{pid}/cgroup").read_text())


def check_unit_of(cgroups: str) -> Iterator[Finding]:
    found = re.search(r"^\d+:(?:name=systemd)?:(.*)/([^/\n]+\.service)$", cgroups, re.MULTILINE)
    if not found:
        return
    unit, systemctl = found[2], ["systemctl", *(["--user"] if "/user@" in found[1] else [])]
    ask = [*systemctl, "show", "--property=KillMode", "--value", "--", unit]
    try:
        mode = subprocess.run(ask, capture_output=True, text=True, check=True, timeout=_PATIENCE).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        yield warning(f"systemd does not tell the KillMode of {unit}", f"see that this says process: {shlex.join(ask)}")
        return
    if mode not in ("process", "none"):
        yield problem(
            f"{unit} has KillMode={mode}, so stopping or restarting it kills every running job",
            f"use the unit from tockd service, or set KillMode=process: {shlex.join([*systemctl, 'edit', unit])}",
        )
    yield ok(f"{unit} has KillMode={mode}")
