"""Tells whether two processes are on one machine."""

import os


def this_machine() -> str:
    """Containers share their host's boot, but not its name or its root folder."""
    root = os.stat("/")
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            boot = file.read().strip()
    except OSError:
        boot = str(root.st_ctime_ns)
    return f"{os.uname().nodename}/{boot}/{root.st_dev}/{root.st_ino}"
