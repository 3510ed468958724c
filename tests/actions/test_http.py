import gzip
import json
import socket
import ssl
import sys
import threading
import tracemalloc
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tockd.actions.http import MAX_RESULT_BYTES, send
from tockd.wire.failure import ActionFailed

DEFAULTS = {"method": "GET", "headers": {}, "query": {}, "expect": [[200, 299]], "timeout": 10}
JSON = {"Content-Type": "application/json"}


def call(url, **settings):
    return send({"url": url, **dict.fromkeys(["json", "form", "body", "ca_file"]), **DEFAULTS, **settings})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {"method": self.command, "path": self.path, "headers": self.headers, "body": body}
        self.server.seen.append({**seen, "peer": self.client_address})
        status, headers, content = self.server.routes.get(self.path, (200, {}, b"ok"))
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as cleanup:

        def serve(routes=None, tls=None):
            server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.routes, server.seen = routes or {}, []
            server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            cleanup.callback(server.shutdown)
            return server

        yield serve


def test_the_request_and_its_log(serve, capsys):
    server = serve()
    url = server.url.replace("//", "//ada:hunter2@") + "/a?sig=x%2fy&flag"
    assert call(url, query={"q": "é &="}, headers={"X-Name": "Åsa\n"}) == {"status": 200, "body": "ok"}
    [seen] = server.seen
    assert seen["path"] == "/a?sig=x%2fy&flag&q=%C3%A9%20%26%3D"
    assert seen["headers"]["Authorization"] == "Basic YWRhOmh1bnRlcjI="
    assert seen["headers"]["X-Name"].encode("latin-1").decode() == "Åsa"
    assert capsys.readouterr().out == f"GET {server.url}/a: 200 OK\nok\n"


@pytest.mark.parametrize(
    ("settings", "content_type", "body"),
    [
        ({"json": False}, "application/json", b"false"),
        ({"form": {"a": "b&c"}}, "application/x-www-form-urlencoded", b"a=b%26c"),
        ({"body": "é"}, "text/plain; charset=utf-8", "é".encode()),
        ({"body": "<a/>", "headers": {"content-type": "text/xml"}}, "text/xml", b"<a/>"),
    ],
)
def test_request_bodies(serve, settings, content_type, body):
    server = serve()
    call(server.url, method="POST", **settings)
    assert (server.seen[0]["headers"].get_all("Content-Type"), server.seen[0]["body"]) == ([content_type], body)


@pytest.mark.parametrize(
    ("headers", "content", "body"),
    [
        ({"Content-Type": "application/problem+json; charset=utf-8"}, b'{"a": [1]}', {"a": [1]}),
        (JSON, b"[NaN]", "[NaN]"),
        (JSON, b"{broken", "{broken"),
        ({}, b"007", "007"),
        ({}, b"\xff", "\ufffd"),
        ({"Content-Type": "text/plain; charset=latin-1"}, b"\xe9", "é"),
        pytest.param({}, b"x" * MAX_RESULT_BYTES, "x" * MAX_RESULT_BYTES, id="largest"),
    ],
)
def test_results(serve, headers, content, body):
    assert call(serve({"/": (200, headers, content)}).url) == {"status": 200, "body": body}


def test_a_large_body_reaches_the_log_in_flat_memory(serve, tmp_path, monkeypatch):
    size = 40 * 2**20
    server = serve({"/": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * size, 1))})
    with open(tmp_path / "log", "w") as log, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", log)
        tracemalloc.start()
        result = call(server.url)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert result == {"status": 200, "body": None, "truncated": True}
    assert (tmp_path / "log").stat().st_size > size > 4 * peak


def test_an_unexpected_status_fails_with_its_result(serve):
    server = serve({"/": (503, JSON, json.dumps({"why": "busy"}).encode())})
    with pytest.raises(ActionFailed, match=r"503 Service Unavailable; expected 200-299 or 404$") as raised:
        call(server.url, expect=[[200, 299], [404, 404]])
    assert raised.value.result == {"status": 503, "body": {"why": "busy"}}
    assert call(server.url, expect=[[503, 503]])["status"] == 503


