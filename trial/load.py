"""The mixed load: the site's settings, its stored jobs, and the requests that clients make."""

import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from trial.jobs import COMMAND, STUBBORN

# The most that may be at work at once under each mark.
LIMITS = {"lock-0": 1, "lock-1": 1, "lock-2": 1, "seats": 3, "narrow": 2, "single": 1, "in-order": 1}
SCHEDULES = ("each-second", "in-order", "latest")
NEVER_REPEATED = ("each-second", "latest", "reader")
ACTIONS_BEFORE = {"stage-1": 0, "stage-2": 1, "stage-3": 4}
ACTIONS_IN_WORKFLOW = 5
NUMBERS_FOR_REQUEST = 811  # a task's argument therefore tells which request made it
AGAIN = {"on_lost": "retry", "retry": {"times": 20, "delay": "0.05s"}}

# Each kind's weight, and the least and most top-level runs in one request.
_KINDS = {
    "tasks": (30, 100, 600),
    "keyed": (10, 1, 1),
    "commands": (10, 1, 6),
    "repeatable": (6, 1, 4),
    "locked": (10, 1, 4),
    "seated": (8, 1, 5),
    "narrow": (6, 1, 5),
    "single": (4, 1, 4),
    "workflow": (10, 1, 1),
    "overrun": (1, 1, 1),
    "cancelled": (1, 1, 1),
    "messages": (5, 1, 12),
    "inbox": (4, 1, 4),
    "batch": (4, 1, 40),
    "pooled": (8, 1, 1),
}


class Request(NamedTuple):
    kind: str
    number: int
    size: int

    @property
    def tag(self) -> str:
        return f"{self.kind}-{self.number}"


def requests(seed: int) -> Iterator[Request]:
    """Every kind comes once at the start, so that the shortest trial has them all."""
    chance, kinds, weights = random.Random(seed), list(_KINDS), [weight for weight, _, _ in _KINDS.values()]
    for number in range(10**9):
        kind = kinds[number] if number < len(kinds) else chance.choices(kinds, weights)[0]
        yield Request(kind, number, chance.randint(*_KINDS[kind][1:]))


def settings() -> dict[str, Any]:
    return {"queues": {name: {"limit": LIMITS[name]} for name in ("narrow", "single")}}


def stored_jobs(env: dict[str, str]) -> list[dict[str, Any]]:
    command = {"shell": COMMAND, "env": env}
    in_order = {"shell": COMMAND, "env": env | {"MARK": "in-order"}, "on_lost": "retry", "overlap": "wait"}
    return [
        {"name": "each-second", "schedule": {"every": "1s", "missed": "all"}, "overlap": "allow", **command},
        {"name": "in-order", "schedule": {"every": "1s"}, **in_order},
        {"name": "latest", "schedule": "* * * * * *", **command},
        {"name": "reader", "consume": {"queue": "inbox", "parallel": 2}, **command},
        {"name": "report", **telling("report", env)},
    ]


def telling(what: str, env: dict[str, str]) -> dict[str, Any]:
    return {"python": "trial.jobs:tell", "args": [what], "env": env, **AGAIN}


def spec_for(request: Request, env: dict[str, str]) -> dict[str, Any]:
    def marked(mark: str, shell: str = COMMAND) -> dict[str, Any]:
        return {"shell": shell, "env": env | {"MARK": mark}}

    lock = f"lock-{request.number % 3}"
    sometimes_again = AGAIN if request.number % 2 else {}
    match request.kind:
        case "commands" | "keyed":
            return marked("-")
        case "repeatable":
            return marked("-") | AGAIN
        case "locked":
            return marked(lock) | sometimes_again | {"lock": lock}
        case "seated":
            assignments = {"while_running": ["seats -= 1"], "succeeded": ["served += 1"]}
            return marked("seats") | sometimes_again | {"wait_for": ["seats > 0"], "set": assignments}
        case "narrow":
            return marked("narrow") | sometimes_again | {"queue": "narrow"}
        case "overrun":
            return marked(lock, STUBBORN) | {"lock": lock, "timeout": "0.1s", "grace": "0.1s"}
        case "cancelled":
            return marked(lock, STUBBORN) | {"lock": lock, "grace": "0.1s"}
    rows = {"foreach": [{"row": 1}, {"row": 2}], "parallel": 2, "steps": [marked("stage-2") | sometimes_again]}
    return {
        "steps": [
            {"name": "first", **marked("stage-1"), **sometimes_again},
            {"name": "left", "needs": ["first"], **marked("stage-2")},
            {"name": "right", "needs": ["first"], **rows},
            {"name": "last", "needs": ["left", "right"], **marked("stage-3")},
        ]
    }
