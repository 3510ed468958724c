"""Which files start a job, and when."""

import fnmatch
import os
import re
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tockd.model.fields import Duration, FilledText, Shape, as_list

FileEvent = Literal["arrival", "deletion"]

# What editors, browsers and transfer programs call a file that is not yet whole, or is only their own.
_PARTIAL_STARTS = (".", "~$")
_PARTIAL_ENDS = (
    *(".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", ".download", ".opdownload"),
    *(".swp", "._copying_", "~"),
)
_PLACEHOLDER = re.compile(r"\{(name|stem)\}")


def _pattern(text: str) -> str:
    if "/" in text:
        raise ValueError('matches a file\'s name alone; put the folder in "dir", and use "recursive" for those below')
    return text


def _marker(text: str) -> str:
    literal = _PLACEHOLDER.sub("", text)
    if not literal.strip(".") or set(literal) & set("/{}*?"):
        raise ValueError(
            f'wants a suffix such as ".done", a name such as "READY", or a template such as "{{stem}}.ok" '
            f'or "{{name}}.ok"; got "{text}"'
        )
    return text


def is_partial(name: str) -> bool:
    return name.startswith(_PARTIAL_STARTS) or name.lower().endswith(_PARTIAL_ENDS)


def _expression(pattern: str) -> str:
    """Passes over each kind of partial name that the pattern does not spell out."""
    starts = [re.escape(start) for start in _PARTIAL_STARTS if not pattern.startswith(start)]
    ends = [re.escape(end) for end in _PARTIAL_ENDS if not pattern.lower().endswith(end)]
    return rf"(?!{'|'.join(starts)})(?!.*(?:{'|'.join(ends)})\Z){fnmatch.translate(pattern)}"


class Watch(Shape):
    dir: FilledText
    pattern: Annotated[
        list[Annotated[FilledText, AfterValidator(_pattern)]], BeforeValidator(as_list), Field(min_length=1)
    ] = ["*"]  # noqa: RUF012
    on: Annotated[list[FileEvent], BeforeValidator(as_list), Field(min_length=1)] = ["arrival"]  # noqa: RUF012
    settle: Duration = 5.0
    marker: Annotated[FilledText, AfterValidator(_marker)] | None = None
    recursive: bool = False
    existing: bool = True
    settle_on: Literal["change", "size", "write", "read"] = "change"  # what must stop for `settle`
    again: bool = True  # a file that changes arrives again
    exact: bool = False  # letter case counts, and no name is taken for a partial file's
    once: bool = False  # the first file pauses the job

    @cached_property
    def folder(self) -> str:
        return self.dir.rstrip("/") or "/"

    def covers(self, folder: str) -> bool:
        if folder == self.folder:
            return True
        below = folder.removeprefix(os.path.join(self.folder, ""))
        return below != folder and all(map(self.enters, below.split("/")))

    def enters(self, name: str) -> bool:
        return self.recursive and (self.exact or not is_partial(name))

    def matches(self, name: str) -> bool:
        return bool(self._names.match(name)) and not self.is_marker(name)

    def is_marker(self, name: str) -> bool:
        return self.marker is not None and bool(self._marker_names.fullmatch(name))

    def markers_of(self, name: str) -> list[str]:
        """Any one of these will do. They are in lower case."""
        parts = {"name": name, "stem": os.path.splitext(name)[0]}
        return [template.format_map(parts).lower() for template in self._marker_templates]

    @cached_property
    def _names(self) -> re.Pattern[str]:
        if self.exact:
            return re.compile("|".join(map(fnmatch.translate, self.pattern)))
        return re.compile("|".join(map(_expression, self.pattern)), re.IGNORECASE | re.DOTALL)

    @cached_property
    def _marker_templates(self) -> list[str]:
        if self.marker and self.marker.startswith(".") and "{" not in self.marker:
            return ["{name}" + self.marker, "{stem}" + self.marker]
        return [self.marker] if self.marker else []

    @cached_property
    def _marker_names(self) -> re.Pattern[str]:
        literals = _PLACEHOLDER.split(self._marker_templates[0])[::2]
        return re.compile(".+".join(map(re.escape, literals)), re.IGNORECASE | re.DOTALL)
