"""tockd: a batch job scheduler."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.client.async_client import AsyncClient, connect_async
    from tockd.client.async_handles import AsyncBatch, AsyncMessage, AsyncRun
    from tockd.client.batches import Batch
    from tockd.client.client import Client, connect
    from tockd.client.current import current
    from tockd.client.handle import Run, RunFailed
    from tockd.client.messages import Message
    from tockd.client.tasks import Task, task
    from tockd.wire.errors import Conflict, Error, Forbidden, Invalid, NotFound, Unreachable, WaitTimeout

__version__ = "0.1.0"
__all__ = [
    "AsyncBatch",
    "AsyncClient",
    "AsyncMessage",
    "AsyncRun",
    "Batch",
    "Client",
    "Conflict",
    "Error",
    "Forbidden",
    "Invalid",
    "Message",
    "NotFound",
    "Run",
    "RunFailed",
    "Task",
    "Unreachable",
    "WaitTimeout",
    "connect",
    "connect_async",
    "current",
    "task",
]

_CLIENT_MODULES = {
    "async_client": ("AsyncClient", "connect_async"),
    "async_handles": ("AsyncBatch", "AsyncMessage", "AsyncRun"),
    "batches": ("Batch",),
    "client": ("Client", "connect"),
    "current": ("current",),
    "handle": ("Run", "RunFailed"),
    "messages": ("Message",),
    "tasks": ("Task", "task"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """Imports on first use, because every command and every worker imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'tockd' has no attribute {name!r}")
        from importlib import import_module

        module = next((f"client.{one}" for one, names in _CLIENT_MODULES.items() if name in names), "wire.errors")
        found = globals()[name] = getattr(import_module(f"tockd.{module}"), name)
        return found
