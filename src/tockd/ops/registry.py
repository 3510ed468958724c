"""The table of operations. Every transport calls them by name, through `dispatch`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tockd.model.fields import Shape
from tockd.model.identity import Role
from tockd.store.connection import Access

HandlerT = TypeVar("HandlerT", bound=Callable[[Any, Any], Any])


class Nothing(Shape):
    """The request of an operation that takes nothing."""


class Addition(Shape):
    """The request of an operation that adds runs, which on PostgreSQL it can do outside any turn."""

    @property
    def needs_the_lock(self) -> bool:
        return False

    @property
    def is_light(self) -> bool:
        """It is better done in a turn, whose one commit then both stores and starts it, if no node waits for that."""
        return False


@dataclass(frozen=True)
class Operation:
    handler: Callable[[Any, Any], Any]
    request: type[Shape]
    role: Role
    route: str
    access: Access | None  # None: the handler gets a `Call`, and opens what transactions it needs


OPERATIONS: dict[str, Operation] = {}


def operation(name: str, route: str, role: Role, access: Access | None) -> Callable[[HandlerT], HandlerT]:
    """The annotation of the handler's `request` says what the payload must be."""

    def register(handler: HandlerT) -> HandlerT:
        OPERATIONS[name] = Operation(handler, inspect.get_annotations(handler)["request"], role, route, access)
        return handler

    return register
