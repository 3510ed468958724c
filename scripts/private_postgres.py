"""A throwaway PostgreSQL server for the tests and the benchmark. It never touches a system-wide one.

with PrivatePostgres() as server:
    url = server.create_database()
"""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

SUPERUSER = "tockd"
PORT_ATTEMPTS = 5
COMMAND_TIMEOUT = 120


class PostgresMissing(RuntimeError):
    """PostgreSQL's server programs are not installed."""


class PostgresFailed(RuntimeError):
    """One of PostgreSQL's programs ended with an error."""


def find_programs() -> Path:
    """The folder that holds `pg_ctl`. Debian keeps it off the PATH, one folder for each major version."""
    if packaged := list(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")):
        return max(packaged, key=lambda path: float(path.parents[1].name)).parent
    if on_path := shutil.which("pg_ctl"):
        return Path(on_path).resolve().parent
    raise PostgresMissing(
        "PostgreSQL's server is not installed. Install it with `sudo apt-get install postgresql` "
        "(Debian, Ubuntu) or `brew install postgresql` (macOS), or put `pg_ctl` on the PATH."
    )


def _server_account() -> pwd.struct_passwd | None:
    """The account to switch to, if any: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class PrivatePostgres:
    """A server on a loopback port, with default durability. Entering starts it; leaving removes it and its data."""

    def __init__(self, parent: Path | None = None, env: dict[str, str] | None = None, connections: int = 100) -> None:
        """Data goes in a new folder under `parent` (default: the temporary folder), which all may enter."""
        self._programs = find_programs()
        self._account = _server_account()
        self._parent, self._env, self._connections = parent, env or {}, connections
        # Every local user can reach a loopback port, and a superuser can run commands.
        self._password = secrets.token_hex(16)

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="tockd-postgres-", dir=self._parent))
        self._data = self.folder / "data"
        self._log = self.folder / "server.log"
        try:
            self._initialise()
            self._start_on_free_port()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def create_database(self) -> str:
        """Make an empty database and return its URL."""
        name = f"tockd_{secrets.token_hex(6)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self.port}", f"--username={SUPERUSER}", name)
        return f"postgresql://{SUPERUSER}:{self._password}@127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        """Start the server, unless it is up, and wait until it answers. URLs from before a `stop` work again."""
        if not self._is_running():
            self._run("pg_ctl", "start", "--wait", f"--log={self._log}", f"--options=-p {self.port}")

    def stop(self, *, crash: bool = False) -> None:
        """Drop every connection and stop. With `crash` there is no checkpoint, so the next start recovers."""
        if self._is_running():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate" if crash else "--mode=fast")

    def _initialise(self) -> None:
        password_file = self.folder / "password"
        password_file.write_text(self._password)
        if self._account:
            for path in (self.folder, password_file):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)
        self._run(
            "initdb",
            f"--username={SUPERUSER}",
            f"--pwfile={password_file}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",  # only initdb's own files; the server syncs as usual
        )
        with (self._data / "postgresql.conf").open("a") as settings:
            settings.write("listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
            settings.write(f"max_connections = {self._connections}\n")

    def _start_on_free_port(self) -> None:
        # Another process can take the port between our probe and the server's bind.
        for attempts_left in reversed(range(PORT_ATTEMPTS)):
            self.port = _free_port()
            try:
                return self.start()
            except PostgresFailed as error:
                if not attempts_left or "could not bind" not in str(error):
                    raise
        return None

    def _is_running(self) -> bool:
        return self._run("pg_ctl", "status", check=False) == 0

    def _run(self, program: str, *arguments: str, check: bool = True) -> int:
        account = self._account
        done = subprocess.run(
            [self._programs / program, *arguments],
            cwd=self.folder,
            # None of the caller's PG* variables, which could point at another server.
            env={"PATH": os.defpath, "LC_ALL": "C", "PGDATA": str(self._data), "PGPASSWORD": self._password}
            | self._env,
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT,
        )
        if check and done.returncode != 0:
            log = self._log.read_text(errors="replace")[-2000:] if self._log.exists() else ""
            raise PostgresFailed(f"{program} exited with {done.returncode}:\n{done.stderr}{log}")
        return done.returncode
