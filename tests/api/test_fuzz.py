"""No request, however odd, is answered with a 5xx. TOCKD_FUZZ_EXAMPLES makes the generated part longer."""

import json
import os
import subprocess
import sys
import threading
from urllib.parse import quote

import httpx2
import pytest
from harness import ScratchSite

from tockd.api import server
from tockd.api.endpoint import replies_by_status
from tockd.api.listening import open_listener, plan_for, url_of
from tockd.config.server import ServerSettings
from tockd.model.job import Job
from tockd.node.node import in_background, scheduler
from tockd.ops.dispatch import OPERATIONS
from tockd.wire.home import Home

EXAMPLES = os.environ.get("TOCKD_FUZZ_EXAMPLES")
ODD = ["\0", "\udc80", "\ud800", "", "9" * 30, 2**63 - 1, 2**63, -(2**63), 10**400, 1e308, None, [[]], {"\udc80": "\0"}]
ODD += ["9999-12-31", "0001-01-01", "9999999999d", "+999999999d"]


@pytest.fixture(scope="module")
def inert(tmp_path_factory):
    """A server that can start nothing: it has no slots and no listeners, and its site is paused."""
    with pytest.MonkeyPatch.context() as patch, ScratchSite(tmp_path_factory.mktemp("inert"), None, patch) as site:
        home, stopping = Home(site.home), threading.Event()
        site.client.call("site.pause")
        site.client.apply({"name": "a", "shell": "true", "schedule": "0 0 1 1 *"})
        site.client.call("variable.set", {"name": "a", "value": 1})
        site.client.submit({"shell": "true"})
        site.token = site.tockd("token", "create", "for-the-fuzzer", "--role", "admin").stdout.strip()
        plan = plan_for(home, ServerSettings(), "127.0.0.1:0")
        patch.setattr("tockd.ops.waiting.WouldBlock.until", property(lambda _: 0, lambda *_: None), raising=False)
        with scheduler(home, None) as engine, open_listener(plan) as listener:
            engine.pool.slots, site.url = 0, url_of(plan, listener)
            thread = threading.Thread(target=server.serve, args=(engine, plan, listener, stopping))
            with in_background(engine):
                thread.start()
                yield site
                stopping.set()
                thread.join()
                assert not engine.tally.failures


def test_odd_values_in_every_field_of_every_operation(inert):
    usual = {"id": 2, "ids": [2], "name": "a", "queue": "a", "value": "text", "seconds": 0, "open": {}}
    usual |= {"paused": False, "job": {"name": "a", "shell": "true"}, "messages": [{}], "role": "viewer"}
    headers, faults = {"Authorization": f"Bearer {inert.token}"}, []
    with httpx2.Client(base_url=f"{inert.url}/api/v1/operations", headers=headers, trust_env=False) as http:
        for name, operation in OPERATIONS.items():
            fields = operation.request.model_fields
            base = {key: usual.get(key, "2030-01-01") for key, field in fields.items() if field.is_required()}
            for key in fields if not name.endswith(".remove") or EXAMPLES else ():
                for value in ODD if EXAMPLES else ODD[:7:2]:
                    reply = http.post(f"/{name}", content=json.dumps(base | {key: value}))
                    if reply.status_code >= 500:
                        faults.append((name, key, str(value)[:30]))
        for key in Job.model_fields:
            for value in ODD if EXAMPLES else ODD[:7:2]:
                job = usual["job"] | {key: value}
                for name, payload in (
                    ("run.submit", {"entries": [{"job": job}]}),
                    ("job.apply", {"jobs": [{"job": job}]}),
                ):
                    if http.post(f"/{name}", content=json.dumps(payload)).status_code >= 500:
                        faults.append((name, key, str(value)[:30]))
        assert [http.post(f"/{name}").status_code for name in ("run.list", "job.list", "event.list")] == [200] * 3
    assert faults == []


def test_odd_values_for_the_two_streams(inert):
    texts = [quote(str(value), errors="surrogatepass") for value in ODD]
    headers = {"Authorization": f"Bearer {inert.token}"}
    with httpx2.Client(base_url=f"{inert.url}/api/v1", headers=headers, trust_env=False) as http:
        for text in texts:
            paths = [f"/runs/2/log?{key}={text}" for key in ("attempt", "offset", "follow")]
            requests = [(path, {}) for path in (*paths, f"/runs/{text}/log", f"/events?after={text}")]
            requests += [("/runs/2/log", {"Range": f"bytes={text}-"}), ("/events", {"Last-Event-ID": text})]
            for path, extra in requests:
                with http.stream("GET", path, headers=extra) as reply:
                    assert reply.status_code < 500, (path, extra)


def test_schemathesis_finds_no_server_error(inert):
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    command += [f"{inert.url}/api/v1/openapi.json", "--header", f"Authorization: Bearer {inert.token}"]
    command += ["--seed=1", "--phases=fuzzing", "--mode=all", f"--max-examples={EXAMPLES or 2}", "--no-shrink"]
    command += ["--checks=not_a_server_error,response_schema_conformance,content_type_conformance"]
    # The two streams never end on a paused site, so they have a test of their own.
    command += ["--exclude-path-regex=/(unpause|reload|events|log)$", "--suppress-health-check=all"]
    before = replies_by_status[200]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:]
    assert replies_by_status[200] - before > 20  # it got past the door
