import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import eventually, is_alive
from tasks import work

import tockd
from tockd.testing import Scheduler


def test_a_scratch_scheduler_moves_time_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TOCKD_SERVER", "http://the-real-site.invalid")
    before = dict(os.environ)
    with Scheduler({"timezone": "UTC"}, now="2030-01-01T05:30:00Z") as scratch:
        scratch.client.apply({"name": "daily", "schedule": "0 6 * * *", "shell": "true"})
        run = work.second_time_lucky.submit()
        scratch.drain()
        assert (run.state, run.attempt, scratch.client.count(job="daily")) == ("waiting", 1, 0)
        scratch.advance("31m")
        assert (run.state, scratch.client.count(job="daily", state="succeeded")) == ("waiting", 1)
        scratch.advance(3600)
        assert (run.state, run.result()) == ("succeeded", "done")
        with pytest.raises(tockd.Invalid, match="go forward"):
            scratch.advance(-1)
        work.linger.submit(str(noted := tmp_path / "pids"))
        pids = eventually(lambda: noted.exists() and noted.read_text().split())
        with pytest.raises(tockd.WaitTimeout):
            scratch.drain(0.05)
    assert not any(map(is_alive, pids))
    assert not scratch.home.exists()
    assert dict(os.environ) == before


def test_the_examples_of_the_docs_pass(tmp_path):
    for page in ("testing", "notes"):
        text = (Path(__file__).parents[2] / f"docs/{page}.md").read_text()
        for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", text, re.DOTALL):
            (tmp_path / name).write_text(code)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout
