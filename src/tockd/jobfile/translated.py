"""A job that was made from a file in another system's language."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tockd.wire.errors import Invalid, describe_problem


@dataclass(frozen=True)
class Translated:
    """`data` is the job mapping, as a job file would have it; relative paths count from the folder of `path`.

    `lines` gives the line that a path of keys came from, and `line` that of the rest. `files` names the file of
    any line that is not in `path`. `comment` goes above the YAML.
    """

    data: dict[str, Any]
    path: Path
    line: int = 1
    lines: Mapping[tuple[str | int, ...], int] = field(default_factory=dict)
    comment: str = ""
    files: Mapping[tuple[str | int, ...], str] = field(default_factory=dict)

    def line_of(self, key_path: Sequence[str | int]) -> int:
        return self.lines.get(self._nearest(key_path), self.line)

    def locate(self, error: Invalid) -> Invalid:
        """The same error, with the file and line before each problem."""
        problems = error.problems or [((), str(error))]
        lines = (f"{self._place_of(keys)}: {describe_problem(keys, text)}" for keys, text in problems)
        return Invalid("\n".join(lines), problems)

    def _place_of(self, key_path: Sequence[str | int]) -> str:
        return f"{self.files.get(self._nearest(key_path), self.path)}:{self.line_of(key_path)}"

    def _nearest(self, key_path: Sequence[str | int]) -> tuple[str | int, ...]:
        prefixes = (tuple(key_path[:length]) for length in range(len(key_path), 0, -1))
        return next((keys for keys in prefixes if keys in self.lines), ())
