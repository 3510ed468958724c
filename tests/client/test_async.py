import asyncio
import contextlib
import importlib
import inspect
import sys
import threading

import pytest
from harness import PATIENCE

import tockd

TASKS = """
    import tockd

    @tockd.task
    async def double(number):
        return number * 2

    @tockd.task
    async def fan_out(count):
        return sum([await run.result() for run in await double.map_async(range(count))])
"""


@pytest.mark.parametrize("name", ["Client", "Run", "Message"])
def test_every_method_has_its_async_twin(name):
    methods = {name for name, _ in inspect.getmembers(getattr(tockd, name), callable) if not name.startswith("_")}
    assert methods - set(dir(getattr(tockd, f"Async{name}"))) <= {"submit_entries"}


def test_the_async_client(sqlite_site, monkeypatch, request):
    sqlite_site.write("async_chores.py", TASKS)
    monkeypatch.syspath_prepend(sqlite_site.folder)
    chores = importlib.import_module("async_chores")
    request.addfinalizer(lambda: sys.modules.pop("async_chores"))
    sqlite_site.serve("--slots", 1)

    async def many_waits(client):
        threads = threading.active_count()
        await client.call("queue.set", {"name": "many", "paused": True})
        runs = await chores.double.options(queue="many", client=client).map_async(range(1000))
        results = [asyncio.create_task(run.result(PATIENCE)) for run in runs]
        await asyncio.sleep(0)
        with pytest.raises(tockd.NotFound):  # and it fails no other
            await client.run(10**9).result()
        with pytest.raises(tockd.WaitTimeout, match=f"run {runs[9].id} has not ended"):
            await runs[9].result(0.01)
        for cancelled in (results[0], results[-1]):  # one with a request of its own, and one without
            cancelled.cancel()
            await asyncio.sleep(0)
            assert cancelled.cancelled()
        await client.call("queue.set", {"name": "many", "paused": False})
        assert await asyncio.gather(*results[1:-1]) == list(range(2, 1998, 2))
        assert threading.active_count() - threads <= 32
        assert await runs[1].result(timeout=0) == 2

    async def messages(client):
        abandoned = asyncio.ensure_future(anext(client.consume("mail")))
        await asyncio.sleep(0.05)
        abandoned.cancel()
        await asyncio.sleep(0.05)
        good, bad = await client.publish_many("mail", [{"data": 1}, {"data": 0}], retry=0)
        async for message in client.consume("mail", wait=0):
            assert message.attempt == 1
            try:
                async with message:
                    await message.extend("1m")
                    assert 1 / message.data
            except ZeroDivisionError:
                pass
        assert (await good.info())["state"] == "succeeded"
        with pytest.raises(tockd.RunFailed, match="ZeroDivisionError"):
            await bad.result(PATIENCE)

        idle = asyncio.gather(*(anext(client.consume(f"idle-{number}")) for number in range(6)))
        await asyncio.sleep(0.05)
        for number in range(6):
            await client.publish(f"idle-{number}", data=number)
        assert [message.data for message in await idle] == list(range(6))

        await client.publish_many("ahead", [{"data": number} for number in range(3)])
        async with contextlib.aclosing(client.consume("ahead", prefetch=3, lease="1h")) as consumer:
            await (await anext(consumer)).ack()
        given_back = client.consume("ahead", wait=PATIENCE)
        assert [(await anext(given_back)).data for _ in range(2)] == [1, 2]

    async def batches(client):
        async with client.batch() as batch:
            members = await asyncio.gather(*(chores.double.options(batch=batch).submit_async(n) for n in range(20)))
            shell = await batch.submit({"shell": "echo hello"})
        assert [await member.result(PATIENCE) for member in members] == list(range(0, 40, 2))
        assert await (await shell.wait(PATIENCE)).log() == b"hello\n"
        before = await client.count()

        async def interrupted():
            async with client.batch() as batch:
                await batch.submit({"shell": "true"})
                raise KeyError

        with pytest.raises(KeyError):
            await interrupted()
        assert await client.count() == before

    async def main():
        async with tockd.connect_async() as client:
            for part in (many_waits, messages, batches):
                await part(client)
            assert await (await chores.fan_out.submit_async(4)).result(PATIENCE) == 12  # with one slot

    asyncio.run(main())
