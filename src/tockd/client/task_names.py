"""Where a worker finds a task: where it was when it was submitted or, if that is gone, by its name."""

import os
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from tockd.wire.errors import Invalid

_named: dict[str, Callable[..., Any]] = {}


def import_name(function: Callable[..., Any]) -> str:
    """`module:function`. A script's own functions are known by the name under which it can be imported."""
    module = function.__module__
    if "<" in function.__qualname__:
        raise Invalid(f"{function.__qualname__} cannot be a task: a worker can import only a module's own functions")
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        file = getattr(main, "__file__", "")
        if main.__spec__ and main.__spec__.name != "__main__":
            module = main.__spec__.name
        elif file.endswith(".py") and Path(file).stem.isprintable() and Path(file).stem != "__main__":
            module = Path(file).stem
        else:
            raise Invalid(
                f"{function.__qualname__} cannot be a task: a worker can import it only from a .py file with a name"
            )
    return f"{module}:{function.__qualname__}"


def register(name: str, function: Callable[..., Any]) -> None:
    other = _named.get(name, function)
    # One file may be imported twice, as a script and as a module.
    if _source_of(other) != _source_of(function) and other.__module__ in sys.modules:
        raise Invalid(f'two tasks are called "{name}": {other.__module__}.{other.__qualname__} and this one')
    _named[name] = function


def find_moved(name: str, old_module: str) -> Callable[..., Any] | None:
    """Among what is imported, then in the old module's package, importing only a file that declares this name."""
    if name not in _named:
        for module, file in _modules_near(old_module):
            if _declares(file, name):
                import_module(module)
                if name in _named:
                    break
    return _named.get(name)


def _source_of(function: Callable[..., Any]) -> tuple[str, str]:
    file = getattr(sys.modules.get(function.__module__), "__file__", None)
    return os.path.realpath(file) if file else function.__module__, function.__qualname__


def _modules_near(old_module: str) -> Iterator[tuple[str, Path]]:
    package = old_module.partition(".")[0]
    libraries = tuple(os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))
    for folder in map(Path, dict.fromkeys(sys.path)):
        files = sorted((folder / package).rglob("*.py"))
        if not str(folder).startswith(libraries):
            files += sorted(folder.glob("*.py")) + sorted(folder.glob("*/tasks.py"))
        for file in files:
            yield ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"), file


def _declares(file: Path, name: str) -> bool:
    import ast

    try:
        source = file.read_bytes()
        nodes = ast.walk(ast.parse(source)) if name.encode() in source else ()
    except (OSError, SyntaxError, ValueError):
        return False
    return any(
        keyword.arg == "name" and isinstance(keyword.value, ast.Constant) and keyword.value.value == name
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "task"
        for keyword in node.keywords
    )
