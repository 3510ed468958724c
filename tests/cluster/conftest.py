import contextlib
import json
import os
import shutil
import signal
import subprocess

import pytest
from harness import ScratchSite, eventually

import tockd


class Cluster:
    """Nodes with homes of their own on one database. `site` is an operator's home, with no scheduler."""

    def __init__(self, site, closing):
        self.site, self.client = site, site.client
        self.nodes, self.processes = {}, {}
        self._closing = closing

    def start(self, name, slots=2, **settings):
        if name not in self.nodes:
            self.nodes[name] = self._closing.enter_context(_Node(self.site, name))
            self.nodes[name].write_settings({"silence": "2s", **settings})
        self.processes[name] = self.nodes[name].serve("--node", name, "--slots", slots)
        eventually(lambda: self.state(name) == "up")

    def signal(self, name, number):
        self.processes[name].send_signal(number)
        if number in (signal.SIGKILL, signal.SIGTERM):
            self.processes[name].wait()

    def state(self, name):
        return next((node["state"] for node in self.client.call("node.list") if node["name"] == name), None)

    def events(self, what):
        return [event for event in self.client.call("event.list", {"limit": 10_000}) if event["what"] == what]


class _Node(ScratchSite):
    def __init__(self, site, name):
        self.folder, self.home, self.url, self._children = site.folder, site.folder / name, site.url, []
        self.client = tockd.connect(home=self.home)
        self.home.mkdir()
        if (site.home / "key").exists():
            shutil.copy(site.home / "key", self.home)

    def write_settings(self, settings):
        (self.home / "config.yaml").write_text(json.dumps(settings))

    def spawn(self, *arguments, **options):
        environment = os.environ | {"TOCKD_HOME": str(self.home)}
        return super().spawn(*arguments, env=environment, stderr=subprocess.DEVNULL, **options)


@pytest.fixture
def cluster(tmp_path, postgres, monkeypatch):
    with ScratchSite(tmp_path, postgres.create_database(), monkeypatch) as site, contextlib.ExitStack() as closing:
        site.write("home/config.yaml", "silence: 2s")
        yield Cluster(site, closing)
