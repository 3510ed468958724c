"""A queue's own interpreter, folder, environment and setup; new code; tasks that misbehave."""

import json
import os
import sys

from harness import eventually

APP = """
    import asyncio, os, sys, time

    setups = []

    async def setup():
        setups.append(asyncio.get_running_loop())

    def broken():
        with open(os.environ["TRIES"], "a") as tries:
            print("tried", file=tries)
        raise ConnectionError("no database")

    async def look():
        same_loop = setups == [asyncio.get_running_loop()]
        return ["RELEASE", same_loop, os.path.basename(sys.executable), os.environ["COLOUR"], len(os.environ["KEY"])]

    def own_loop():
        asyncio.run(asyncio.sleep(0))

    def slow(started, go):
        open(started, "w").close()
        while not os.path.exists(go):
            time.sleep(0.01)
        import late
        return late.release
"""


def switch(site, release):
    os.symlink(release, site.folder / "next")
    os.replace(site.folder / "next", site.folder / "current")


def test_a_queue_has_its_own_python_and_follows_a_deploy(sqlite_site):
    site = sqlite_site
    for release in ("one", "two"):
        site.write(f"{release}/app.py", APP.replace("RELEASE", release))
        site.write(f"{release}/late.py", f"release = {release!r}")
    switch(site, "one")
    os.symlink(os.path.realpath(sys.executable), site.folder / "python-of-app")
    site.tockd("secret", "set", "key", input="hunter2-hunter2")
    shared = {"dir": f"{site.folder}/current", "python": f"{site.folder}/python-of-app"}
    queues = {
        "app": shared | {"setup": "app:setup", "env": {"COLOUR": "red", "KEY": "{{ secrets.key }}"}},
        "broken": shared | {"setup": "app:broken", "env": {"TRIES": f"{site.folder}/tries"}},
    }
    site.write("home/config.yaml", json.dumps({"queues": queues}))
    site.serve("--slots", "1")

    def submit(function, *args, queue="app"):
        return site.client.submit({"python": f"app:{function}", "queue": queue, "args": args, "on_lost": "retry"})

    for function in ("look", "own_loop"):
        submit(function).result(20)
    assert submit("look").result(20) == ["one", True, "python-of-app", "red", 15]

    slow = submit("slow", f"{site.folder}/started", f"{site.folder}/go")
    eventually((site.folder / "started").exists)
    switch(site, "two")
    after = submit("look")
    site.write("go", "")
    assert (slow.result(20), after.result(20)[:2], after.attempt) == ("one", ["two", True], 1)
    site.write("two/app.py", APP.replace("RELEASE", "edited"))
    eventually(lambda: submit("look").result(20)[0] == "edited", 10)
    switch(site, "one")
    assert submit("look").result(20)[0] == "one"

    doomed = site.client.submit_many([{"python": "app:look", "queue": "broken"}] * 30)
    site.client.wait(doomed, timeout=20)
    assert {(run.error.splitlines()[0], run.error.splitlines()[-1]) for run in doomed} == {
        ("the queue's setup, app:broken, failed", "ConnectionError: no database")
    }
    assert len(site.lines("tries")) < 10


def test_a_task_that_misbehaves_fails_alone(sqlite_site):
    site = sqlite_site
    site.serve("--slots", "1")
    job = {"python": "tasks.work:misbehave", "on_lost": "retry"}
    site.client.wait(site.client.submit_many([job | {"args": [0]}] * 100), timeout=20)
    errors = {
        "exit": "exited with code 0 during the call",
        "set": "result is not JSON",
        "nan": "result is not JSON",
        "large": "the limit is 8,388,608",
        101: "nested more than 100 deep",
        950: "nested more than 100 deep",
        5000: "result is",
    }
    runs = site.client.submit_many([job | {"args": [how]} for bad in errors for how in (bad, 100)])
    site.client.wait(runs, timeout=20)
    for bad, good, error in zip(runs[::2], runs[1::2], errors.values(), strict=True):
        assert (bad.state, bad.attempt, good.state, good.attempt) == ("failed", 1, "succeeded", 1)
        assert error in bad.error
    assert json.dumps(runs[1].result()) == "[" * 100 + "1" + "]" * 100

    for name, cause in (("absent:f", "No module named 'absent'"), ("tasks.work:os", "is not a function")):
        error = site.client.submit({"python": name}).wait(20).error
        assert error.startswith(f"cannot import {name} with {sys.executable}, from ")
        assert error.endswith(cause)
