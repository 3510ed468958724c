"""Messages and their consumers, through the client and the commands."""

import contextlib
import threading

import pytest
from harness import Clock, eventually

import tockd


@pytest.fixture
def clock():
    return Clock("2026-06-01T09:00:00Z")


def one(client, queue="q", **options):
    return next(client.consume(queue, wait=0, **options), None)


def drained(client, queue="q", **options):
    found = []
    for message in client.consume(queue, wait=0, **options):
        with message:
            found.append(message.data)
    return found


def dead(client):
    return [view["id"] for view in client.call("message.list", {"dead": True})]


@contextlib.contextmanager
def counting_calls(client, monkeypatch):
    names, call = [], client._transport.call
    with monkeypatch.context() as patch:
        patch.setattr(client._transport, "call", lambda name, payload: names.append(name) or call(name, payload))
        yield names


def test_order_keys_leases_and_dead_letters(site, clock):
    client = site.client
    with site.serving_on(clock):
        client.publish("q", data="later", delay="1m", priority=9)
        client.publish_many("q", [{"data": 1}, {"data": {"nul": "\0"}}, {"data": 3, "priority": 1}])
        keyed = [client.publish(queue, data=queue, key="k") for queue in ("q", "q", "other")]
        assert keyed[0] == keyed[1] != keyed[2] != client.submit({"shell": "true"}, key="k", hold=True)
        assert client.call("message.list", {"queue": "other"})[0]["key"] == "k"
        assert (drained(client, prefetch=3), drained(client, "other")) == ([3, 1, {"nul": "\0"}, "q"], ["other"])
        clock.advance(60)
        assert drained(client) == ["later"]

        sent = client.publish("q", "reindex", retry={"times": 2, "delay": 5})
        first = one(client, lease=10)
        clock.advance(9)
        first.extend()
        clock.advance(9)
        assert (first.command, one(client)) == ("reindex", None)
        clock.advance(1)
        second = one(client)
        for stale in (first.ack, first.fail, first.extend):
            with pytest.raises(tockd.Conflict, match="delivered again"):
                stale()
        with pytest.raises(ZeroDivisionError), second:
            _ = 1 / 0
        assert one(client) is None
        clock.advance(5)
        assert one(client).attempt == 3
        clock.advance(30)
        assert [attempt["reason"] for attempt in sent.attempts] == ["lost", "rejected", "lost"]
        assert "ZeroDivisionError" in sent.attempts[1]["error"]
        assert (dead(client), one(client)) == ([sent.id], None)

        assert client.call("message.replay", {"queue": "q"}) == [sent.id]
        late = one(client)
        clock.advance(30)
        late.ack()
        late.ack()
        assert (sent.state, one(client)) == ("succeeded", None)

        only_once = client.publish("q", retry=0)
        slow = one(client)
        clock.advance(30)
        assert dead(client) == [only_once.id]
        slow.ack()
        assert (only_once.state, dead(client)) == ("succeeded", [])


def test_messages_leased_ahead_and_never_opened_lose_nothing(site):
    client = site.client
    client.publish_many("q", [{"data": number} for number in range(5)], retry=1)
    for _ in range(3):
        for message in client.consume("q", prefetch=5):
            message.ack()
            break
    one(client).fail(retry=True)
    assert dead(client) == []
    assert drained(client) == [4]


def test_deferred_acks_go_together_and_a_stale_one_spoils_nothing(site, clock, monkeypatch):
    client = site.client
    with site.serving_on(clock):
        sent = client.publish_many("q", [{}] * 5)
        with counting_calls(client, monkeypatch) as names:
            for message in client.consume("q", wait=0, prefetch=5):
                message.ack(defer=True)
                if message.id == sent[1].id:
                    sent[1].cancel()
        assert not {"message.ack_many", "message.ack"} & set(names)  # they went with the next lease
        clock.advance(60)
        assert [run.state for run in sent] == ["succeeded", "cancelled", *["succeeded"] * 3]
        last = client.publish("q")
        one(client).ack(defer=True)  # its consumer is closed, so it goes at once
        assert last.state == "succeeded"


def test_commands_on_a_message(site, clock):
    client = site.client
    with site.serving_on(clock):
        held, forced, edited, cancelled, removed = client.publish_many(
            "q", [{"data": n, "delay": 60} for n in range(5)]
        )
        held.hold()
        client.call("run.release", {"ids": [forced.id], "force": True})
        client.call("run.edit", {"id": edited.id, "at": "now", "priority": 1})
        client.call("run.remove", {"ids": [removed.id]})
        assert drained(client) == [2, 1]
        clock.advance(60)
        assert cancelled.waiting_for == 'a consumer of the queue "q"'
        client.wait(timeout=5)  # a message that no job consumes is not work in hand
        leased = one(client)
        assert client.call("run.why", {"id": leased.id})["waits"][0]["kind"] == "lease"
        cancelled.cancel()
        with pytest.raises(tockd.Conflict, match="cancelled"):
            leased.ack()
        clock.advance(60)
        assert (cancelled.wait(5).state, cancelled.log(), one(client)) == ("cancelled", b"", None)
        client.call("run.resume", {"id": cancelled.id})
        client.call("run.rerun", {"id": forced.id})
        held.release()
        assert drained(client) == [0, 3, 1]
        with pytest.raises(tockd.NotFound, match="no message"):
            client.call("message.ack", {"id": client.submit({"shell": "true"}, hold=True).id})


