"""The operation that tells a site's database from any other."""

from typing import Any

from tockd.engine.transaction import Transaction
from tockd.ops.registry import Nothing, operation
from tockd.store.connection import Access


@operation("site.store", "GET /site/store", "operator", Access.READ)
def store(tx: Transaction, request: Nothing) -> Any:
    """The store's format, who asks and, on PostgreSQL, an `identity` that holds until the server restarts."""
    identity = None
    if tx.site.database.url:
        from tockd.store.postgres import IDENTITY

        identity = tx.db.value(f"SELECT {IDENTITY}")
    caller = {"name": tx.caller.name, "role": tx.caller.role, "groups": sorted(tx.caller.groups)}
    return {"identity": identity, "format": tx.db.schema_version(), "caller": caller}
