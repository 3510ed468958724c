"""Cost follows the work in hand, not the history or the runs that are for later, paused or held."""

import itertools
import re
from collections import Counter

import pytest

from tockd.store.connection import Access
from tockd.store.postgres import PostgresConnection
from tockd.store.sqlite import SqliteConnection

BIG_TABLES = "runs|line|events|expiries|attempts|receipts|definitions|environments|job_versions|batches|batch_members"
# A walk of an index in its own order stops at its LIMIT. The count of steps shows that it stops soon.
SQLITE_SCAN = re.compile(rf"SCAN ({BIG_TABLES})\b|AUTOMATIC|TEMP B-TREE FOR .*ORDER BY")
POSTGRES_SCAN = re.compile(
    rf"Seq Scan on ({BIG_TABLES})\b|Sort Key: (?!moved)"
)  # "moved": the events since the last turn
EATING = {"size": 2, "parallel": 1, "flush": {"shell": "true"}, "report_to": "report"}


class Recorder:
    """Every statement with its last values, and on SQLite the most steps that it has taken."""

    def __init__(self, monkeypatch):
        self.values, self.steps = {}, Counter()
        for kind in (SqliteConnection, PostgresConnection):
            for name in ("rows", "execute", "send"):
                monkeypatch.setattr(kind, name, self._recording(getattr(kind, name)))

    def _recording(self, method):
        def recorded(db, sql, *values):
            self.values[sql] = values
            if not isinstance(db, SqliteConnection):
                return method(db, sql, *values)
            steps = []
            db._db.set_progress_handler(lambda: bool(steps.append(1)), 10)
            try:
                return method(db, sql, *values)
            finally:
                db._db.set_progress_handler(None)
                self.steps[sql] = max(self.steps[sql], 10 * len(steps))

        return recorded


def pile_up(client, size):
    client.call("queue.set", {"name": "shut", "paused": True})
    client.submit_many([{"python": "os:getpid", "on_lost": "retry"}] * size * 5)
    client.wait()
    for more in ({"hold": True}, {"delay": "300d"}, {"queue": "shut"}):
        client.submit_many({"shell": "true", "priority": number % 2, **more} for number in range(size))


def turns(client, clock):
    client.call("queue.set", {"name": "narrow", "limit": 1})
    client.apply({"name": "tick", "schedule": "* * * * *", "overlap": "wait", "shell": "true", "keep": "30s"})
    flaky = {"shell": "false", "retry": {"times": 1, "delay": 0}}
    client.submit({"steps": [{"shell": "echo"}, flaky, {"shell": "true"}], "timeout": "1h", "keep": "30s"})
    client.submit_many([{"shell": "true", "queue": "narrow"}] * 3)
    client.submit_many({"python": "operator:neg", "args": [number], "on_lost": "retry"} for number in range(10))
    delayed, held, unwanted = client.submit_many([{"shell": "true", "delay": 30}] * 3)
    client.submit({"shell": "true"}, key=f"key {delayed.id}")
    held.hold()
    held.release()
    client.call("run.edit", {"id": delayed.id, "priority": 1})
    client.call("run.remove", {"ids": [unwanted.id]})
    for _ in range(2):
        client.wait()
        clock.advance(60)
    client.wait()
    client.call("run.rerun", {"id": delayed.id})
    client.wait()


