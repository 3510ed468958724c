"""btjadv: passes over jobs' next repeat."""

from tockd.dialects.xi.btjgo import advance


def run(arguments: list[str]) -> int:
    return advance(arguments, run_now=False, skip_next=True)
