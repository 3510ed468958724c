import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from mailbox_server import MailboxServer


@pytest.fixture
def site(sqlite_site):
    return sqlite_site


@pytest.fixture
def served(site):
    site.serve()
    return site


@pytest.fixture
def users_database(database_url, tmp_path):
    (tmp_path / "users.db").touch()
    return database_url or f"sqlite:///{tmp_path}/users.db"


@pytest.fixture
def mailbox():
    with MailboxServer() as server:
        yield server


class Echo(BaseHTTPRequestHandler):
    """Answers with what it was sent; under /fail, as an error."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        answer = f"{self.headers['Authorization']} ".encode() + body
        self.send_response(500 if self.path.startswith("/fail") else 200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET


@pytest.fixture
def web():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
