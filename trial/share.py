"""Many nodes drain one backlog: how evenly do they share it, and how long do their turns hold the lock?"""

import argparse
import contextlib
import time
from collections import Counter
from collections.abc import Callable

import tockd
from trial.jobs import nothing
from trial.site import Site

_SLOTS = 4
_MOST_IN_REQUEST = 20_000
_COMMAND = {"shell": "true"}
_ANY_IN_HAND = ("SELECT 1 FROM line LIMIT 1", "SELECT 1 FROM claims LIMIT 1")

Submit = Callable[[tockd.Client, int], list[tockd.Run]]
# How each kind is submitted, and how many tasks one of it stands for.
_KINDS: dict[str, tuple[Submit, int]] = {
    "commands": (lambda client, count: client.submit_many([_COMMAND] * count), 40),
    "tasks": (lambda client, count: nothing.options(client=client).map(range(count)), 1),
    "workflows of three commands": (lambda client, count: client.submit_many([{"steps": [_COMMAND] * 3}] * count), 200),
}


def run(options: argparse.Namespace) -> int:
    with contextlib.ExitStack() as closing:
        site = Site(closing, options.store, fragile=False, package=options.package)
        site.add_nodes(options.nodes, _SLOTS, {})
        client = closing.enter_context(tockd.connect(site.url, home=site.folder / "operator"))
        for name, (submit, worth) in _KINDS.items():
            count = max(1, options.runs // worth)
            _line_up(client, submit, max(count // 10, 2 * _SLOTS * options.nodes))  # so that the workers are warm
            _drain(site, client, options.patience)
            first_id = _line_up(client, submit, count)
            before = _turns(site)
            seconds = _drain(site, client, options.patience)
            _report(site, f"{count:,} {name}", first_id, seconds, _turns(site) - before)
    return 0


def _line_up(client: tockd.Client, submit: Submit, count: int) -> int:
    client.call("site.pause")
    return min(submit(client, min(_MOST_IN_REQUEST, left))[0].id for left in range(count, 0, -_MOST_IN_REQUEST))


def _drain(site: Site, client: tockd.Client, patience: float) -> float:
    began = time.monotonic()
    client.call("site.unpause")
    if not site.wait_until(lambda: not any(site.read(*_ANY_IN_HAND)), 10 * patience):
        raise SystemExit("The backlog was not drained")
    return time.monotonic() - began


def _turns(site: Site) -> Counter[tuple[str, str]]:
    sums: Counter[tuple[str, str]] = Counter()
    for status in map(site.status, site.nodes):
        for field in ("count", "seconds"):
            sums["shared", field] += status["shared_turns"][field]
            sums["whole", field] += status["turns"][field] - status["shared_turns"][field]
    return sums


def _report(site: Site, title: str, first_id: int, seconds: float, turns: Counter[tuple[str, str]]) -> None:
    done = "kind = 'action' AND state = 'succeeded'"
    by_node = dict(site.read(f"SELECT node, count(*) FROM runs WHERE id >= {first_id} AND {done} GROUP BY node")[0])
    actions = sum(by_node.values())
    shares = [100 * by_node.get(node.name, 0) / actions for node in site.nodes]
    print(f"{title}: {actions:,} actions in {seconds:.1f} s, {actions / seconds:,.0f} a second")
    print("  each node's share, in %:", *(f"{share:.1f}" for share in shares))
    print(f"  least {min(shares):.1f}, even {100 / len(shares):.1f}, most {max(shares):.1f}")
    for lock in ("whole", "shared"):
        if count := turns[lock, "count"]:
            held = turns[lock, "seconds"]
            each = f"{1000 * held / count:.2f} ms each, {held:.2f} s in all"
            print(
                f"  {count:,} turns with the {lock} lock: {each}, which is {held / seconds:.0%} of the time", flush=True
            )
