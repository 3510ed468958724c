"""Holds the evidence against the record. Each function is one promise, and yields each breach of it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from trial import load
from trial.accounts import Evidence, Execution, Record

_FINAL = ("succeeded", "failed", "aborted", "cancelled", "skipped")
_SECOND = 1_000_000
# Clients retry these often enough that nothing but success will do.
_MUST_SUCCEED = ("tasks", "single", "batch", "pooled", "repeatable", "messages", "inbox")

Breaches = Iterator[str]


def accepted_means_stored(evidence: Evidence, record: Record) -> Breaches:
    stored = defaultdict(set)
    for run in record.runs.values():
        if not run.parent_id:
            stored[run.key or run.name].add(run.id)
    for tag, size in evidence.said["asked"]:
        if len(stored[tag]) not in (0, int(size)):
            yield f"{tag} asked for {size} runs, and made {len(stored[tag])}"
    for tag, *ids in evidence.said["accepted"]:
        if stored[tag] != set(map(int, ids)):
            yield f"{tag} was accepted as {ids[:5]}, and is stored as {sorted(stored[tag])[:5]}"
        elif tag.partition("-")[0] in _MUST_SUCCEED:
            runs = (record.runs[one] for one in stored[tag])
            yield from (f"given up on: {run}" for run in runs if run.state != "succeeded")


def nothing_starts_twice(evidence: Evidence, record: Record) -> Breaches:
    starts = Counter((one.run_id, one.attempt) for one in evidence.executions)
    starts.update((int(run_id), int(attempt)) for run_id, attempt in evidence.said["leased"])
    for (run_id, attempt), count in starts.items():
        if count > 1:
            yield f"attempt {attempt} of run {run_id} started {count} times"
        if (run_id, attempt) not in record.attempts:
            yield f"attempt {attempt} of run {run_id} started, and is not on record"
    for (run_id, attempt), one in record.attempts.items():
        run = record.runs[run_id]
        if attempt < run.attempt and (one.state == "succeeded" or not _may_repeat(record, run_id)):
            yield f"run {run_id} was repeated after {one}"
        # A message that is given back unopened keeps its number, and has no attempt to record.
        if attempt > 1 and run.kind != "message" and (run_id, attempt - 1) not in record.attempts:
            yield f"run {run_id} has no record of attempt {attempt - 1}"


def _may_repeat(record: Record, run_id: int) -> bool:
    run = record.runs[run_id]
    root = record.runs[run.root_id or run_id]
    kind, _, number = (root.key or root.name or "").partition("-")
    if kind in ("locked", "seated", "narrow", "workflow"):
        return int(number) % 2 == 1 and run.name not in ("left", "last")
    return kind not in ("commands", "keyed", "overrun", "cancelled") and root.job not in load.NEVER_REPEATED


def outcomes_are_true(evidence: Evidence, record: Record) -> Breaches:
    killed, cancelled = set(record.tables["killed"]), {int(words[0]) for words in evidence.said["cancel"]}
    orphaned, lost_unbegun = set(record.tables["orphaned"]), 0
    for key, one in record.attempts.items():
        run, seen = record.runs[one.run_id], evidence.latest.get(key)
        is_list_of_rows = run.name == "right" and one.state == "succeeded" and not seen  # no job runs for it
        if run.kind != "action" or one.state not in _FINAL or is_list_of_rows:
            continue
        outcome = seen and seen.outcome
        is_overrun = (run.name or "").startswith("overrun")
        if one.reason == "lost" and "fell silent" in one.error:
            is_true = is_overrun or _may_repeat(record, run.id)
        elif one.reason == "lost":
            is_true = not seen or not killed.isdisjoint(seen.pids) or seen.pids[0] in orphaned
            lost_unbegun += not seen
        elif one.reason == "timeout":
            is_true = is_overrun and outcome is None
        elif one.state == "cancelled":
            is_true = run.id in cancelled
        elif one.exit_code is not None:
            is_true = outcome == str(one.exit_code) and one.state == ("failed" if one.exit_code else "succeeded")
        else:
            is_true = (one.state, outcome) in (("succeeded", one.result or "?"), ("failed", "raised"))
        if not is_true or (is_overrun and outcome):
            yield f"on record: {one}; seen: {seen}"
    if lost_unbegun > len(killed):
        yield f"{lost_unbegun} attempts were lost before they began, and only {len(killed)} processes were killed"
    for run in record.runs.values():
        if not run.attempt and run.state != "skipped" and run.id not in cancelled and run.state in _FINAL:
            yield f"ended without an attempt: {run}"


def limits_hold(evidence: Evidence, record: Record) -> Breaches:
    at_work: dict[str, list[Execution]] = defaultdict(list)
    for one in evidence.executions:
        if limit := load.LIMITS.get(one.mark):
            at_work[one.mark] = [other for other in at_work[one.mark] if other.last_seen > one.began] + [one]
            if len(at_work[one.mark]) > limit:
                yield f"{one.mark} allows {limit}, and had at once: {at_work[one.mark]}"
    served = sum(run.state == "succeeded" and (run.name or "").startswith("seated") for run in record.runs.values())
    for name, wanted in {"seats": load.LIMITS["seats"], "served": served}.items():
        if record.variables[name] != wanted:
            yield f"the variable {name} is {record.variables[name]}, not {wanted}"


def steps_keep_their_order(evidence: Evidence, record: Record) -> Breaches:
    trees: dict[int, list[Execution]] = defaultdict(list)
    for one in evidence.executions:
        if one.mark.startswith("stage") and one.run_id in record.runs:
            trees[record.runs[one.run_id].root_id].append(one)

    def successes(executions: list[Execution]) -> list[Execution]:
        recorded = ((one, record.attempts.get((one.run_id, one.attempt))) for one in executions)
        return [one for one, attempt in recorded if attempt and attempt.state == "succeeded"]

    for root_id, executions in trees.items():
        for one in executions:
            before = [other for other in successes(executions) if other.mark < one.mark and other.last_seen < one.began]
            if len(before) != load.ACTIONS_BEFORE[one.mark]:
                yield f"in workflow {root_id}, {one} began after {len(before)} earlier steps"
    for run in record.runs.values():
        if (run.name or "").startswith("workflow") and not run.parent_id and run.state in _FINAL:
            done = len(successes(trees[run.id]))
            if done > load.ACTIONS_IN_WORKFLOW or (run.state == "succeeded") != (done == load.ACTIONS_IN_WORKFLOW):
                yield f"workflow {run.id} is {run.state}, and {done} of its actions succeeded"


def each_instant_occurs_once(evidence: Evidence, record: Record) -> Breaches:
    for name, stored_at, paused_at in record.tables["jobs"]:
        if name in load.SCHEDULES:
            runs = [run for run in record.runs.values() if run.job == name]
            found = Counter(run.scheduled_at for run in runs)
            due = range(stored_at - stored_at % _SECOND + _SECOND, max([paused_at or 0, *found]) + 1, _SECOND)
            yield from (f"{name} has {found[one]} runs for the instant {one}" for one in due if found[one] != 1)
            if name == "each-second":  # all that it misses is made up, but for what its pause finds due
                last_made = max((run.scheduled_at for run in runs if run.state != "skipped"), default=0)
                yield from (
                    f"not made up: {run}" for run in runs if run.state == "skipped" and run.scheduled_at < last_made
                )
    for one in evidence.executions:
        if one.mark[0].isdigit() and (run := record.runs.get(one.run_id)):
            told = datetime.fromisoformat(one.mark).timestamp() * _SECOND
            if told != run.scheduled_at:
                yield f"run {run.id} was told the instant {one.mark}, and is on record for {run.scheduled_at}"


def each_report_occurs_once(evidence: Evidence, record: Record) -> Breaches:
    tellers: dict[tuple[str, int], set[int]] = defaultdict(set)
    members = defaultdict(set)
    for run in record.runs.values():
        if (run.name or "").startswith(("batch-", "pooled")):
            members[run.batch_id].add(f"{run.id}:{run.state}")
    for what in ("report", "flush"):
        for run_id, batch_id, *told in evidence.said[what]:
            tellers[what, int(batch_id)].add(int(run_id))
            if sorted(told) != sorted(members[int(batch_id)]):
                yield f"the {what} of batch {batch_id} had {told[:5]}, not {sorted(members[int(batch_id)])[:5]}"
    for batch_id, state, flush in record.tables["batches"]:
        reports, flushes = len(tellers["report", batch_id]), len(tellers["flush", batch_id])
        if (state, reports, flushes) != ("ended", 1, bool(flush)):
            yield f"batch {batch_id} is {state}, with {reports} reports and {flushes} flushes"
    for batch_id in members.keys() - {row[0] for row in record.tables["batches"]}:
        yield f"in no stored batch: {sorted(members[batch_id])[:5]}"


def messages_are_settled_once(evidence: Evidence, record: Record) -> Breaches:
    leased = {(int(run_id), int(attempt)) for run_id, attempt in evidence.said["leased"]}
    for run_id, attempt in evidence.said["acked"]:
        run = record.runs.get(int(run_id))
        if not run or (run.state, run.attempt) != ("succeeded", int(attempt)):
            yield f"delivery {attempt} of message {run_id} was acknowledged; on record: {run}"
    handled = Counter(
        run.triggered_by for run in record.runs.values() if (run.job, run.state) == ("reader", "succeeded")
    )
    for run in record.runs.values():
        times = handled[run.id] + ((run.id, run.attempt) in leased)
        if run.kind == "message" and run.state == "succeeded" and times != 1:
            yield f"message {run.id} succeeded, and was handled {times} times"


def events_have_no_gaps(evidence: Evidence, record: Record) -> Breaches:
    states: dict[int, list[str]] = defaultdict(list)
    last = 0
    for seq, changes in record.tables["events"]:
        if seq != last + 1:
            yield f"event {seq} follows event {last}"
        last = seq
        for change in json.loads(changes):
            if (state := change["what"].removeprefix("run.")) in ("waiting", "running", *_FINAL):
                for run_id in (one for first, final in change["runs"] for one in range(first, final + 1)):
                    states[run_id].append(state)
    for run in record.runs.values():
        *earlier, final = states.pop(run.id, [None])
        if final != run.state or earlier[:1] not in (["waiting"], [] if final == "skipped" else None):
            yield f"run {run.id} is {run.state}, and its events say {[*earlier, final]}"
        elif not set(earlier).isdisjoint(_FINAL):
            yield f"run {run.id} ended more than once: {[*earlier, final]}"
    yield from (f"run {run_id} has events, and is not stored" for run_id in states)
    ended = Counter(run.state for run in record.runs.values() if not run.parent_id and run.state in _FINAL)
    if (counted := Counter(dict(record.tables["endings"]))) != ended:
        yield f"the store counts {counted}, and holds {ended}"


def everything_ends(evidence: Evidence, record: Record) -> Breaches:
    yield from (f"unfinished: {run}" for run in record.runs.values() if run.state not in _FINAL)
    yield from (f"run {run_id} is still in {table}" for table, run_id in record.tables["in_hand"])
    yield from (f"a process is left: {process}" for process in record.tables["left"])


PROMISES = (
    accepted_means_stored,
    nothing_starts_twice,
    outcomes_are_true,
    limits_hold,
    steps_keep_their_order,
    each_instant_occurs_once,
    each_report_occurs_once,
    messages_are_settled_once,
    events_have_no_gaps,
    everything_ends,
)


def check(evidence: Evidence, record: Record) -> dict[str, list[str]]:
    return {promise.__name__: list(promise(evidence, record)) for promise in PROMISES}
