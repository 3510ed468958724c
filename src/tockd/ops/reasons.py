"""What a run waits for, in words, with the command that would free it."""

import json
import shlex
from typing import NamedTuple

from tockd.engine.admission import BATCH, OVERLAP, Need, unmet_needs
from tockd.engine.placement import Place
from tockd.engine.rights import is_job_hidden
from tockd.engine.starting import APPROVAL
from tockd.engine.transaction import Transaction
from tockd.engine.variable_values import load_ceiling, load_in_use, value_of
from tockd.engine.waking import AFTER, LOCK, NODE, VARIABLE
from tockd.model.run import Run
from tockd.model.site_variables import LOAD_LIMIT
from tockd.model.states import FINAL, HELD, RUNNING
from tockd.model.variables import Term, typed
from tockd.ops.access import may_see
from tockd.store import line, listings, queues, runs, site_pause, variables
from tockd.store.batches import DRAFT
from tockd.timing.instants import to_rfc3339
from tockd.wire.errors import Error

FREE_SLOT = "a scheduler with a free slot"


class Reason(NamedTuple):
    kind: str
    text: str
    fix: str | None = None
    blocked_by: int | None = None  # the run that it waits for


def reasons_of(tx: Transaction, run: Run) -> list[Reason]:
    """Every one, most pressing first. None for a run that has ended or is at work."""
    if run.state == RUNNING and run.kind in ("trigger", "message") and run.progress:
        other = int(run.progress or 0)
        if run.kind == "message" and (entry := line.holding(tx.db, run.id)):
            batch_id = entry[2].partition(":")[2]
            return [Reason(BATCH, f"the flush of batch {batch_id}", f"tockd batch show {batch_id}")]
        return [Reason("trigger", f"run {other} to end", f"tockd why {other}", other)]
    if run.state == RUNNING and run.kind == "message":
        text = f"its consumer, whose lease lasts until {to_rfc3339(run.timeout_at or 0)}"
        return [Reason("lease", text, f"tockd message fail {run.id}")]
    if run.state in FINAL or run.state == RUNNING:
        return []
    if run.reason == APPROVAL:
        question = "".join(f" ({message['text']})" for message in json.loads(run.messages or "[]"))
        return [Reason(APPROVAL, f"approval{question}", f"tockd approve {run.id}")]
    force = f"tockd release --force {run.id}"
    reasons = [Reason("held", "someone to release it", f"tockd release {run.id}")] if run.state == HELD else []
    reasons += of_site(tx)
    if run.due_at > tx.now:
        what = "its next attempt" if run.reason == "retry" else "its time"
        reasons.append(Reason("time", f"{what}, {to_rfc3339(run.due_at)}", force))
    if run.state == HELD or line.holding(tx.db, run.id):
        definition = tx.definition(run.definition)
        try:
            reasons += [_of_need(tx, run, need) for need in unmet_needs(tx, run, definition, definition.node(run.path))]
        except Error as error:
            reasons.append(Reason("fault", f"nothing: it will fail, as {error}"))
        if run.queue and run.kind == "message":  # no force takes a message past its queue
            reasons += _of_queue(tx, run.queue, None)
        elif run.queue and not run.forced:
            reasons += _of_queue(tx, run.queue, force)
    if run.kind == "message" and not reasons:
        return [Reason("consumer", f'a consumer of the queue "{run.queue}"')]
    return reasons or [Reason("slot", FREE_SLOT)]


def of_site(tx: Transaction) -> list[Reason]:
    pause = site_pause.get(tx.db)
    return [Reason("pause", f"the site, which is {pause}", "tockd unpause")] if pause else []


