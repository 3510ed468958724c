"""The function that tockd's workers import."""

import tockd


@tockd.task
def noop(item: int) -> None:
    pass
