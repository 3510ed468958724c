"""Each entity's methods, and how a request's body reaches one."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tockd.dialects.ubq import messages
from tockd.dialects.ubq.entities import MESSAGES, RUN_STATISTICS, SCHEDULERS, Entity
from tockd.dialects.ubq.messages import Session
from tockd.dialects.ubq.selecting import Query, select
from tockd.model.fields import Shape
from tockd.model.problems import validate
from tockd.wire.errors import Invalid, NotFound, did_you_mean

EXECUTE = "executeSchedulerTask"


class Method(NamedTuple):
    shape: type[Shape]
    handler: Callable[[Session, Any], dict[str, Any]]


def _select_from(entity: Entity) -> dict[str, Method]:
    return {"select": Method(Query, lambda session, query: select(session.call, entity, query))}


_METHODS = {entity.name: _select_from(entity) for entity in (MESSAGES, RUN_STATISTICS, SCHEDULERS)}
_METHODS[MESSAGES.name] |= {
    "addqueue": Method(messages.NewMessage, messages.addqueue),
    "success": Method(messages.OneMessage, messages.success),
    **dict.fromkeys(("addNew", "addnew"), Method(messages.AddNew, messages.add_new)),  # ubq's clients send the latter
    "insert": Method(messages.Insert, messages.insert),
    "update": Method(messages.Update, messages.update),
    "delete": Method(messages.Delete, messages.delete),
}
ENTITIES = tuple(_METHODS)


def answer(session: Session, entity: str, name: str, body: Any) -> dict[str, Any]:
    if not (method := _METHODS[entity].get(name)):
        known = [*_METHODS[entity], *([EXECUTE] if entity == MESSAGES.name else [])]
        raise NotFound(f'{entity} has no method "{name}"{did_you_mean(name, known)}')
    if not isinstance(body, dict):
        raise Invalid("the body wants a JSON object")
    named = {"entity": entity, "method": name}
    for key, in_path in named.items():
        if str(body.get(key, in_path)).lower() != in_path.lower():
            raise Invalid.listing([((key,), "differs from the one in the path")])
    request = validate(method.shape, {key: value for key, value in body.items() if key not in named})
    return named | method.handler(session, request)
