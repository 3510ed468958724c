import base64
import hashlib
import hmac
import json
import time

import pytest

KEY = b"twenty-four bytes of key"
STANDARD = f"whsec_{base64.b64encode(KEY).decode()}"
GITHUB = "a shared phrase"


@pytest.fixture(scope="module")
def post(served):
    for name, secret in (("standard", STANDARD), ("github", GITHUB)):
        served.call("secret.set", {"name": name, "value": secret})
        served.site.client.apply({"name": name, "webhook": {"secret": name}, "shell": 'cat "$TOCKD_INPUT"'})
    served.site.client.apply({"name": "plain", "shell": "true"})
    stranger = served.client_with(None)
    return lambda job, body, headers: stranger.post(f"/jobs/{job}/webhook", content=body, headers=headers)


def standard(body, message_id, age=0, key=KEY):
    sent_at = str(int(time.time()) - age)
    digest = hmac.new(key, f"{message_id}.{sent_at}.".encode() + body, hashlib.sha256).digest()
    signatures = f"v1,b2xk v1,{base64.b64encode(digest).decode()}"
    return {"webhook-id": message_id, "webhook-timestamp": sent_at, "webhook-signature": signatures}


def github(body, delivery="1"):
    digest = hmac.new(GITHUB.encode(), body, hashlib.sha256).hexdigest()
    return {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Delivery": delivery}


def input_of(served, reply):
    assert reply.status_code == 201, reply.text
    return json.loads(served.http.get(f"/runs/{reply.json()['id']}/log?follow=true").text)


def test_a_signed_call_triggers_once(served, post):
    body = b'{"order": 7}'
    first = post("standard", body, standard(body, "m1"))
    assert input_of(served, first) == {"order": 7}
    again = post("standard", body, standard(body, "m1", age=5))
    assert (again.status_code, again.json()) == (200, {"id": first.json()["id"], "duplicate": True})
    assert input_of(served, post("standard", b"words", standard(b"words", "m2"))) == "words"

    first = post("github", body, github(body))
    assert input_of(served, first) == {"order": 7}
    served.ended(first.json()["id"])
    served.call("run.remove", {"ids": [first.json()["id"]]})
    assert post("github", body, github(body, delivery="not signed, so changed")).json()["duplicate"]
    form = b"payload=%7B%22a%22%3A+%22b%2Bc%22%7D"
    as_form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert input_of(served, post("github", form, github(form) | as_form)) == {"a": "b+c"}
    assert post("github", b"{}", github(b"{}") | {"X-GitHub-Event": "ping"}).json()["id"] is None


def test_any_other_call_starts_nothing(served, post):
    before, body = served.call("run.count"), b'{"order": 8}'
    refusals = [
        post("standard", body, {}),
        post("standard", body + b" ", standard(body, "m3")),
        post("standard", body, standard(body, "m3") | {"webhook-id": "m4"}),
        post("standard", body, github(body)),
        post("plain", body, github(body)),
        post("missing%00", body, github(body)),
    ]
    old = standard(body, "m5", age=1000, key=GITHUB.encode())
    recast = f"m5.{old['webhook-timestamp']}.".encode() + body
    refusals.append(post("github", recast, github(recast)))
    assert {(reply.status_code, reply.text) for reply in refusals} == {(401, refusals[0].text)}
    for age in (400, -400):
        assert "webhook-timestamp" in post("standard", body, standard(body, "m6", age)).json()["detail"]
    assert post("github", b"x" * 2**21, {}).status_code == 413
    served.call("job.pause", {"name": "github", "paused": True})
    assert post("github", body, github(body)).status_code == 409
    assert served.call("run.count") == before
