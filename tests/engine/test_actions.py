import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(sent["status"])
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path, "tag": self.headers["X-Tag"]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def echo_url():
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_shell_stops_at_a_failed_line_or_pipe(sqlite_client):
    line = sqlite_client.submit({"shell": "echo out; echo err >&2\nfalse\necho late"}).wait()
    pipe = sqlite_client.submit({"shell": "(exit 3) | cat\necho late"}).wait()
    assert (line.state, line.exit_code, line.log()) == ("failed", 1, b"out\nerr\n")
    assert (pipe.state, pipe.exit_code, pipe.log()) == ("failed", 3, b"")


def test_shell_honours_its_first_line_and_an_interpreter(sqlite_client):
    assert sqlite_client.submit({"shell": f"#!{sys.executable}\nprint(6 * 7)"}).wait().log() == b"42\n"
    assert sqlite_client.submit({"shell": "print(6 * 8)", "interpreter": [sys.executable]}).wait().log() == b"48\n"


def test_shell_text_may_be_longer_than_an_argument_and_hold_braces(sqlite_client):
    assert sqlite_client.submit({"shell": f"# {'x' * 200_000}\necho '{{{{.Id}}}}'"}).wait().log() == b"{{.Id}}\n"


def test_exec_passes_each_argument_untouched(sqlite_client):
    assert sqlite_client.submit({"exec": ["printf", "%s|", "a b", "$HOME", "*", ""]}).wait().log() == b"a b|$HOME|*||"


@pytest.mark.parametrize("job", [{"exec": ["absent-thing"]}, {"shell": "true", "dir": "absent-thing"}])
def test_a_start_that_fails_names_the_cause(sqlite_client, job):
    run = sqlite_client.submit(job).wait()
    assert run.state == "failed"
    assert "absent-thing" in run.error


def test_a_script_is_copied_when_it_is_stored(site, client):
    script = site.write("work.sh", "echo first")
    run = client.submit({"script": "work.sh"}, hold=True)
    script.unlink()
    run.release()
    assert run.wait().log() == b"first\n"


def test_python_takes_arguments_and_gives_a_result(site, client):
    site.write("ledger.py", "def close(month, *, year):\n    print('closing')\n    return {'closed': [year, month]}")
    run = client.submit({"python": "ledger:close", "args": [3], "kwargs": {"year": 2027}})
    assert (run.result(), run.log()) == ({"closed": [2027, 3]}, b"closing\n")
    missing = client.submit({"python": "ledger:absent"}).wait()
    assert missing.state == "failed"
    assert "absent" in missing.error


def test_http_succeeds_or_fails_by_status(sqlite_client, echo_url):
    def post(status, **more):
        request = {"url": f"{echo_url}/in", "query": {"q": "a b"}, "headers": {"X-Tag": "t"}, **more}
        return sqlite_client.submit({"http": request | {"json": {"status": status}}}).wait()

    assert post(201).result() == {"status": 201, "body": {"path": "/in?q=a%20b", "tag": "t"}}
    assert post(404, expect="404").state == "succeeded"
    refused = post(503)
    assert refused.state == "failed"
    assert "503" in refused.error


def test_exit_codes_choose_the_outcome_and_a_signal_aborts(client):
    ranges = {"succeeded": "0-2", "failed": "3-9"}
    runs = client.submit_many({"shell": f"exit {code}", "exit_codes": ranges} for code in (0, 2, 3, 9, 10))
    ends = [(run.wait().state, run.exit_code) for run in runs]
    assert ends == [("succeeded", 0), ("succeeded", 2), ("failed", 3), ("failed", 9), ("aborted", 10)]
    signalled = client.submit({"shell": "kill -USR1 $$"}).wait()
    assert (signalled.state, signalled.reason, signalled.signal, signalled.exit_code) == ("aborted", "signal", 10, None)