def test_connections_are_reused_and_cookies_are_not(serve):
    server = serve({"/": (200, {"Set-Cookie": "session=1"}, b"")})
    call(server.url)
    call(server.url)
    first, second = server.seen
    assert first["peer"] == second["peer"]
    assert "Cookie" not in second["headers"]


@pytest.mark.parametrize("status", [301, 302, 303])
def test_a_post_never_becomes_a_get(serve, status):
    server = serve({"/": (status, {"Location": "/login"}, b"")})
    with pytest.raises(ActionFailed, match="turn the POST into a GET"):
        call(server.url, method="POST")
    assert call(server.url, method="POST", expect=[[status, status]])["status"] == status
    assert [seen["path"] for seen in server.seen] == ["/", "/"]


def test_a_post_is_repeated_only_on_its_own_host(serve):
    other = serve()
    server = serve({"/": (307, {"Location": "/new"}, b""), "/away": (307, {"Location": other.url}, b"")})
    call(server.url, method="POST", body="data", headers={"X-Key": "k", "Cookie": "a=b"})
    seen = server.seen[-1]
    assert (seen["method"], seen["path"], seen["body"]) == ("POST", "/new", b"data")
    assert (seen["headers"]["X-Key"], seen["headers"]["Cookie"]) == ("k", "a=b")
    with pytest.raises(ActionFailed, match="another host"):
        call(server.url + "/away", method="POST", body="data")
    assert other.seen == []


def test_another_host_gets_no_credentials(serve):
    other = serve()
    server = serve({"/": (302, {"Location": other.url}, b"")})
    assert call(server.url.replace("//", "//a:b@"), headers={"X-Key": "k", "Cookie": "a=b"})["body"] == "ok"
    assert not {"authorization", "x-key", "cookie"} & {name.lower() for name in other.seen[0]["headers"]}


def test_a_redirect_loop_ends(serve):
    with pytest.raises(ActionFailed, match="more than 10 redirects"):
        call(serve({"/": (302, {"Location": "/"}, b"")}).url)


def test_network_faults(serve):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        with pytest.raises(ActionFailed, match=f"^GET {url}: cannot connect"):
            call(url + "?token=secret")
        silent.listen()
        with pytest.raises(ActionFailed, match=r"no answer for 0\.05 s"):
            call(url, timeout=0.05)
    with pytest.raises(ActionFailed, match="complete message body"):
        call(serve({"/": (200, {"Content-Length": 100, "Connection": "close"}, b"half")}).url)


def test_a_line_break_in_a_header_is_refused_without_its_value(serve):
    server = serve()
    with pytest.raises(ActionFailed, match='"X-Key" holds a line break') as raised:
        call(server.url, headers={"X-Key": "secret\r\nX-Other: 1"})
    assert "secret" not in str(raised.value)
    assert server.seen == []


def self_signed(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "ca.pem").write_bytes(certificate.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return context, str(folder / "ca.pem")


def test_tls_is_verified_and_never_left(serve, tmp_path):
    context, ca_file = self_signed(tmp_path)
    plain = serve()
    server = serve({"/down": (302, {"Location": plain.url}, b"")}, tls=context)
    assert call(server.url, ca_file=ca_file)["body"] == "ok"
    with pytest.raises(ActionFailed, match=r"CERTIFICATE_VERIFY_FAILED.*ca_file"):
        call(server.url)
    with pytest.raises(ActionFailed, match="leave HTTPS"):
        call(server.url + "/down", ca_file=ca_file)
    assert plain.seen == []
    for name in ["absent.pem", "key.pem"]:
        with pytest.raises(ActionFailed, match="cannot read certificates"):
            call(server.url, ca_file=str(tmp_path / name))
