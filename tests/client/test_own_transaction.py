"""Submits inside an application's own PostgreSQL transaction."""

import asyncio
import contextlib
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psycopg
import pytest
import sqlalchemy
from harness import PATIENCE, ScratchSite, eventually
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import tockd

JOB = {"exec": ["true"]}
SETTINGS = "SELECT name, setting FROM pg_settings ORDER BY name"
DJANGO = """
    import contextlib, os, django, psycopg, tockd
    from django.conf import settings
    from django.db import connection, transaction

    @tockd.task
    def echo(text):
        return text

    @tockd.task
    def hand_on(url):
        # A worker is not told the site's database, and can still submit in a transaction of its own.
        with psycopg.connect(url) as db:
            run = echo.options(connection=db).submit("handed on")
        return run.result(30)

    if __name__ == "__main__":
        given = psycopg.conninfo.conninfo_to_dict(os.environ["TOCKD_DB"])
        database = {key.upper().removeprefix("DB"): value for key, value in given.items()}
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}})
        django.setup()
        task = echo.options(connection=connection, queue="django")
        with transaction.atomic():
            kept = task.submit("kept")
            with contextlib.suppress(KeyError), transaction.atomic():
                task.submit("inner")
                raise KeyError
        with contextlib.suppress(KeyError), transaction.atomic():
            task.map(["a", "b"])
            raise KeyError
        print(kept.result(30), task.submit("autocommit").result(30), end=" ")
        print(hand_on.submit(os.environ["TOCKD_DB"]).result(30))
"""


@pytest.fixture
def site(tmp_path, postgres, monkeypatch):
    with ScratchSite(tmp_path, postgres.create_database(), monkeypatch) as scratch:
        yield scratch


def test_psycopg(site, postgres):
    client = site.client
    site.serve()
    with psycopg.connect(site.url, row_factory=dict_row, cursor_factory=psycopg.ClientCursor) as db:
        db.execute("CREATE TEMP TABLE runs (n int); SET search_path = public")
        db.commit()
        client.submit(JOB, connection=db)  # as the transaction's first statement
        client.publish("mail", "send", connection=db)
        db.rollback()
        assert client.count() == client.count(queue="mail") == 0

        db.execute("SET LOCAL enable_seqscan = off; INSERT INTO runs VALUES (1)")
        before = db.execute(SETTINGS).fetchall()
        runs = client.submit_many([JOB, JOB], connection=db)
        client.publish("mail", "send", {"to": "så"}, connection=db)
        for refused, cause in [({"at": "whenever"}, "at:"), ({"batch": {"size": 2}}, "batch"), ({"qeue": 1}, "queue")]:
            with pytest.raises(tockd.Invalid, match=cause):
                client.submit_many([JOB, JOB | refused], connection=db)
        assert db.execute(SETTINGS).fetchall() == before
        assert client.count() == 0
        db.commit()
        assert [run.wait(PATIENCE).state for run in runs] == ["succeeded"] * 2
        assert client.count(queue="default") == 2
        assert next(client.consume("mail", wait=0)).data == {"to": "så"}
        assert db.execute("SELECT n, current_setting('enable_seqscan') AS scan FROM runs").fetchall() == [
            {"n": 1, "scan": "on"}
        ]

        db.execute("SET TRANSACTION READ ONLY")
        with pytest.raises(tockd.Invalid, match="read-only"):
            client.submit(JOB, connection=db)
        with pytest.raises(psycopg.errors.DivisionByZero):
            db.execute("SELECT 1 / 0")
        with pytest.raises(tockd.Conflict, match="has failed already"):
            client.submit(JOB, connection=db)

    with psycopg.connect(site.url, autocommit=True) as db, psycopg.connect(site.url, autocommit=True) as listener:
        listener.execute("LISTEN tockd")
        with db.transaction():
            client.submit(JOB, connection=db)
        assert list(listener.notifies(timeout=PATIENCE, stop_after=1))

        role = f"app_{db.info.dbname}"
        db.execute(f"CREATE ROLE {role}; SET ROLE {role}")
        with pytest.raises(tockd.Forbidden, match="needs rights"):
            client.submit(JOB, connection=db)
        page = (Path(__file__).parents[2] / "docs/python.md").read_text()
        grants = page.partition("```sql\n")[2].partition("```")[0].replace("shop", role)
        listener.execute(grants)
        assert client.submit({"shell": "exit 0"}, key="granted", connection=db).wait(PATIENCE).state == "succeeded"

    other_url = postgres.create_database()
    with psycopg.connect(other_url) as other, tockd.connect(other_url, home=site.folder / "other") as other_site:
        for _ in ("an empty database", "another site's"):
            with pytest.raises(tockd.Invalid, match="another database"):
                client.submit(JOB, connection=other)
            other_site.count()
        assert other.execute("SELECT 1").fetchone() == (1,)
    with pytest.raises(tockd.Invalid, match="wants a psycopg 3 connection"):
        client.submit(JOB, connection=site.url)


