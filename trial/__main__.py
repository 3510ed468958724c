"""python3 scripts/dev.py trial [soak | share] [options]"""

import argparse
import os
import signal
import sys
from pathlib import Path

from trial import ordeal, share, soak

_MODES = {"faults": ordeal.run, "soak": soak.run, "share": share.run}


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f'wants a whole number from 1 up; got "{text}"')
    return int(text)


def _folder(text: str) -> Path:
    return Path(text).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 scripts/dev.py trial", description="See docs/fault-trial.md.")
    add = parser.add_argument
    add("mode", nargs="?", choices=_MODES, default="faults")
    add("--seed", type=int, default=1, help="chooses the requests and the faults (default: 1)")
    add("--store", choices=("sqlite", "postgres"), help="default: sqlite, but postgres for share or several nodes")
    add("--nodes", type=_positive, help="default: 3 on PostgreSQL; 16 for share")
    add("--faults", type=_positive, default=1000, help="the least to inject (default: 1000)")
    add("--runs", type=_positive, default=200_000, help="the least to have accepted (default: 200000)")
    add("--seconds", type=_positive, default=600, help="how long a soak lasts (default: 600)")
    add("--patience", type=_positive, default=60, help="the seconds that work may stand still (default: 60)")
    add("--keep", type=_folder, metavar="FOLDER", help="saves the evidence, the record and the logs there")
    add("--package", type=_folder, metavar="FOLDER", help="tries the copy of the package tockd that is in this folder")
    options = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the trial needs Linux")
    is_cluster = options.mode == "share" or (options.nodes or 1) > 1
    options.store = options.store or ("postgres" if is_cluster else "sqlite")
    if is_cluster and options.store == "sqlite":
        parser.error("several nodes need PostgreSQL")
    if options.package and not (options.package / "tockd").is_dir():
        parser.error(f"{options.package} has no folder tockd")
    options.nodes = options.nodes or (16 if options.mode == "share" else 3 if options.store == "postgres" else 1)
    for name in [name for name in os.environ if name.startswith("TOCKD_")]:
        del os.environ[name]  # they may name a real site
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that it cleans up
    return _MODES[options.mode](options)


if __name__ == "__main__":
    sys.exit(main())