def _of_need(tx: Transaction, run: Run, need: Need) -> Reason:
    kind, name, detail = need
    if kind == VARIABLE and (variable := variables.one(tx.db, name)) and not may_see(tx, variable):
        return Reason(kind, "a variable that is not shared with you")
    if kind == AFTER and is_job_hidden(tx, tx.actor, name):
        return Reason(kind, "a job that is not shared with you")
    if kind == VARIABLE:
        term, value = Term(name, *detail), value_of(tx, name)
        now = "there is no such variable" if value is None else f"it is {json.dumps(value, ensure_ascii=False)}"
        return Reason(kind, f"{term} ({now})", _assignment_for(term) or f"tockd release --force {run.id}")
    if kind == LOCK:
        holder = runs.get(tx.db, variables.lock_holder(tx.db, name) or 0)
        if not may_see(tx, holder):
            return Reason(kind, f'the lock "{name}", which another user\'s run holds')
        text = f'the lock "{name}", which run {holder.id} ({holder.name}) holds'
        return Reason(kind, text, f"tockd cancel {holder.id}", holder.id)
    if kind == AFTER:
        latest = listings.newest(tx.db, listings.Filter(job=name, caller=tx.caller), 20)
        theirs = next((other for other in latest if other.date == detail and other.state != "skipped"), None)
        if theirs is None:
            fix = f"tockd trigger {shlex.quote(name)} --date {detail}"
            return Reason(kind, f'"{name}" to succeed for {detail} (it has no run for that date)', fix)
        fix = f"tockd {'resume' if theirs.state in FINAL else 'why'} {theirs.id}"
        return Reason(kind, f'"{name}" to succeed for {detail} (run {theirs.id} is {theirs.state})', fix, theirs.id)
    if kind == BATCH and name == DRAFT:
        return Reason(kind, f"the rest of batch {detail} to be submitted")
    if kind == BATCH:
        return Reason(
            kind, f"earlier batches to end, so that batch {detail} may begin", f"tockd release --force {run.id}"
        )
    if kind == NODE:
        place = Place(*detail)
        if (keeper := place.keeper(tx)) and not keeper.is_up:
            return Reason(kind, f"{place.words}, which is down", f"tockd node forget {shlex.quote(keeper.name)}")
        able = [peer.name for peer in tx.peers if peer.is_up and place.suits(tx, peer)]
        return Reason(kind, f"a free slot on {', '.join(able)}" if able else f"{place.words} (none is up)")
    if kind == OVERLAP:
        return Reason(kind, f"run {detail} of the same job to end", f"tockd release --force {run.id}", detail)
    in_use, ceiling = load_in_use(tx), load_ceiling(tx)
    limiter = "config.yaml" if ceiling == tx.site.settings.load else LOAD_LIMIT
    now = f"{limiter} allows only {ceiling} in all" if detail > ceiling else f"{in_use} of {ceiling} is in use"
    return Reason(kind, f"room for its load of {detail} ({now})", f"tockd release --force {run.id}")


def _assignment_for(term: Term) -> str | None:
    value = term.value if term.sign in ("=", "<=", ">=") else None
    if isinstance(term.value, int) and value is None:
        value = term.value + (-1 if term.sign == "<" else 1)
    if value is None or not str(value).isprintable() or not term.holds(typed(str(value))):
        return None
    no_option = "-- " if isinstance(value, str) and value.startswith("-") else ""
    return f"tockd var set {no_option}{term.name} {shlex.quote(str(value))}"


def _of_queue(tx: Transaction, name: str, force: str | None) -> list[Reason]:
    """More room in the queue would go to whichever run is first in it, so only `force` is sure to free this one."""
    switches, quoted = queues.get(tx.db, name).over(tx.site.settings.queue(name)), shlex.quote(name)
    reasons = []
    if switches.paused:
        reasons.append(Reason("pause", f'the queue "{name}", which is paused', f"tockd queue unpause {quoted}"))
    if switches.limit and runs.running_in_queue(tx.db, name) >= switches.limit:
        running = listings.newest(tx.db, listings.Filter(state=RUNNING, queue=name, caller=tx.caller), 5)
        ids = f" (running: {', '.join(str(other.id) for other in reversed(running))})" if running else ""
        text = f'room in the queue "{name}", whose limit is {switches.limit}{ids}'
        only = running[0].id if switches.limit == 1 and running else None
        reasons.append(Reason("limit", text, force, only))
    if switches.rate and (switches.next_at or 0) > tx.now:
        text = f'its turn in the queue "{name}", whose rate is {switches.rate}'
        reasons.append(Reason("rate", text, force))
    return reasons