def test_the_queue_and_the_site_hold_messages_back_with_no_busy_consumer(site, clock, monkeypatch):
    client = site.client

    def gets_none_quietly():
        with counting_calls(client, monkeypatch) as names:
            assert next(client.consume("q", wait=0.1), None) is None
        return len(names) <= 4

    with site.serving_on(clock):
        client.publish_many("q", [{}] * 6)
        client.call("queue.set", {"name": "q", "paused": True})
        assert gets_none_quietly()
        client.call("queue.set", {"name": "q", "paused": False, "limit": 2})
        taken = client.call("message.lease", {"queue": "q", "count": 5})
        assert (len(taken), gets_none_quietly()) == (2, True)
        for view in taken:
            client.call("message.ack", {"id": view["id"]})
        client.call("queue.set", {"name": "q", "rate": "1/s"})
        assert (len(drained(client, prefetch=5)), gets_none_quietly()) == (1, True)
        clock.advance(1)
        assert len(drained(client)) == 1


def test_a_waiting_consumer_is_woken_and_a_departed_one_takes_nothing(sqlite_site):
    site, got = sqlite_site, []
    site.serve()
    departed = site.spawn("message", "consume", "q", "--wait", "1m")
    waiting = threading.Thread(target=lambda: got.append(next(site.client.consume("other", wait=30)).data))
    waiting.start()
    site.tockd("message", "consume", "q", "--wait", "0.2s", status=124)  # by now both are waiting too
    departed.kill()
    departed.wait()
    sent = site.client.publish("q")
    site.client.publish("other", data="hello")
    waiting.join()
    assert (got, sent.state, sent.attempt) == (["hello"], "waiting", 0)


def test_with_no_scheduler_consumers_keep_the_time(site):
    client = site.client
    sent = client.publish("q", delay=0.05, retry=2)
    assert [message.attempt for message in client.consume("q", lease=0.05, wait=0.4)] == [1, 2, 3]
    assert (sent.state, sent.reason) == ("aborted", "lost")


def test_the_message_command(sqlite_site):
    site = sqlite_site
    site.serve()
    sent = int(site.tockd("message", "publish", "q", "--command", "go", "--data-json", "[1]", "--retry", 1).stdout)
    leased = site.json("message", "consume", "q", "--lease", "1h")
    assert (leased["id"], leased["command"], leased["data"]) == (sent, "go", [1])
    assert "is leased until" in site.tockd("message", "extend", sent, "--lease", "2h").stdout
    assert "delivered again" in site.tockd("message", "ack", sent, "--attempt", 2, status=None).stderr
    assert site.tockd("message", "fail", sent, "--dead", "--error", "no\x1b[2J good").stdout == f"{sent} failed\n"
    assert "no\\u001b[2J good" in site.tockd("message", "ls", "--dead").stdout
    assert "good" in site.tockd("show", sent).stdout
    assert site.json("message", "replay", "--queue", "q") == [sent]
    assert "a consumer" in site.tockd("why", sent).stdout
    assert site.json("message", "ack", site.json("message", "consume", "q")["id"])["state"] == "succeeded"
    assert "--data-json" in site.tockd("message", "publish", "q", "--data-json", "{", status=2).stderr


def test_a_job_consumes_its_queue(site, clock):
    client = site.client
    script = 'grep -q poison "$TOCKD_INPUT" && exit 1; mkdir alone; echo "$N" >> seen; rmdir alone'
    job = {"name": "eat", "consume": "q", "overlap": "skip", "shell": script, "env": {"N": "{{ trigger.data }}"}}
    with site.serving_on(clock):
        client.apply(job)
        client.call("job.pause", {"name": "eat", "paused": True})
        good = client.publish_many("q", [{"data": number} for number in range(4)])
        poison = client.publish("q", data="poison", retry={"times": 2, "delay": 0})
        client.wait(timeout=20)
        assert site.lines("seen") == []
        client.call("job.pause", {"name": "eat", "paused": False})
        client.wait(timeout=20)
        assert (site.lines("seen"), {run.state for run in good}) == (["0", "1", "2", "3"], {"succeeded"})
        assert (dead(client), poison.attempt) == ([poison.id], 3)

        client.apply({"name": "eat", "consume": {"queue": "q", "parallel": 3}, "shell": "true", "wait_for": ["go = 1"]})
        first, second, third, fourth = client.publish_many("q", [{}] * 4)
        eventually(lambda: third.state == "running")
        assert fourth.state == "waiting"
        with pytest.raises(tockd.Conflict, match="is with run"):
            client.call("message.ack", {"id": first.id})
        client.call("job.remove", {"name": "eat"})
        runs = {client.run(view["id"]).triggered_by: view["id"] for view in client.runs(state="waiting", job="eat")}
        first.cancel()
        client.call("run.remove", {"ids": [runs[second.id]]})
        client.call("run.release", {"ids": [runs[third.id]], "force": True})
        client.wait(timeout=20)
        assert [one.state for one in (first, second, third, fourth)] == ["cancelled", "failed", "succeeded", "waiting"]


def test_a_message_is_settled_by_the_flush_of_its_batch(site, clock):
    client = site.client
    batch = {"size": 3, "flush": {"shell": "mkdir flushed || exit 0; exit 1"}}
    with site.serving_on(clock):
        client.apply({"name": "eat", "consume": {"queue": "q", "parallel": 1}, "shell": "true", "batch": batch})
        kept, cancelled = client.publish_many("q", [{}] * 2, retry={"times": 1, "delay": 0})
        eventually(lambda: "the flush of batch" in (cancelled.waiting_for or ""))
        cancelled.cancel()
        assert (kept.state, cancelled.state) == ("running", "cancelled")
        clock.advance(60)
        eventually(lambda: kept.attempt == 2 and "the flush of batch" in kept.waiting_for)
        assert client.call("batch.rerun", {"id": client.call("batch.list")[1]["id"]})["runs"] == []
        clock.advance(60)
        assert [attempt["reason"] for attempt in kept.wait(20).attempts] == ["flush", None]
