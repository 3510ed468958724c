"""Two nodes behind PgBouncer in transaction mode."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
from harness import eventually, lacks

POOL_SIZE = 4


@pytest.fixture
def cluster_url(postgres):
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        lacks("PgBouncer is not installed; install it with `sudo apt-get install pgbouncer`")
    direct = urlsplit(postgres.create_database())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "users").write_text(f'"{direct.username}" "{direct.password}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={direct.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {folder}/users\n"
            f"pool_mode = transaction\ndefault_pool_size = {POOL_SIZE}\nserver_round_robin = 1\n"
        )
        account = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with subprocess.Popen([program, "-q", f"{folder}/ini"], user=account) as pooler:
            try:
                eventually(lambda: _answers(port))
                yield direct.geturl().replace(f":{direct.port}/", f":{port}/")
            finally:
                pooler.kill()


def _answers(port):
    with socket.socket() as line:
        return line.connect_ex(("127.0.0.1", port)) == 0


def test_nodes_work_through_it_and_leave_nothing_in_its_sessions(cluster):
    site, client = cluster.site, cluster.client
    a, b = cluster.start_all("a", "b")
    client.submit_many([{"shell": "echo $TOCKD_RUN_ID >> ran"}] * 40)
    client.submit_many([{"shell": "mkdir inside; rmdir inside", "lock": "one"}] * 10)
    spoken = a.client.submit({"steps": [{"node": name, "shell": "seq 20000"} for name in "ab"]})
    client.wait(timeout=60)
    assert {run["state"] for run in client.call("run.list", {"limit": 100})} == {"succeeded"}
    assert len(site.lines("ran")) == len(set(site.lines("ran"))) == 40
    assert b.tockd("logs", spoken.id).stdout.count("\n") == 40_000

    left = """SELECT pg_backend_pid(), (SELECT count(*) FROM pg_listening_channels()),
        (SELECT count(*) FROM pg_prepared_statements), current_setting('enable_seqscan')"""
    with psycopg.connect(site.url, autocommit=True, prepare_threshold=None) as db:
        sessions = {db.execute(left).fetchone() for _ in range(20 * POOL_SIZE)}
    assert len(sessions) > 1
    assert {session[1:] for session in sessions} == {(0, 0, "on")}