def test_open_transactions_hold_up_no_one(site):
    client = site.client
    site.serve()
    client.apply({"name": "stored", **JOB})
    with psycopg.connect(site.url) as one, psycopg.connect(site.url) as two, psycopg.connect(site.url) as old:
        old.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        old.execute("SELECT 1")
        first = client.submit(JOB, key="k", connection=one)
        runs = [first, client.submit(JOB, connection=two)]  # the same new definition
        with client.batch() as batch:  # and again, inside a turn
            member = batch.submit(JOB)
        assert member.wait(PATIENCE).state == "succeeded"
        with pytest.raises(tockd.Conflict, match='"k" is held'):
            client.trigger("stored", key="k")
        with ThreadPoolExecutor(1) as thread:
            repeat = thread.submit(client.submit, JOB, key="k", connection=two)
            assert client.trigger("stored").wait(PATIENCE).state == "succeeded"
            assert not repeat.done()
            one.commit()
            assert repeat.result(PATIENCE) == first
        two.commit()
        runs.append(client.submit(JOB, connection=old))  # which can see neither definition
        with pytest.raises(tockd.Conflict, match="whole transaction again"):
            client.submit(JOB, key="k", connection=old)
    assert [run.wait(PATIENCE).state for run in runs] == ["succeeded"] * 3


def test_sqlalchemy_django_and_async(site):
    client, url = site.client, site.url.replace("postgresql:", "postgresql+psycopg:")
    site.serve()
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    for db in (engine.connect(), Session(engine)):
        with db:
            client.submit(JOB, connection=db)
            db.rollback()
            kept = client.submit(JOB, connection=db)
            db.commit()
            client.submit(JOB, connection=db)
        assert kept.wait(PATIENCE).state == "succeeded"
    assert client.count() == 2

    async def main():
        waiting, engine = tockd.connect_async(), create_async_engine(url, poolclass=sqlalchemy.NullPool)
        for db in (await psycopg.AsyncConnection.connect(site.url), await engine.connect(), AsyncSession(engine)):
            await waiting.submit(JOB, connection=db)
            await db.rollback()
            kept = await waiting.submit(JOB, connection=db)
            await db.commit()
            await kept.result(PATIENCE)
            with pytest.raises(tockd.Invalid, match="submit_async"):
                client.submit(JOB, connection=db)
            await db.close()
        with psycopg.connect(site.url) as holder:
            client.submit(JOB, key="held", connection=holder)
            async with await psycopg.AsyncConnection.connect(site.url) as db:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(waiting.submit_many([JOB, JOB | {"key": "held"}], connection=db), 0.3)
                assert await (await db.execute("SHOW enable_seqscan")).fetchone() == ("on",)
            holder.rollback()
        await waiting.close()

    asyncio.run(main())
    assert client.count() == 5

    script = site.write("with_django.py", DJANGO)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout == "kept autocommit handed on\n", done.stderr
    assert client.count(queue="django") == 2


def test_a_remote_clients_runs_are_its_users(site):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    token = site.tockd("token", "create", "app", "--role", "operator").stdout.strip()
    site.serve("--listen", address)
    with tockd.connect(f"http://{address}", token=token) as remote, psycopg.connect(site.url) as db:

        def answers():
            with contextlib.suppress(tockd.Unreachable):
                return remote.count() == 0

        eventually(answers)
        message = remote.publish("mail", connection=db)
        with pytest.raises(tockd.Forbidden, match="needs the role author"):
            remote.submit(JOB, connection=db)
        db.commit()
        assert message.owner == "app"


def test_a_site_on_sqlite_refuses(sqlite_site, postgres):
    with psycopg.connect(postgres.create_database()) as db, pytest.raises(tockd.Invalid, match="on SQLite"):
        sqlite_site.client.submit(JOB, connection=db)


def test_the_web_shop(site):
    shutil.copytree(Path(__file__).parents[2] / "examples/web-shop", site.folder, dirs_exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "shop:app", "--fd", str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        site.serve()
        with httpx2.Client(base_url=address, timeout=PATIENCE, trust_env=False) as shop:
            order = {"email": "ada@example.org", "item": "teapot"}
            assert [shop.post("/orders", json=order).status_code for _ in range(3)] == [201, 201, 409]
            eventually(lambda: shop.get("/orders/2").json() == {"item": "teapot", "receipt": "succeeded"})
    finally:
        server.kill()
        server.wait()
    site.client.wait(timeout=PATIENCE)
    assert site.client.count() == 2
    assert sorted(file.name for file in (site.folder / "outbox").iterdir()) == ["order-1.txt", "order-2.txt"]
    site.tockd("apply", "tasks.py")
    assert site.client.trigger("shop.count-receipts").result(PATIENCE) == 2
