"""Random workflows, held against a small model of the rules, while the scheduler is killed again and again."""

import itertools
import random
from collections import Counter

from flow.tools import ended, trail
from harness import eventually

WORKFLOWS = 14
KILLS = 5
# Each loop has a column of its own, so a step's word names every row that it is in.
NOTE = "word={name}{rows}; echo $word >> trail; test $word != {fails_as}"


def invent(chance, names, depth, loops=()):
    """A step, with `_` keys that only the model reads."""
    step = {"name": (name := next(names))}
    if chance.random() < 0.2:
        step["_open"] = is_open = chance.random() < 0.6
        step["when"] = chance.choice([f"1 == {int(is_open)}", {"shell": str(is_open).lower()}])
        step["otherwise"] = chance.choice(["skip", "skip", "fail"])
    inner = loops
    if chance.random() < 0.25:
        step["foreach"] = [{name: n} for n in range(chance.choice([0, 1, 2, 3]))]
        step["parallel"], inner = chance.choice([1, 2, 20]), (*loops, name)
    if depth and chance.random() < 0.4 + 0.2 * depth:
        step["steps"] = children = [invent(chance, names, depth - 1, inner) for _ in range(chance.randint(1, 3))]
        for index, child in enumerate(children if chance.random() < 0.5 else ()):
            child["needs"] = [other["name"] for other in children[:index] if chance.random() < 0.5]
    else:
        step["_fails_as"] = (
            name + "".join(f"-{chance.randint(0, 1)}" for _ in inner) if chance.random() < 0.25 else "no"
        )
        rows = "".join(f"-$ROW_{loop.upper()}" for loop in inner)
        step["shell"] = NOTE.format(name=name, rows=rows, fails_as=step["_fails_as"])
    if chance.random() < 0.15:
        step["retry"] = {"times": 1, "delay": 0}
    for handler in ("on_failure", "always"):
        if chance.random() < 0.2:
            step[handler] = [invent(chance, names, 0, loops)]
    return step | {"allow_failure": depth < 3 and chance.random() < 0.15}


def written(value):
    if isinstance(value, dict):
        return {key: written(inner) for key, inner in value.items() if not key.startswith("_")}
    return [written(inner) for inner in value] if isinstance(value, list) else value


def model(step, rows, words):
    """Returns the step's state, and counts the words that it leaves."""
    if not step.get("_open", True) and step["otherwise"] == "skip":
        return "skipped"
    each = [f"{rows}-{n}" for n in range(len(step["foreach"]))] if "foreach" in step else [rows]
    fine = step.get("_open", True) and [with_retry(step, row, words) for row in each].count(False) == 0
    if not fine:
        group(step.get("on_failure", []), rows, words)
    return "succeeded" if group(step.get("always", []), rows, words) and fine else "failed"


def with_retry(step, rows, words):
    return attempt(step, rows, words) or ("retry" in step and attempt(step, rows, words))


def attempt(step, rows, words):
    if "steps" in step:
        return group(step["steps"], rows, words)
    words[step["name"] + rows] += 1
    return step["name"] + rows != step["_fails_as"]


def group(steps, rows, words):
    passed = {}
    for step in steps:
        reached = all(passed[name] for name in step.get("needs", passed))
        passed[step["name"]] = reached and (model(step, rows, words) != "failed" or step["allow_failure"])
    return all(passed.values())


def test_killing_the_scheduler_changes_no_outcome(site):
    seed = 2 if site.url else 1
    chance, names, words = random.Random(seed), (f"s{n}" for n in itertools.count()), Counter()
    jobs = [invent(chance, names, 3) for _ in range(WORKFLOWS)]
    expected = [model(job, "", words) for job in jobs]
    assert {"succeeded", "failed"} <= set(expected)
    runs = site.client.submit_many(map(written, jobs))
    for moment in sorted(chance.sample(range(1, words.total()), KILLS)):
        scheduler = site.spawn("serve", "--slots", 2)
        wanted = min(max(moment, len(trail()) + 1), words.total())
        eventually(lambda: len(trail()) >= wanted)  # noqa: B023 (called at once)
        scheduler.kill()
        scheduler.wait()
    site.serve()
    assert [ended(run)["state"] for run in runs] == expected
    assert Counter(trail()) == words
