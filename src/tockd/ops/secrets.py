"""Operations on secrets. None gives a value back."""

from typing import Annotated, Any

from pydantic import AfterValidator

from tockd.engine.transaction import Transaction
from tockd.model.fields import Shape, Text, VariableName
from tockd.ops.registry import Nothing, operation
from tockd.ops.sharing import sharing_view
from tockd.ops.views import time_view
from tockd.store import secrets, sharing
from tockd.store.connection import Access
from tockd.wire.errors import NotFound, did_you_mean

SHORTEST_SECRET, LONGEST_SECRET = 4, 65_536


def _maskable(value: str) -> str:
    if not SHORTEST_SECRET <= len(value) <= LONGEST_SECRET:
        raise ValueError(f"wants {SHORTEST_SECRET} to {LONGEST_SECRET:,} characters; a shorter one cannot be masked")
    return value


class OneSecret(Shape):
    name: VariableName


class NewSecret(OneSecret):
    value: Annotated[Text, AfterValidator(_maskable)]


@operation("secret.set", "PUT /secrets/{name}", "admin", Access.WRITE)
def set_secret(tx: Transaction, request: NewSecret) -> Any:
    secrets.save(tx.db, request.name, tx.site.sealer.seal(request.value), tx.actor, tx.now)
    tx.record("secret.set", secret=request.name)
    tx.site.vault.refresh(tx.db)
    return {"name": request.name}


@operation("secret.list", "GET /secrets", "author", Access.READ)
def list_secrets(tx: Transaction, request: Nothing) -> Any:
    return [
        {"name": name, "changed_by": by, "changed_at": time_view(at)} | sharing_view(sharing.of_secret(tx.db, name))
        for name, _, by, at in secrets.every(tx.db)
    ]


@operation("secret.remove", "DELETE /secrets/{name}", "admin", Access.WRITE)
def remove_secret(tx: Transaction, request: OneSecret) -> Any:
    if not secrets.delete(tx.db, request.name):
        nearest = did_you_mean(request.name, (row[0] for row in secrets.every(tx.db)))
        raise NotFound(f'there is no secret "{request.name}"{nearest}')
    sharing.set_on_secret(tx.db, request.name, None)
    tx.record("secret.removed", secret=request.name)
    return {"name": request.name}
