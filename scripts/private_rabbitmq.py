"""A throwaway RabbitMQ broker for the tests. It never touches a system-wide one.

with PrivateRabbitMQ() as broker:
    connect(broker.url, broker.password)
"""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

# Debian's /usr/sbin/rabbitmq-server is a wrapper that changes to the system's account and folders.
SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
USER = "tockd"
START_TIMEOUT = 120


class RabbitMQMissing(RuntimeError):
    """RabbitMQ's server is not installed."""


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class PrivateRabbitMQ:
    """A broker and its own epmd, on loopback ports. Entering starts them; leaving ends them and removes the data."""

    def __init__(self) -> None:
        if not (SERVER.exists() and shutil.which("epmd")):
            raise RabbitMQMissing("RabbitMQ is not installed. Install it with `sudo apt-get install rabbitmq-server`.")
        self.port, self._node_port, self._epmd_port = _free_ports(3)
        self.url = f"amqp://{USER}@127.0.0.1:{self.port}/"
        self.password = f"{secrets.token_hex(12)}/@:"  # with what a URL must escape
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="tockd-rabbitmq-"))
        try:
            self._start("epmd", "-address", "127.0.0.1", "-port", str(self._epmd_port))
            self._wait_for(self._epmd_port)
            self._configure()
            self._start(str(SERVER))
            self._wait_for(self.port)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for process in reversed(self._processes):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        shutil.rmtree(self.folder)

    def _configure(self) -> None:
        (self.folder / "plugins").write_text("[].\n")
        (self.folder / "env.conf").touch()
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\ndefault_user = {USER}\ndefault_pass = {self.password}\n"
        )

    def _start(self, *command: str) -> None:
        folder = self.folder
        environment = {
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_NODENAME": "tockd@localhost",
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_CONF_ENV_FILE": f"{folder}/env.conf",
            "RABBITMQ_CONFIG_FILE": f"{folder}/rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": f"{folder}/advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{folder}/plugins",
            "RABBITMQ_MNESIA_BASE": f"{folder}/data",
            "RABBITMQ_LOG_BASE": f"{folder}/log",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "+S 1:1 +sbwt none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            ),
        }
        with (folder / "output").open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)
        self._processes.append(process)

    def _wait_for(self, port: int) -> None:
        until = time.monotonic() + START_TIMEOUT
        while time.monotonic() < until and all(process.poll() is None for process in self._processes):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            time.sleep(0.05)
        raise RuntimeError(f"RabbitMQ did not start:\n{(self.folder / 'output').read_text(errors='replace')[-2000:]}")
