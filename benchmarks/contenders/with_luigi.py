"""Luigi at its lightest: the scheduler and one worker in this process, no logging, and no marker files.

A second worker would fork for each task, and a chain has nothing for it to do.
"""

import logging
import subprocess
import time

import luigi
from trial import COMMAND, WARM_UP_STEPS, Figures, Trial, main, verify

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


if __name__ == "__main__":
    main(chain)
