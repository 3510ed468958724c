"""Luigi at its lightest: the scheduler and one worker in this process, no logging, and no marker files.

A second worker would fork for each task, and a chain has nothing for it to do. A fan-out is measured
both ways, since the forks can cost more than they gain.
"""

import logging
import mmap
import subprocess
import time

import luigi

from trial import COMMAND, SLOTS, WARM_UP_STEPS, Figures, Trial, main, verify

finished: dict[tuple[str, int], None] = {}  # an ordered set


class Step(luigi.Task):
    chain = luigi.Parameter()
    position = luigi.IntParameter()

    def requires(self) -> list[luigi.Task]:
        return [Step(self.chain, self.position - 1)] if self.position else []

    def complete(self) -> bool:
        return (self.chain, self.position) in finished

    def run(self) -> None:
        subprocess.run(COMMAND, check=True)
        finished[self.chain, self.position] = None


def run_chain(name: str, length: int) -> None:
    finished.clear()
    luigi.build([Step(name, length - 1)], local_scheduler=True, workers=1)


def chain(trial: Trial) -> Figures:
    logging.disable(logging.WARNING)
    run_chain("warm-up", WARM_UP_STEPS)
    started = time.perf_counter()
    run_chain("measured", trial.count)
    seconds = time.perf_counter() - started
    verify("steps run, in order", [position for _, position in finished], list(range(trial.count)))
    return trial.milliseconds_each(seconds)


def fanout(trial: Trial, workers: int = 1) -> Figures:
    times_run = mmap.mmap(-1, WARM_UP_STEPS + trial.count)  # shared with the forks

    class Branch(luigi.Task):
        position = luigi.IntParameter()

        def complete(self) -> bool:
            return times_run[self.position] > 0

        def run(self) -> None:
            subprocess.run(COMMAND, check=True)
            times_run[self.position] += 1

    def run_branches(positions: range) -> None:
        luigi.build([Branch(position) for position in positions], local_scheduler=True, workers=workers)

    logging.disable(logging.WARNING)
    run_branches(range(WARM_UP_STEPS))
    started = time.perf_counter()
    run_branches(range(WARM_UP_STEPS, len(times_run)))
    seconds = time.perf_counter() - started
    verify("steps run once", times_run[WARM_UP_STEPS:].count(1), trial.count)
    return trial.milliseconds_each(seconds)


def fanout_forking(trial: Trial) -> Figures:
    return fanout(trial, workers=SLOTS)


if __name__ == "__main__":
    main(chain, fanout, fanout_forking)
