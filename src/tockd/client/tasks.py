"""`@tockd.task`: a function that can be submitted."""

import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from tockd.client.client import Client, connect
from tockd.client.entries import encode_call, entries_of, own_origin
from tockd.client.handle import Run
from tockd.wire.errors import Invalid

P = ParamSpec("P")
R = TypeVar("R")


class Task(Generic[P, R]):
    def __init__(self, function: Callable[P, R], options: dict[str, Any], client: Client | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__tockd_function__ = function
        self._options = options
        self._client = client

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls the function here and now, with no scheduler."""
        return self.__tockd_function__(*args, **kwargs)

    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        return self._submit([encode_call(args, kwargs)])[0]

    def map(self, items: Iterable[Any]) -> list[Run[R]]:
        """One run for each item, which is its one argument, all stored in one transaction."""
        return self._submit([encode_call((item,), None) for item in items])

    def options(self, *, client: Client | None = None, **options: Any) -> "Task[P, R]":
        """The same task with other job keys (`queue`, `retry`, ...), or `at`, `delay`, `hold`, `key` or `date`."""
        return Task(self.__tockd_function__, self._options | options, client or self._client)

    def _submit(self, calls: list[str]) -> list[Run[R]]:
        if not calls:
            return []
        (entry,) = entries_of([{"python": self._import_name, "on_lost": "retry", **self._options}], numbered=False)
        client = self._client or _default_client(os.environ.get("TOCKD_HOME"), os.environ.get("TOCKD_DB"))
        return client.submit_entries([entry | {"calls": calls}], own_origin() | {"task": True})

    @functools.cached_property
    def _import_name(self) -> str:
        function = self.__tockd_function__
        module = function.__module__
        if "<" in function.__qualname__:
            raise Invalid(
                f"{function.__qualname__} cannot be a task: a worker can import only a module's own functions"
            )
        if module in ("__main__", "__mp_main__"):
            main = sys.modules[module]
            file = getattr(main, "__file__", "")
            if not (main.__spec__ or file.endswith(".py")):
                raise Invalid(f"{function.__qualname__} cannot be a task: a worker can import it only from a .py file")
            module = main.__spec__.name if main.__spec__ else os.path.basename(file).removesuffix(".py")
        return f"{module}:{function.__qualname__}"


@functools.cache
def _default_client(home: str | None, url: str | None) -> Client:
    return connect(url, home=home)


@overload
def task(function: Callable[P, R], /) -> Task[P, R]: ...
@overload
def task(**options: Any) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(function: Callable[P, R] | None = None, /, **options: Any) -> Any:
    """Use it bare, or with the keys of a job: `@tockd.task(queue="mail", retry=3)`."""
    return Task(function, options) if function else functools.partial(Task, options=options)
