import base64
import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import Clock, eventually
from mailbox_server import MailboxServer
from operating.moves import NOTHING, alerts, configure, go_to, history, settle

EVENTS = ["started", "succeeded", "failed", "recovered", "late", "missed"]
SECRET = "correct-horse-battery"


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.statuses.pop() if server.statuses else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.address = [], [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_every_kind_under_a_lone_run_with_no_secret_shown(site, receiver):
    site.tockd("secret", "set", "key", input=SECRET)
    site.write("boom.py", "def go(key):\n    raise ValueError(key)\n")
    hooks = [
        {"http": f"http://{receiver.address}/http", "secret": "{{ secrets.key }}"},
        {"notify": f"json://{receiver.address}/chat/{{{{ secrets.key }}}}"},
        {"mail": "ops@example.org"},
        {"shell": 'cp "$TOCKD_INPUT" told.json'},
        {"trigger": "page"},
    ]
    job = {"python": "boom:go", "args": ["{{ secrets.key }}"], "hooks": [hook | {"on": "failed"} for hook in hooks]}
    site.client.apply({"name": "page", "env": {"JOB": "{{ trigger.job }}"}, "shell": 'echo "$JOB" > paged'})
    with MailboxServer() as box:
        configure(site, f"smtp: {{host: {box.host}, port: {box.port}, security: none, from: t@example.org}}")
        site.tockd("run", site.write("a.json", json.dumps(job)), status=1)
    posts = {path.split("/")[1]: (headers, body) for path, headers, body in receiver.posts}
    headers, body = posts["http"]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.new(SECRET.encode(), signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    told = json.loads(body)
    assert (told["event"], told["job"], told["run"]["state"]) == ("failed", "a", "failed")
    assert "ValueError" in told["text"]
    assert told == json.loads((site.folder / "told.json").read_text())
    assert json.loads(posts["chat"][1])["title"] == box.messages[0]["subject"] == "[tockd] a failed"
    kept = [file.read_bytes() for file in site.home.rglob("*") if file.is_file()]
    assert not any(SECRET.encode() in data for data in [body, posts["chat"][1], box.messages[0].raw, *kept])
    with site.serving_on(Clock("2100-01-01T00:00Z")):
        assert eventually(lambda: site.lines("paged")) == ["a"]


def test_every_event_and_what_a_resume_repeats(site):
    configure(site, f"hooks: {{on: {EVENTS}, shell: 'true'}}")
    clock = Clock("2027-03-01T08:00Z")
    with site.serving_on(clock):
        site.client.apply(
            {"name": "a", "schedule": "0 9,10 * * *", "deadline": "11:00", "retry": 1, "shell": "test -e ok"}
        )
        go_to(site, clock, "2027-03-01T10:00")
        eventually(lambda: clock.advance(10) or "failed" in history(site, "a", "state"))
        go_to(site, clock, "2027-03-01T11:00")
        site.write("ok", "")
        site.client.call("run.resume", {"id": history(site, "a", "id")[-1]})
        settle(site, clock)
        site.client.trigger("a")
        settle(site, clock)
    told = [name.split()[1] for name, _ in alerts(site)]
    assert told == ["missed", "started", "failed", "late", "started", "recovered", "started", "succeeded"]


def test_short_functions_each_tell_of_their_start(sqlite_site):
    site, clock = sqlite_site, Clock("2027-03-01T08:00Z")
    job = {"python": "os:getpid", "on_lost": "retry", "hooks": {"on": "started", "shell": "true"}}
    with site.serving_on(clock, slots=1):
        for _ in range(3):
            site.client.submit_many([job] * 20)
            settle(site, clock)
        assert len(alerts(site)) == 60


def test_a_delivery_is_retried_under_one_id_though_the_folder_is_gone(site, receiver):
    receiver.statuses += [503, 500]
    clock = Clock("2027-03-01T08:00Z")
    with site.serving_on(clock):
        hook = {"on": "failed", "http": f"http://{receiver.address}/"}
        site.client.apply({"name": "a", "dir": "gone", "shell": "true", "hooks": hook})
        site.client.trigger("a")
        eventually(lambda: clock.advance(10) or site.client.count(queue="hooks", state="succeeded"), 20)
    assert len(receiver.posts) == 3
    assert len({(headers["webhook-id"], body) for _, headers, body in receiver.posts}) == 1


def test_a_killed_scheduler_loses_and_doubles_no_hook(site):
    hook = {"on": "failed", "shell": "echo told >> told; until [ -e heard ]; do sleep 0.01; done"}
    scheduler = site.serve()
    site.client.submit({"shell": "echo up > up; until [ -e go ]; do sleep 0.01; done; exit 1", "hooks": hook})
    for awaited, then in (("up", "go"), ("told", "heard")):
        eventually(lambda awaited=awaited: site.lines(awaited))
        scheduler.kill()
        scheduler.wait()
        site.write(then, "")
        scheduler = site.serve()
    eventually(lambda: site.client.count(queue="hooks", state="succeeded"))
    assert site.lines("told") == ["told"]


def test_hooks_that_start_jobs_do_not_go_round(sqlite_site):
    site, clock = sqlite_site, Clock("2027-03-01T08:00Z")
    configure(site, "hooks: [{on: succeeded, trigger: audit}, {on: succeeded, trigger: tally}]")
    with site.serving_on(clock):
        site.client.apply(*({"name": name, **NOTHING} for name in ("a", "audit", "tally")))
        site.client.trigger("a")
        settle(site, clock)
        assert [site.client.count(job=name) for name in ("a", "audit", "tally")] == [1, 2, 2]


def test_a_lone_run_leaves_a_refused_alert_for_the_scheduler_and_hides_its_url(sqlite_site, receiver):
    site = sqlite_site
    receiver.statuses += [500]
    job = {"shell": "true", "hooks": {"on": "succeeded", "notify": f"json://{receiver.address}/{SECRET}"}}
    site.tockd("run", site.write("a.json", json.dumps(job)))
    (delivery,) = site.client.runs(queue="hooks")
    assert (delivery["state"], delivery["reason"]) == ("waiting", "retry")
    shown = site.tockd("show", delivery["id"], "--json").stdout + site.tockd("logs", delivery["id"]).stdout
    assert "did not accept" in shown
    assert SECRET not in shown
    clock = Clock("2100-01-01T00:00Z")
    with site.serving_on(clock):
        settle(site, clock)
    assert len(receiver.posts) == 2


def test_cancelling_or_removing_a_run_spares_its_delivery(sqlite_site):
    site, clock = sqlite_site, Clock("2027-03-01T08:00Z")
    with site.serving_on(clock):
        site.tockd("queue", "pause", "hooks")
        run = site.client.submit({"approve": "ok?", "hooks": {"on": "started", "shell": "echo told > told"}})
        eventually(lambda: alerts(site))
        site.tockd("cancel", run.id)
        site.tockd("rm", run.id)
        site.client.call("queue.set", {"name": "hooks", "paused": False})
        settle(site, clock)
    assert site.lines("told") == ["told"]


def test_an_alert_goes_out_while_every_slot_is_taken(sqlite_site):
    clock = Clock("2027-03-01T07:00:00Z")
    late = {"on": "late", "shell": "echo late >> told"}
    with sqlite_site.serving_on(clock, slots=1):
        client = sqlite_site.client
        client.apply({"name": "stuck", "timezone": "UTC", "shell": "sleep 600", "deadline": "08:00", "hooks": [late]})
        stuck = client.trigger("stuck")
        eventually(lambda: stuck.state == "running")
        clock.advance(3601)
        eventually(lambda: sqlite_site.lines("told") == ["late"])
        assert stuck.state == "running"