def listings(client, _):
    for selection in ({}, {"state": "failed"}, {"state": "held"}, {"state": "running"}, {"job": "tick"}):
        client.runs(limit=5, **selection)
    for queue in ("default", "shut", "narrow"):
        client.runs(limit=5, queue=queue)
    newest = client.run(client.runs(limit=1)[0]["id"])
    client.runs(limit=5, before=newest.id // 2)
    newest.info()
    newest.log()
    client.call("job.list")
    client.call("event.list", {"limit": 5})


def pile_up_messages_and_batches(client, size):
    client.apply(
        {"name": "report", "shell": "true"},
        {"name": "eat", "consume": "fed", "shell": "true", "batch": EATING},
        {"name": "idle", "consume": "quiet", "shell": "true"},
    )
    for queue, more in (("done", {}), ("q", {"delay": "300d"}), ("fed", {"delay": "300d"}), ("unread", {})):
        client.publish_many(queue, [{"priority": number % 2, **more} for number in range(size)])
    for message in client.consume("done", wait=0, prefetch=1000):
        message.ack(defer=True)
    for _ in range(size // 4):
        client.trigger("idle", delay="300d")
    client.submit_many([{"python": "os:getpid", "on_lost": "retry", "batch": {"size": 2}}] * size)
    client.wait()


def messages_and_batches(client, clock):
    client.publish_many("q", [{}] * 4 + [{"key": f"at {clock.now}"}], retry={"times": 1, "delay": 5})
    acked, failed, dead, extended, _ = itertools.islice(client.consume("q", prefetch=5), 5)
    acked.ack()
    failed.fail()
    dead.fail(retry=False)
    extended.extend()
    client.publish_many("fed", [{}] * 4)
    client.publish("quiet")
    with client.batch(report_to="report") as batch:
        batch.submit({"shell": "false"}, key=f"at {clock.now}")
    client.wait()
    client.call("batch.rerun", {"id": batch.id, "state": "failed"})
    client.call("message.replay", {"queue": "q"})
    clock.advance(60)
    client.wait()
    for message in client.consume("q", wait=0.01, prefetch=5):
        message.ack(defer=True)
    for selection in ({}, {"queue": "q"}, {"dead": True}, {"state": "succeeded", "queue": "q"}):
        client.call("message.list", {"limit": 5, **selection})
    for selection in ({}, {"job": "eat"}):
        client.call("batch.list", {"limit": 5, **selection})
    client.call("batch.show", {"id": batch.id, "state": "failed"})


def test_no_statement_scans_or_sorts_a_big_table(site, clock, monkeypatch):
    with site.serving_on(clock) as engine:
        pile_up(site.client, 400)
        pile_up_messages_and_batches(site.client, 400)
        if site.url:
            engine.site.database.transact(Access.WRITE, lambda db, _: db.execute("ANALYZE"))
        recorder = Recorder(monkeypatch)
        turns(site.client, clock)
        listings(site.client, clock)
        messages_and_batches(site.client, clock)
        queries = {sql: values for sql, values in recorder.values.items() if re.search(rf"\b({BIG_TABLES})\b", sql)}
        plans = engine.site.database.transact(
            Access.WRITE, lambda db, _: {sql: db.explain(sql, *values) for sql, values in queries.items()}
        )
    assert len(plans) > 30
    assert [f"{sql}\n{plan}" for sql, plan in plans.items() if reads_too_much(sql, plan, site.url)] == []


def reads_too_much(sql, plan, on_postgres):
    if on_postgres:
        return POSTGRES_SCAN.search(plan) and "= ANY" not in plan  # sorting the rows of given ids is work in hand
    found = SQLITE_SCAN.search(plan)
    return found and not (found[1] and re.search(r"ORDER BY \w+( DESC)? LIMIT", sql) and "TEMP" not in plan)


def hold_back_runs_of_the_job(client, size):
    client.apply({"name": "single", "overlap": "skip", "shell": "true"})
    for _ in range(size // 4):
        client.trigger("single", delay="300d")
        client.trigger("single", hold=True)


def trigger_the_job(client, _):
    assert client.trigger("single").wait().state == "succeeded"


def work_through_a_batch(client, size):
    with client.batch() as batch:
        batch.submit_many([{"python": "os:getpid", "on_lost": "retry"}] * size)
        batch.submit_many([{"shell": "true", "hold": True}] * 2)
    client.wait()


def end_one_more_member(client, _):
    client.run(client.runs(limit=1)[0]["id"]).cancel()


def list_succeeded(client, _):
    assert len(client.runs(limit=5, state="succeeded")) == 5


def list_by_state_and_queue(client, _):
    client.runs(limit=5, state="waiting", queue="narrow")
    client.runs(limit=5, state="running", queue="shut")


@pytest.mark.parametrize(
    ("grow", "work"),
    [
        (pile_up, turns),
        (pile_up, listings),
        (pile_up, list_succeeded),
        (pile_up, list_by_state_and_queue),
        (hold_back_runs_of_the_job, trigger_the_job),
        (work_through_a_batch, end_one_more_member),
        (pile_up_messages_and_batches, messages_and_batches),
    ],
)
def test_the_steps_of_a_statement_do_not_grow(sqlite_site, clock, monkeypatch, grow, work):
    def steps_beside(size):
        grow(sqlite_site.client, size)
        with monkeypatch.context() as patch:
            recorder = Recorder(patch)
            work(sqlite_site.client, clock)
        return recorder.steps

    with sqlite_site.serving_on(clock):
        few, many = steps_beside(10), steps_beside(800)
    assert sum(many.values())
    assert {sql[-160:]: (few[sql], steps) for sql, steps in many.items() if steps > 2 * few[sql] + 1000} == {}
