import copy
import os
from pathlib import Path

import pytest

from tockd.wire.errors import Invalid
from tockd.wire.local_paths import MAX_SCRIPT_BYTES, resolve_paths


def test_folders_become_absolute_in_a_copy(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    given = {"dir": "a", "steps": [{"steps": [{"dir": Path("b")}]}, {"shell": "x"}], "always": [{"dir": "~/c"}]}
    before = copy.deepcopy(given)
    assert resolve_paths(given, "/jobs") == {
        "dir": "/jobs/a",
        "steps": [{"steps": [{"dir": "/jobs/b"}]}, {"shell": "x"}],
        "always": [{"dir": "/home/ada/c"}],
    }
    assert given == before
    assert resolve_paths({"shell": "x"}, "/jobs") == {"shell": "x", "dir": "/jobs"}
    assert resolve_paths({"dir": None}, "/jobs") == {"dir": "/jobs"}


def test_wrong_types_are_left_for_validation():
    given = {"dir": 5, "script": ["x"], "steps": [None, "x", {"steps": "y"}]}
    assert resolve_paths(given, "/jobs") == given


def test_a_script_is_copied_from_beside_a_linked_folder(tmp_path):
    (tmp_path / "real/jobs").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/jobs")
    (tmp_path / "real/go.sh").write_bytes("\ufeff#!/bin/sh\r\necho é\r\n".encode())
    resolved = resolve_paths({"script": "../go.sh"}, str(tmp_path / "link"))
    assert resolved["script"] == {"file": str(tmp_path / "real/go.sh"), "text": "#!/bin/sh\necho é\n"}
    assert resolve_paths(resolved, "/elsewhere") == resolved


def test_every_bad_script_is_listed(tmp_path):
    for name, content in {"binary": b"a\0", "latin": b"\xe9", "large": b"#" * (MAX_SCRIPT_BYTES + 1)}.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    causes = {
        "binary": "not UTF-8 text",
        "latin": "not UTF-8 text",
        "large": "over 1 MB",
        "absent": "No such file",
        "pipe": "not a regular file",
        "echo a\necho b\n": 'use "shell"',
        "a\0": "NUL",
    }
    with pytest.raises(Invalid) as raised:
        resolve_paths({"steps": [{"script": name} for name in causes]}, str(tmp_path))
    for index, (cause, (keys, text)) in enumerate(zip(causes.values(), raised.value.problems, strict=True)):
        assert keys == ("steps", index, "script")
        assert cause in text


def test_a_step_that_contains_itself():
    step = {}
    step["steps"] = [step, step]
    with pytest.raises(Invalid, match="contains itself"):
        resolve_paths(step, "/jobs")
