"""xargs starts processes and records nothing, so it shows the most that the machine can do."""

import subprocess
import time

from trial import COMMAND, SLOTS, Figures, Trial, main


def shell(trial: Trial) -> Figures:
    # One command for each line, which `sh` takes as its $0. xargs exits with 0 only if all of them did.
    started = time.perf_counter()
    subprocess.run(["xargs", f"-P{SLOTS}", "-n1", *COMMAND], input=b"sh\n" * trial.count, check=True)
    return trial.rate(time.perf_counter() - started)


if __name__ == "__main__":
    main(shell)
