"""Run tockd and its peers side by side, and print the ratios. Exits with 1 if a contender failed to do its work."""

import argparse
import math
import signal
import sys
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from benchmarks import hardware, report
from benchmarks.cases import CASES, Case
from benchmarks.runner import ENVIRONMENTS, TrialFailed, install, run_trial
from scripts.private_postgres import PostgresFailed, PostgresMissing, find_programs

TABLE_WIDTH = 160


def parse_options() -> argparse.Namespace:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(prog="python3 scripts/dev.py bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=f"{', '.join(names)} (default: all)")
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="trials; slow cases get 1 (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="multiplies the amount of work")
    parser.add_argument("--only", choices=list(ENVIRONMENTS), help="measure one side alone")
    parser.add_argument(
        "--disk", type=Path, default="/var/tmp", metavar="DIR", help="where scratch data goes (default: %(default)s)"
    )
    options = parser.parse_args()
    options.disk = options.disk.resolve()
    if sys.platform != "linux":
        parser.error("the benchmark runs on Linux only")
    if unknown := [name for name in options.cases if name not in names]:
        parser.error(f"no case is called {unknown[0]!r}; choose from {', '.join(names)}")
    if options.repeat < 1 or not 0 < options.scale < math.inf:
        parser.error("--repeat and --scale must be above 0")
    if not options.disk.is_dir():
        parser.error(f"{options.disk} is not a folder")
    if hardware.file_system(options.disk) in ("tmpfs", "ramfs"):
        parser.error(f"{options.disk} is in memory, where a sync is free; name a folder on a real disk with --disk")
    return options


def chosen_cases(options: argparse.Namespace) -> list[Case]:
    cases = [
        replace(
            case,
            count=math.ceil(case.count * options.scale),
            contenders=[contender for contender in case.contenders if options.only in (None, contender.environment)],
        )
        for case in CASES
        if not options.cases or case.name in options.cases
    ]
    return [case for case in cases if case.contenders]


def measure(case: Case, repeat: int, disk: Path) -> dict[str, report.Row]:
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    rows: dict[str, report.Row] = {}
    working = list(case.contenders)
    for turn in range(1, repeat + 1):
        for contender in list(working):
            print(f"{case.name} {turn}/{repeat}, {contender.name}:", end=" ", file=sys.stderr, flush=True)
            try:
                figures = run_trial(case, contender, disk)
            except TrialFailed as failure:
                print(failure, file=sys.stderr)
                working.remove(contender)
                # One failure voids the contender's other trials too.
                rows = {name: row for name, row in rows.items() if row.contender != contender}
                rows[contender.name] = report.Row(contender)
                continue
            print(", ".join(map(report.number, figures.values())), case.unit, file=sys.stderr)
            for name, value in figures.items():
                rows.setdefault(name, report.Row(contender)).samples.append(value)
    return rows


def main() -> int:
    options = parse_options()
    cases = chosen_cases(options)
    if not cases:
        sys.exit("Those cases have no peers to measure.")
    contenders = [contender for case in cases for contender in case.contenders]
    if any(contender.postgres for contender in contenders):
        find_programs()  # say that it is missing before the long installs
    install(contenders)
    machine = hardware.describe(options.disk)
    results = [(case, measure(case, 1 if case.once else options.repeat, options.disk)) for case in cases]

    console = Console(width=TABLE_WIDTH, highlight=False)
    console.print(f"\n{machine}. Each figure is the median of {options.repeat}, unless its title says one trial.\n")
    for case, rows in results:
        console.print(report.table(case, rows))
    return 0 if all(row.samples for _, rows in results for row in rows.values()) else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        sys.exit(main())
    except (PostgresMissing, PostgresFailed) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
