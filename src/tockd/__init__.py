"""tockd: a batch job scheduler."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tockd.client.batches import Batch
    from tockd.client.client import Client, connect
    from tockd.client.handle import Run, RunFailed
    from tockd.client.messages import Message
    from tockd.client.tasks import Task, task
    from tockd.wire.errors import Conflict, Error, Forbidden, Invalid, NotFound, Unreachable, WaitTimeout

__version__ = "0.1.0"
__all__ = [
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
    "task",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        """Imports on first use, because every command and every worker imports this package."""
        if name in __all__:
            from importlib import import_module

            for module in ("wire.errors", "client.client", "client.handle", "client.tasks", "client.batches"):
                if found := getattr(import_module(f"tockd.{module}"), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module 'tockd' has no attribute {name!r}")
