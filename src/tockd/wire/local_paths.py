"""Settles what a job mapping says about the submitter's files, before it goes to the scheduler."""

from __future__ import annotations

import os

from tockd.wire.errors import Invalid

TYPE_CHECKING = False  # importing typing would slow every command
if TYPE_CHECKING:
    from typing import Any

    from tockd.wire.errors import KeyPath

MAX_SCRIPT_BYTES = 2**20

STEP_LISTS = ("steps", "on_failure", "always")
_PATH_KEYS = frozenset({"dir", "script", "sql", "mail", "foreach", "watch", "batch", "flush", *STEP_LISTS})
_NESTED = (*STEP_LISTS, "watch", "batch", "flush")  # a watch has a `dir`, as a step has
_COPIED = (("script",), ("sql", "file"), ("sql", "css"))
_NAMED = (("dir",), ("sql", "to"), ("mail", "attach"), ("mail", "html_file"), ("foreach", "file"), ("foreach", "glob"))


def resolve_paths(mapping: dict[str, Any], folder: str, copy_from: str | None = None) -> dict[str, Any]:
    """A new mapping with each path absolute, and scripts and queries copied in. `folder` must be absolute.

    `copy_from` is where the files are now, if they will be in `folder` when the job runs.
    Values of the wrong type are left for validation to report.
    """
    if _PATH_KEYS.isdisjoint(mapping):
        return {**mapping, "dir": _as_text(folder)}
    resolved = _resolve(mapping, folder, _COPIED + _NAMED, copy_from)
    if resolved.get("dir") is None:
        resolved["dir"] = _as_text(folder)
    elif isinstance(resolved["dir"], str) and resolved["dir"].startswith("{"):
        resolved["dir"] = os.path.join(_as_text(folder), resolved["dir"])
    return resolved


def resolve_library_paths(mapping: dict[str, Any], folder: str) -> dict[str, Any]:
    """A library's step has its scripts beside it, and works on the files of the job that uses it."""
    return _resolve(mapping, folder, _COPIED)


def _resolve(
    mapping: dict[str, Any], folder: str, places: tuple[tuple[str, ...], ...], copy_from: str | None = None
) -> dict[str, Any]:
    problems: list[tuple[KeyPath, str]] = []

    def settled(value: Any, at: KeyPath, place: tuple[str, ...]) -> Any:
        if isinstance(value, (list, tuple)) and place == ("mail", "attach"):
            return [settled(inner, (*at, index), place) for index, inner in enumerate(value)]
        if not isinstance(value, (str, os.PathLike)):
            return value
        try:
            if place in _COPIED:
                return _copy_file(os.fsdecode(value), copy_from or folder, is_script=place == ("script",))
            return _placed(os.fsdecode(value), folder, is_pattern=place[-1] == "glob")
        except ValueError as error:
            problems.append((at, str(error)))
            return value

    def resolved(step: Any, at: KeyPath) -> Any:
        if isinstance(step, (list, tuple)):
            return [resolved(inner, (*at, index)) for index, inner in enumerate(step)]
        if not isinstance(step, dict) or _PATH_KEYS.isdisjoint(step):
            return step
        step = step | {key: resolved(step[key], (*at, key)) for key in _NESTED if key in step}
        for place in places:
            outer, inner = place[0], place[-1]
            if len(place) == 1 and outer in step:
                step[outer] = settled(step[outer], (*at, outer), place)
            elif isinstance(step.get(outer), dict) and inner in step[outer]:
                step[outer] = step[outer] | {inner: settled(step[outer][inner], (*at, *place), place)}
        return step

    try:
        job = dict(resolved(mapping, ()))
    except RecursionError:
        raise Invalid.listing([(("steps",), "nested too deeply, or a step contains itself")]) from None
    if problems:
        raise Invalid.listing(problems)
    return job


def _placed(path: str, folder: str, is_pattern: bool) -> str:
    if not path or path.startswith("{"):  # a template's value counts from the step's folder
        return path
    if is_pattern:
        import glob

        return os.path.join(_as_text(glob.escape(folder)), os.path.expanduser(path))
    literal, marks, rest = path.partition("{")
    if not marks:
        return _as_text(_absolute(path, folder))
    written_folder = _as_text(_absolute(os.path.dirname(literal), folder))
    return os.path.join(written_folder, os.path.basename(literal)) + marks + rest


def _as_text(path: str) -> str:
    """Paths are templates, but braces in the name of the submitter's folder were not written as one."""
    return path.replace("{", "{% raw %}{{% endraw %}") if "{{" in path or "{%" in path else path


def _absolute(path: str, folder: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    joined = os.path.join(folder, os.path.expanduser(path))
    # Only the file system knows where ".." leads from a linked folder. Other links stay, as they may be moved.
    return os.path.realpath(joined) if "/.." in joined else os.path.normpath(joined)


def _copy_file(path: str, folder: str, is_script: bool) -> dict[str, str]:
    if "\n" in path or "{{" in path:
        advice = '; for the text of a script, use "shell"' if is_script else ""
        raise ValueError(f"this must be the path of a file, which is copied when the job is stored{advice}")
    file = _absolute(path, folder)
    if os.path.exists(file) and not os.path.isfile(file):  # opening a pipe would wait for ever
        raise ValueError(f"{file} is not a regular file")
    way_round = ', or run it with "exec"' if is_script else ""
    try:
        with open(file, "rb") as stream:
            content = stream.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        advice = '; for a command with arguments, use "shell"' if is_script and " " in path else ""
        raise ValueError(f"cannot read {file}: {error.strerror}{advice}") from None
    if len(content) > MAX_SCRIPT_BYTES:
        raise ValueError(f"{file} is over {MAX_SCRIPT_BYTES // 2**20} MB, too large to copy; split it{way_round}")
    try:
        if b"\0" not in content:
            return {"file": file, "text": content.decode("utf-8-sig").replace("\r\n", "\n")}
    except UnicodeDecodeError:
        pass
    raise ValueError(f"{file} is not UTF-8 text; save it as UTF-8{way_round}")
