"""btjgoadv: runs jobs now, in place of their next repeat."""

from tockd.dialects.xi.btjgo import advance


def run(arguments: list[str]) -> int:
    return advance(arguments, run_now=True, skip_next=True)
