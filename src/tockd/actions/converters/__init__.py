"""Converters turn result sets into an output. Built-in ones and plugins share the interface here."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from tockd.wire.errors import did_you_mean
from tockd.wire.failure import ActionFailed

ENTRY_POINT_GROUP = "tockd.converters"

_BUILT_IN = {"csv": "to_csv", "html": "to_html", "json": "to_json", "xlsx": "to_xlsx"}


@dataclass(frozen=True)
class Table:
    """One result set. Its rows can be read once, and only until the next table is taken."""

    columns: list[str]
    rows: Iterator[Sequence[Any]]

    @property
    def keys(self) -> list[str]:
        """The column names made distinct, for mappings: a second `id` becomes `id_2`."""
        keys: dict[str, None] = {}
        for column in self.columns:
            key, number = column, 1
            while key in keys or (number > 1 and key in self.columns):
                number += 1
                key = f"{column}_{number}"
            keys[key] = None
        return list(keys)


Convert = Callable[[Iterator[Table], Path, dict[str, Any]], dict[str, Any] | None]


@dataclass(frozen=True)
class Converter:
    function: Convert
    extension: str | None
    options: Collection[str]
    many_tables: bool

    def __call__(self, tables: Iterator[Table], output: Path, options: dict[str, Any]) -> dict[str, Any] | None:
        for name in options:
            if name not in self.options:
                known = f"; this format takes {', '.join(self.options) or 'none'}"
                raise ActionFailed(f'unknown option "{name}"{did_you_mean(name, self.options) or known}')
        return self.function(tables, output, options)


def converter(
    *, extension: str | None = None, options: Collection[str] = (), many_tables: bool = False
) -> Callable[[Convert], Converter]:
    """Declare a converter.

    Without an `extension` it makes no file, and `output` is a scratch path. With `many_tables` it gets every
    result set, and otherwise the last. Options that are not listed are refused.
    """
    return lambda function: Converter(function, extension, options, many_tables)


@cache
def find(name: str) -> Convert:
    if name in _BUILT_IN:
        return cast(Convert, import_module(f"{__name__}.{_BUILT_IN[name]}").convert)
    from importlib.metadata import entry_points

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        known = sorted({*_BUILT_IN, *plugins.names})
        raise ActionFailed(f'unknown format "{name}"' + (did_you_mean(name, known) or f"; use {', '.join(known)}"))
    try:
        return cast(Convert, plugins[name].load())
    except (ImportError, AttributeError) as error:
        raise ActionFailed(f'cannot load the format "{name}": {error}') from None


def format_of(file: Path) -> str:
    """The format that a file's extension names."""
    extension = file.suffix.lower().removeprefix(".")
    name = "html" if extension == "htm" else extension
    try:
        find(name)
    except ActionFailed:
        raise ActionFailed(f'the name "{file.name}" does not say which format to write; add "format"') from None
    return name
