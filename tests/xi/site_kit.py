"""Runs the Xi-Batch commands against a scratch site."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from harness import PATIENCE


def command_line(command, *arguments):
    return [str(Path(sys.executable).with_name(command)), *map(str, arguments)]


@cache
def _forker():
    """One for each test, since a scratch site ends every process that its test leaves."""
    line = [sys.executable, "-P", Path(__file__).with_name("forker.py")]
    return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def outcome(*words, input="", env=None, installed=False):
    """The status, the output and the complaint. Only with `installed` does the command get a Python of its own."""
    if installed:
        line = command_line(*words)
        done = subprocess.run(line, input=input, env=env, capture_output=True, text=True, timeout=PATIENCE)
        return done.returncode, done.stdout, done.stderr
    order = [list(map(str, words)), input, dict(env or os.environ), os.getcwd(), int(PATIENCE)]
    print(json.dumps(order), file=_forker().stdin, flush=True)
    return json.loads(_forker().stdout.readline())


def xi(*words, status=0, **options):
    """What it printed; or, where it should fail, its complaint."""
    found, output, complaint = outcome(*words, **options)
    assert found == status, f"exit status {found}\n{output}\n{complaint}"
    assert "Traceback" not in complaint
    return complaint if status > 1 else output


@pytest.fixture(autouse=True)
def own_defaults(tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    yield
    if _forker.cache_info().currsize:
        _forker().communicate()
        _forker.cache_clear()
