"""The functions that the tests of this folder submit."""

import os
import subprocess
import time
from pathlib import Path

import tockd
from tockd.client.current import current


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.005)


def numbered(number, trouble=None):
    if number % 3:
        current().data("number", number)
    if trouble == "exit":
        os._exit(3)
    if trouble == "slow":
        time.sleep(0.15)
        current().info("woke")


def talkative(secret):
    run = current()
    run.info(f"the key is {secret}")
    run.data("key", {"nested": [secret]})
    for done in range(2000):
        run.progress(done, 4000, f"at {secret}")
        run.warn("again")
    run.error("E1", "the first error is always kept")
    await_file("go")
    run.progress(4000, 4000)
    return [run.id, run.attempt, run.params]


def flush():
    run = current()
    run.batch.data("flushed", True)
    for member in run.input["members"][::2]:
        run.member(member["id"]).error("rejected", "the index would not have it")


def misbehave(how):
    if how == "exit":
        os._exit(0)
    nested = 1
    for _ in range(how if isinstance(how, int) else 0):
        nested = [nested]
    return {"set": {1}, "nan": float("nan"), "large": "x" * 9_000_000 if how == "large" else ""}.get(how, nested)


@tockd.task(retry={"times": 1, "delay": "1h"})
def second_time_lucky():
    if current().attempt == 1:
        raise ConnectionError
    return "done"


@tockd.task
def linger(path):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True, env={})
    Path(path).write_text(f"{os.getpid()} {os.getppid()} {child.pid}\n")
    child.wait()
