import asyncio
import json
import os
import socket
import threading

import pytest

import tockd
from tockd.client import abroad


@pytest.fixture
def remote(served, tmp_path):
    """Runs a command from a machine's point of view that has only the URL and a token."""
    env = os.environ | {"TOCKD_SERVER": served.url, "TOCKD_TOKEN": served.token, "TOCKD_HOME": str(tmp_path / "none")}

    def run(*arguments, status=0, **changes):
        return served.site.tockd(*arguments, status=status, env=env | changes)

    yield run
    assert not (tmp_path / "none").exists()


def test_commands_say_the_same_as_on_the_socket(served, remote):
    site = served.site
    site.write(
        "two.yaml",
        """
        steps:
          - {name: first, shell: echo "$GREETING"}
          - {name: second, shell: test -e mended}
        """,
    )
    failed = remote("run", "two.yaml", "--json", status=1, GREETING="hello")
    run_id = json.loads(failed.stdout)["id"]
    assert "hello" in failed.stderr
    site.write("mended", "")
    remote("resume", run_id, "--follow")
    assert "created" in remote("apply", "two.yaml").stdout
    held = remote("submit", "--hold", "--", "true").stdout.strip()
    remote("var", "set", "feed", "Yes")
    for arguments in (
        ["ls", "--json", "--limit", "20000"],
        ["show", run_id, "--json"],
        ["logs", run_id],
        ["why", held],
        ["var", "get", "feed"],
        ["wait", held, "--timeout", "0.05"],
        ["show", "99999"],
        ["trigger", "tow"],
        ["hold", run_id],
        ["submit", "--timeout", "soon", "--", "true"],
    ):
        here, there = site.tockd(*arguments, status=None), remote(*arguments, status=None)
        assert (there.returncode, there.stdout, there.stderr) == (here.returncode, here.stdout, here.stderr)
    assert served.url in remote("status").stdout
    remote("ls", status=3, TOCKD_TOKEN="wrong")
    assert "TOCKD_TOKEN" in remote("ls", status=3, TOCKD_TOKEN="").stderr
    assert "TOCKD_SERVER" in remote("stop", status=2).stderr
    remote("ls", status=2, TOCKD_SERVER="localhost:8625")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        remote("status", status=5, TOCKD_SERVER=f"http://127.0.0.1:{unused.getsockname()[1]}")


def test_both_clients(served):
    with tockd.connect(served.url, token=served.token) as client:
        assert client.submit({"python": "math:sqrt", "args": [9]}).result(30) == 3
        with pytest.raises(tockd.Invalid, match=r"\[1\].retyr: unknown key"):
            client.submit_many([{"shell": "true"}, {"shell": "true", "retyr": 1}])
        threading.Timer(0.2, client.publish, ["letters", "send"]).start()
        message = next(iter(client.consume("letters", wait=30)))
        message.ack()
        assert message.command == "send"
        client.submit_many([{"shell": "true", "hold": True, "queue": "many"}] * 10_050)
        assert len({run["id"] for run in client.runs(queue="many", limit=10_020)}) == 10_020

    async def use():
        async with tockd.connect_async(served.url, token=served.token) as client:
            return await (await client.submit({"python": "math:sqrt", "args": [16]})).result(30)

    assert asyncio.run(use()) == 4


def test_to_another_machine_go_no_environment_and_no_folder_that_it_lacks(served, monkeypatch, tmp_path):
    monkeypatch.setattr(abroad, "this_machine", lambda: "another")
    with tockd.connect(served.url, token=served.token) as client:

        def printed(folder, **origin):
            entries = [{"job": {"shell": 'echo "$PWD ${PRIVATE-}"', "dir": str(folder)}}]
            spans = client.call("run.submit", {"entries": entries, "environment": {"PRIVATE": "x"}, "origin": origin})
            return served.http.get(f"/runs/{spans[0][0]}/log?follow=true").text.strip()

        assert printed(tmp_path, source=f"{tmp_path}/job.yaml") == str(tmp_path)
        assert printed(tmp_path / "mine", source=f"{tmp_path}/mine/job.yaml") == os.path.expanduser("~")
        monkeypatch.setattr("sys.executable", "/only/here/python")
        assert client.submit({"python": "math:sqrt", "args": [4]}).result(30) == 2


def test_a_request_whose_reply_is_lost_is_done_once(served):
    def relay(listener):
        for reply_is_lost in (True, False):
            with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
                far.sendall(near.recv(65536))
                reply = b""
                while not reply.endswith(b"}"):
                    reply += far.recv(65536)
                if not reply_is_lost:
                    near.sendall(reply)

    port = int(served.url.rpartition(":")[2])
    served.call("variable.set", {"name": "count", "value": 0})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        with tockd.connect(f"http://127.0.0.1:{listener.getsockname()[1]}", token=served.token) as client:
            assert client.call("variable.add", {"name": "count"})["values"] == {"count": 1}
    assert served.call("variable.get", {"name": "count"})["value"] == 1
