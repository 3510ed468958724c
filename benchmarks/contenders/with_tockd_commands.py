"""tockd through its command line: how long everyday commands take, and what the scheduler weighs."""

import statistics
import subprocess
import sys
import time
from collections import defaultdict

from processes import descendants, megabytes, wait_until
from tockd_scheduler import TOCKD, command, command_json, serving
from trial import Figures, Trial, main, verify

HISTORY = 20
SETTLE_SECONDS = 2


def cli(trial: Trial) -> Figures:
    with serving(trial):
        run_ids = [command("submit", "--", "true") for _ in range(HISTORY)]
        command("wait")
        commands = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "ls": [TOCKD, "ls"],
            "show": [TOCKD, "show", run_ids[0]],
            "status": [TOCKD, "status"],
            "submit": [TOCKD, "submit", "--", "true"],
        }
        milliseconds = defaultdict(list)
        for _ in range(trial.count):
            for name, arguments in commands.items():
                started = time.perf_counter()
                output = subprocess.check_output(arguments)
                milliseconds[name].append(1000 * (time.perf_counter() - started))
                verify(f"whether `{name}` printed something", bool(output), arguments[0] == TOCKD)
            command("wait")  # so that the submitted run does not slow the next command
        verify("runs that succeeded", int(command("ls", "--state", "succeeded", "--count")), HISTORY + trial.count)
    return {name: statistics.median(times) for name, times in milliseconds.items()}


def memory(trial: Trial) -> Figures:
    """The count is the megabytes that the job writes. They hold no newline, the hardest case for a line buffer."""
    with serving(trial) as scheduler:
        time.sleep(SETTLE_SECONDS)
        idle = megabytes(scheduler, "VmRSS")
        run_id = command("submit", "--", "head", "-c", str(trial.count * 10**6), "/dev/zero")
        peaks: dict[int, float] = defaultdict(float)
        waiter = subprocess.Popen([TOCKD, "wait", run_id], stdout=subprocess.DEVNULL)

        def job_has_ended() -> bool:
            ended = waiter.poll() is not None  # asked first, so that the last sample follows the end
            for pid in set(descendants()) - {waiter.pid}:
                peaks[pid] = max(peaks[pid], megabytes(pid, "VmHWM"))
            return ended

        wait_until(job_has_ended, 60 + trial.count, pause=0.02)
        run = command_json("show", run_id)
        verify("the job's state and exit code", (run["state"], run["exit_code"]), ("succeeded", 0))
        verify("whether the scheduler was alive when weighed", idle > 0, True)
        logged = _log_megabytes(run_id)
    return {
        "idle scheduler": idle,
        "peak scheduler": peaks.pop(scheduler),
        "peak of the largest worker": max(peaks.values()),
        "log read back": logged,
    }


def _log_megabytes(run_id: str) -> float:
    with subprocess.Popen([TOCKD, "logs", run_id], stdout=subprocess.PIPE) as reader:
        size = int(subprocess.check_output(["wc", "-c"], stdin=reader.stdout))
    verify("the exit status of `tockd logs`", reader.returncode, 0)
    return size / 1e6


if __name__ == "__main__":
    main(cli, memory)
