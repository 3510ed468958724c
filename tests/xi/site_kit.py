"""Runs the installed Xi-Batch commands against a scratch site."""

import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE


def command_line(command, *arguments):
    return [str(Path(sys.executable).with_name(command)), *map(str, arguments)]


def xi(*words, status=0, **options):
    """What it printed; or, where it should fail, its complaint."""
    options.setdefault("input", "")
    done = subprocess.run(command_line(*words), capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr
    return done.stderr if status > 1 else done.stdout


@pytest.fixture(autouse=True)
def own_defaults(tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
