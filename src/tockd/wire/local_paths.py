"""Settles what a job mapping says about the submitter's files, before it goes to the scheduler."""

from __future__ import annotations

import os

from tockd.wire.errors import Invalid

TYPE_CHECKING = False  # importing typing would slow every command
if TYPE_CHECKING:
    from typing import Any

    from tockd.wire.errors import KeyPath

MAX_SCRIPT_BYTES = 2**20

_STEP_LISTS = ("steps", "on_failure", "always")
_PATH_KEYS = frozenset({"dir", "script", *_STEP_LISTS})


def resolve_paths(mapping: dict[str, Any], folder: str) -> dict[str, Any]:
    """A new mapping with each `dir` absolute and each `script` copied in. `folder` must be absolute.

    Values of the wrong type are left for validation to report.
    """
    if _PATH_KEYS.isdisjoint(mapping):
        return {**mapping, "dir": folder}
    problems: list[tuple[KeyPath, str]] = []
    try:
        resolved = {**_resolve_step(mapping, folder, (), problems)}
    except RecursionError:
        raise Invalid.listing([(("steps",), "nested too deeply, or a step contains itself")]) from None
    if problems:
        raise Invalid.listing(problems)
    if resolved.get("dir") is None:
        resolved["dir"] = folder
    return resolved


def _resolve_step(step: Any, folder: str, at: KeyPath, problems: list[tuple[KeyPath, str]]) -> Any:
    if not isinstance(step, dict) or _PATH_KEYS.isdisjoint(step):
        return step
    resolved = dict(step)
    for key, resolve in (("dir", _absolute), ("script", _copy_script)):
        if isinstance(step.get(key), (str, os.PathLike)):
            try:
                resolved[key] = resolve(os.fsdecode(step[key]), folder)
            except ValueError as error:
                problems.append(((*at, key), str(error)))
    for key in _STEP_LISTS:
        children = step.get(key)
        if isinstance(children, (list, tuple)):
            resolved[key] = [
                _resolve_step(child, folder, (*at, key, index), problems) for index, child in enumerate(children)
            ]
        elif isinstance(children, dict):
            resolved[key] = _resolve_step(children, folder, (*at, key), problems)
    return resolved


def _absolute(path: str, folder: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    joined = os.path.join(folder, os.path.expanduser(path))
    # Only the file system knows where ".." leads from a linked folder. Other links stay, as they may be moved.
    return os.path.realpath(joined) if "/.." in joined else os.path.normpath(joined)


def _copy_script(path: str, folder: str) -> dict[str, str]:
    if "\n" in path:
        raise ValueError('this must be the path of a file; for the text of a script, use "shell"')
    file = _absolute(path, folder)
    if os.path.exists(file) and not os.path.isfile(file):  # opening a pipe would wait for ever
        raise ValueError(f"{file} is not a regular file")
    try:
        with open(file, "rb") as stream:
            content = stream.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        advice = '; for a command with arguments, use "shell"' if " " in path else ""
        raise ValueError(f"cannot read {file}: {error.strerror}{advice}") from None
    if len(content) > MAX_SCRIPT_BYTES:
        raise ValueError(f'{file} is over {MAX_SCRIPT_BYTES // 2**20} MB, too large to copy; run it with "exec"')
    try:
        if b"\0" not in content:
            return {"file": file, "text": content.decode("utf-8-sig").replace("\r\n", "\n")}
    except UnicodeDecodeError:
        pass
    raise ValueError(f'{file} is not UTF-8 text; save it as UTF-8, or run it with "exec"')
