"""The AMQP plugin against a real RabbitMQ. One test, so that one broker starts."""

import asyncio
import contextlib
import json
import socket
import threading
from datetime import UTC, datetime
from urllib.parse import quote

import aio_pika
import pytest
from harness import PATIENCE, eventually, lacks
from private_rabbitmq import USER, PrivateRabbitMQ, RabbitMQMissing

import tockd
from tockd.triggers.amqp import listen

PASSWORD = "{{ secrets.broker }}"


@pytest.fixture
def broker():
    try:
        with PrivateRabbitMQ() as started:
            yield started
    except RabbitMQMissing as missing:
        lacks(str(missing))


def on(broker, work):
    async def run():
        address = {"host": "127.0.0.1", "port": broker.port, "login": USER, "password": broker.password}
        async with await aio_pika.connect(**address) as connection:
            return await work(await connection.channel())

    return asyncio.run(run())


def send(broker, queue, body, **properties):
    on(broker, lambda channel: channel.default_exchange.publish(aio_pika.Message(body, **properties), queue))


def state_of(broker, queue):
    found = on(broker, lambda channel: channel.declare_queue(queue, passive=True)).declaration_result
    return found.message_count, found.consumer_count


class Wire:
    """Stands between tockd and the broker, and can be cut."""

    def __init__(self, port):
        self._listener, self._ends = socket.create_server(("127.0.0.1", 0)), []
        self.url = f"amqp://{USER}@127.0.0.1:{self._listener.getsockname()[1]}/"
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self._ends += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)

    def cut(self, *also):
        for end in (*self._ends, *also):
            with contextlib.suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut(self._listener)


def test_trigger_and_publish(sqlite_site, broker, request):
    site, client, wire = sqlite_site, sqlite_site.client, Wire(broker.port)
    request.addfinalizer(wire.close)
    dead_letters = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    on(broker, lambda channel: channel.declare_queue("dead", durable=True))
    on(broker, lambda channel: channel.declare_queue("orders", durable=True, arguments=dead_letters))

    # What could not be stored stays with the broker.
    send(broker, "orders", b'{"n": 1}', message_id="first", headers={"at": datetime(2026, 1, 2, tzinfo=UTC)})
    for fault in (tockd.Unreachable("the store is down"), tockd.Invalid.listing([(("params", "n"), "is required")])):

        def refuse(*_, fault=fault, **__):
            raise fault

        with pytest.raises(type(fault)):
            listen(refuse, threading.Event(), broker.url, "orders", broker.password)
        eventually(lambda: state_of(broker, "orders") == (1, 0))

    client.call("secret.set", {"name": "broker", "value": broker.password})
    client.call("secret.set", {"name": "wrong", "value": "not-the-password"})
    record = 'cat "$TOCKD_INPUT" > "got-$TOCKD_RUN_ID.json"'
    bound = {"url": broker.url, "password": PASSWORD, "queue": "new", "exchange": "amq.topic", "routing_key": "a.*"}
    client.apply(
        {"name": "intake", "amqp": {"url": wire.url, "password": PASSWORD, "queue": "orders"}, "shell": record},
        {"name": "bound", "amqp": bound, "shell": record},
        {"name": "shut-out", "amqp": bound | {"password": "{{ secrets.wrong }}"}, "shell": record},
    )
    with (site.folder / "serve.log").open("w") as log:
        site.serve(stderr=log)

    def received(job, count):
        eventually(lambda: client.count(job=job, state="succeeded") >= count, 20)
        return [json.loads((site.folder / f"got-{run['id']}.json").read_text()) for run in client.runs(job=job)[::-1]]

    (first,) = received("intake", 1)
    assert (first["body"], first["message_id"], first["routing_key"]) == ({"n": 1}, "first", "orders")
    assert first["headers"]["at"].startswith("2026-01-02")

    # A repeat makes no run, an oversized message is set aside, and odd ones get through, across a lost connection.
    wire.cut()
    send(broker, "orders", b'{"n": 1}', message_id="first")
    send(broker, "orders", b"x" * 9_000_000)
    odd = [b"{broken", b"NaN", b"[" * 5000, b"a\0b", b""]
    for body in (*odd, b"\xff\x00"):
        send(broker, "orders", body, content_type="application/json")
    got = received("intake", 7)[1:]
    assert [one["body"] for one in got] == [*(body.decode() for body in odd), None]
    assert got[-1]["body_base64"] == "/wA="
    assert (state_of(broker, "dead"), state_of(broker, "orders")) == ((1, 0), (0, 1))

    async def set_aside(channel):
        return (await (await channel.get_queue("orders.rejected")).get()).body

    assert on(broker, set_aside) == b"x" * 9_000_000

    def publish(**settings):
        given = {"url": broker.url, "password": PASSWORD, "exchange": "amq.topic", "body": {"ok": True}, **settings}
        return client.submit({"amqp_publish": given})

    # A queue that is deleted is declared again.
    on(broker, lambda channel: channel.queue_delete("new"))

    def is_back():
        with contextlib.suppress(aio_pika.exceptions.ChannelNotFoundEntity):
            return state_of(broker, "new") == (0, 1)

    eventually(is_back, 20)
    sent = publish(routing_key="a.b").result(PATIENCE)
    assert [(one["body"], one["message_id"]) for one in received("bound", 1)] == [({"ok": True}, sent["message_id"])]
    shown = [site.tockd("job", "show", "intake").stdout]
    for settings, cause in [
        ({"routing_key": "nowhere"}, 'no queue takes the routing key "nowhere"'),
        ({"routing_key": "a.b", "exchange": "missing"}, "no exchange 'missing'"),
        ({"routing_key": "a.b", "password": "{{ secrets.wrong }}"}, "ACCESS_REFUSED"),
        ({"routing_key": "a.b", "url": "127.0.0.1"}, "url: wants"),
    ]:
        run = publish(**settings)
        with pytest.raises(tockd.RunFailed, match=cause):
            run.result(PATIENCE)
        shown += [run.log().decode(), json.dumps(run.info())]

    client.call("job.pause", {"name": "intake", "paused": True})
    eventually(lambda: state_of(broker, "orders") == (0, 0), 20)
    shown.append((site.folder / "serve.log").read_text())
    assert "ACCESS_REFUSED" in shown[-1]
    assert "is rejected" in shown[-1]
    for secret in (broker.password, quote(broker.password, safe=""), "not-the-password"):
        assert secret not in "".join(shown)


@pytest.mark.parametrize("written", [{"password": "hunter22"}, {"url": "amqp://shop:hunter22@example.org/"}])
def test_a_password_that_is_written_out_is_refused(sqlite_site, written):
    given = {"url": "amqp://shop@example.org:5672/", **written}
    publishing = {"amqp_publish": given | {"routing_key": "a", "body": "b"}}
    for job in ({"amqp": given | {"queue": "orders"}, "shell": "true"}, publishing):
        with pytest.raises(tockd.Invalid, match=f"{next(iter(written))}: holds a password") as refusal:
            sqlite_site.client.apply({"name": "intake", **job})
        assert "hunter22" not in str(refusal.value)
