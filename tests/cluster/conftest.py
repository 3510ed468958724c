import contextlib
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import TOCKD, ScratchSite, eventually

import tockd


class Cluster:
    """Nodes with homes of their own on one database. `site` is an operator's home, with no scheduler."""

    def __init__(self, site, closing):
        self.site, self.client = site, site.client
        self.nodes, self.processes = {}, {}
        self._closing = closing

    def home(self, name, **settings):
        """A new one has nothing in it but these settings."""
        if name not in self.nodes:
            self.nodes[name] = self._closing.enter_context(_Node(self.site, name))
        if settings:
            self.nodes[name].write_settings(settings)
        return self.nodes[name]

    def start(self, name, slots=2, *, under=(), silence="2s", **settings):
        """`under` is a command that runs the scheduler. With no `silence` and no settings, no file is written."""
        node = self.home(name, **({"silence": silence} if silence else {}), **settings)
        node.under = under
        self.processes[name] = node.serve("--node", name, "--slots", slots)
        eventually(lambda: _among(node.client, name).get("state") == "up")
        return node

    def start_all(self, *names, **settings):
        """At once, so that they race for the key."""
        with ThreadPoolExecutor() as threads:
            for name in names:
                self.home(name)
            return list(threads.map(lambda name: self.start(name, **settings), names))

    def signal(self, name, number):
        self.processes[name].send_signal(number)
        if number in (signal.SIGKILL, signal.SIGTERM):
            self.processes[name].wait()

    def node(self, name):
        return _among(self.client, name)

    def state(self, name):
        return self.node(name).get("state")

    def events(self, what):
        return [event for event in self.client.call("event.list", {"limit": 10_000}) if event["what"] == what]


def _among(client, name):
    return next((node for node in client.call("node.list") if node["name"] == name), {})


class _Node(ScratchSite):
    def __init__(self, site, name):
        self.folder, self.home, self.url, self._children = site.folder, site.folder / name, site.url, []
        self.client = tockd.connect(home=self.home)
        self.under = ()
        self.environment = os.environ | {"TOCKD_HOME": str(self.home)}
        self.home.mkdir(exist_ok=True)

    @property
    def said(self):
        return "\n".join(self.lines(f"{self.home.name}.log"))

    def write_settings(self, settings):
        (self.home / "new.yaml").write_text(json.dumps(settings))
        (self.home / "new.yaml").rename(self.home / "config.yaml")

    def tockd(self, *arguments, **options):
        return super().tockd(*arguments, env=self.environment, **options)

    def spawn(self, *arguments):
        with open(self.folder / f"{self.home.name}.log", "a") as log:
            command = [*self.under, TOCKD, *map(str, arguments)]
            self._children.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, env=self.environment, stderr=log))
        return self._children[-1]


@pytest.fixture
def cluster_url(postgres):
    return postgres.create_database()


@pytest.fixture
def cluster(tmp_path, cluster_url, monkeypatch):
    with ScratchSite(tmp_path, cluster_url, monkeypatch) as site, contextlib.ExitStack() as closing:
        yield (cluster := Cluster(site, closing))
        assert [node.said for node in cluster.nodes.values() if "Traceback" in node.said] == []
