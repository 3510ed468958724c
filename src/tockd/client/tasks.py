"""`@tockd.task`: a function that can be submitted."""

import copy
import functools
import os
from collections.abc import Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from tockd.client import task_names
from tockd.client.arguments import encode_call
from tockd.client.client import Client, connect
from tockd.client.entries import current_folder, entries_of, own_origin
from tockd.client.handle import Run
from tockd.wire.errors import Invalid

if TYPE_CHECKING:
    import inspect

    from tockd.client.async_client import AsyncClient
    from tockd.client.async_handles import AsyncBatch, AsyncRun
    from tockd.client.batches import Batch

P = ParamSpec("P")
R = TypeVar("R")
A = TypeVar("A", contravariant=True)

# These say when the stored job starts by itself, which is nothing to a submit.
_SCHEDULE_KEYS = ("schedule", "after", "deadline", "pause_after_failures")
_SITE_VARIABLES = ("TOCKD_HOME", "TOCKD_DB", "TOCKD_SERVER", "TOCKD_TOKEN", "TOCKD_SOCKET")


class _Parameters:
    """Whether arguments fit depends only on their count and keywords, so each such shape is checked once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._fitting: set[tuple[object, ...]] = set()

    @functools.cached_property
    def _signature(self) -> "inspect.Signature":
        import inspect

        # A decorator may supply some of the arguments of the function that it wraps.
        return inspect.signature(self._function, follow_wrapped=False)

    @functools.cached_property
    def names(self) -> list[str]:
        positional = (one for one in self._signature.parameters.values() if one.kind <= one.VAR_POSITIONAL)
        return ["*" * (one.kind is one.VAR_POSITIONAL) + one.name for one in positional] or ["*args"]

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if (shape := (len(args), *kwargs)) in self._fitting:
            return
        try:
            self._signature.bind_partial(*args, **kwargs)  # first, as a misspelled name also leaves one missing
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(self._signature.parameters)
            raise Invalid(f"{self._function.__qualname__}({names}): {error}") from None
        if len(self._fitting) < 1000:
            self._fitting.add(shape)


class Task(Generic[P, R]):
    def __init__(self, function: Callable[P, R], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__tockd_function__ = function
        self._options = options
        self._parameters = _Parameters(function)
        self._entries: dict[str, dict[str, Any]] = {}  # by the folder that paths count from
        self._client: Client | AsyncClient | None = None
        self._batch: Batch | AsyncBatch | None = None
        self._connection: Any = None
        if "name" in options:
            task_names.register(options["name"], function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls the function here and now, with no scheduler."""
        return self.__tockd_function__(*args, **kwargs)

    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        self._parameters.check(args, kwargs)
        return self._submit([encode_call(args, kwargs, self._parameters.names)])[0]

    def map(self: "_TakesOne[A, R]", items: Iterable[A]) -> list[Run[R]]:
        """One run for each item, which is its one argument, all stored in one transaction."""
        assert isinstance(self, Task)
        if isinstance(items, str | bytes):
            raise Invalid(
                "map wants a list of items, and would make a run of each character of this; use submit for one"
            )
        self._parameters.check((None,), {})
        names, calls = self._parameters.names, []
        for item in items:
            try:
                calls.append(encode_call((item,), None, names))
            except Invalid as error:
                raise error.under(len(calls)) from None
        return self._submit(calls) if calls else []

    async def submit_async(self, *args: P.args, **kwargs: P.kwargs) -> "AsyncRun[R]":
        return (await self._off_the_loop(lambda task: [task.submit(*args, **kwargs)]))[0]

    async def map_async(self: "_TakesOne[A, R]", items: Iterable[A]) -> "list[AsyncRun[R]]":
        assert isinstance(self, Task)
        return await self._off_the_loop(lambda task: task.map(items))

    def options(
        self,
        *,
        client: "Client | AsyncClient | None" = None,
        batch: "Batch | AsyncBatch | dict[str, Any] | None" = None,
        connection: Any = None,
        **options: Any,
    ) -> Self:
        """The same task with other job keys (`queue`, `retry`, ...), or `at`, `delay`, `hold`, `key` or `date`.

        It is submitted through `client`, as a member of `batch`, or in the transaction of `connection`.
        """
        task = copy.copy(self)
        if isinstance(batch, dict):  # the job key of that name
            options["batch"] = batch
        elif batch is not None:
            task._batch = batch
        if options:
            task._options, task._entries = self._options | options, {}
        task._client = client or self._client
        task._connection = self._connection if connection is None else connection
        if task._batch is not None and task._connection is not None:
            raise Invalid('a batch is stored when its block ends, so its members take no "connection"')
        return task

    def as_job(self) -> dict[str, Any]:
        """The mapping that `apply` stores. Without a `name`, the job is called `module.function`."""
        job = self._job()
        if "params" not in job or "args" in job or "kwargs" in job:
            self._parameters.check(tuple(job.get("args") or ()), job.get("kwargs") or {})
        return {"name": job["python"].replace(":", "."), **job}

    @property
    def is_scheduled(self) -> bool:
        return bool(self._options.get("schedule") or self._options.get("after"))

    def _job(self) -> dict[str, Any]:
        return {"python": task_names.import_name(self.__tockd_function__), "on_lost": "retry", **self._options}

    def _submit(self, calls: list[str]) -> list[Run[R]]:
        if not (entry := self._entries.get(folder := current_folder())):
            left_out = (*_SCHEDULE_KEYS, "args", "kwargs") if self.is_scheduled else ()
            job = {key: value for key, value in self._job().items() if key not in left_out}
            (entry,) = entries_of([job], numbered=False)
            self._entries[folder] = entry
        entries, origin = [entry | {"calls": calls}], own_origin()
        origin["task"] = True
        if self._batch is not None:
            return _blocking(self._batch).submit_entries(entries, origin)  # type: ignore[no-any-return]
        client: Client = _blocking(self._client) or default_client()
        return client.submit_entries(entries, origin, self._connection)

    async def _off_the_loop(self, submit: "Callable[[Task[Any, R]], list[Run[R]]]") -> "list[AsyncRun[R]]":
        from tockd.client.async_client import AsyncClient

        client = self._client
        if not isinstance(client, AsyncClient):
            client = AsyncClient.around(client or default_client())
        if self._batch is not None and hasattr(self._batch, "adding"):
            return await self._batch.adding(lambda: submit(self))
        return await client.storing(self._connection, lambda lent: submit(self.options(connection=lent)))


class _TakesOne(Protocol[A, R]):
    """A task that can be called with one argument."""

    def submit(self, item: A, /) -> Run[R]: ...


class AsyncTask(Task[P, R]):
    """Of an `async def` function. Its runs give the awaited value, and calling it gives the coroutine."""

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]: ...  # type: ignore[override]


def _blocking(one: Any) -> Any:
    return getattr(one, "blocking", one)


def default_client() -> Client:
    return _client_for(*map(os.environ.get, _SITE_VARIABLES))


@functools.cache
def _client_for(*_: str | None) -> Client:
    return connect()


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


@overload
def task(function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...
@overload
def task(function: Callable[P, R], /) -> Task[P, R]: ...
@overload
def task(**options: Any) -> _Decorator: ...
def task(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Use it bare, or with the keys of a job: `@tockd.task(queue="mail", retry=3)`."""
    if function is None:
        return functools.partial(Task, options=options)
    if not callable(function):
        raise Invalid(f'task() takes its options by keyword, such as task(name="{function}")')
    return Task(function, options)
