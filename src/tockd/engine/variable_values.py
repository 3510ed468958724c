"""What a variable holds, the site's own included."""

from tockd.engine.transaction import Transaction
from tockd.model.site_variables import DESCRIPTIONS, LOAD_IN_USE, LOAD_LIMIT, NODE_NAME, USUAL_LOAD_LIMIT
from tockd.model.variables import Value
from tockd.store import claims, variables


def value_of(tx: Transaction, name: str) -> Value | None:
    if name not in DESCRIPTIONS:
        return variables.get(tx.db, name)
    if name == LOAD_IN_USE:
        return load_in_use(tx)
    if name == NODE_NAME:
        return tx.site.node
    return _load_limit(tx) if name == LOAD_LIMIT else variables.get(tx.db, name) or ""


def load_in_use(tx: Transaction) -> int:
    return claims.load_of(tx.db, tx.site.home_id) + tx.load_taken


def load_ceiling(tx: Transaction) -> int:
    """The site's limit never lifts a node above what its own settings allow."""
    limit, own = _load_limit(tx), tx.site.settings.load
    return limit if own is None else min(limit, own)


def _load_limit(tx: Transaction) -> int:
    if isinstance(stored := variables.get(tx.db, LOAD_LIMIT), int):
        return stored
    return USUAL_LOAD_LIMIT if tx.site.settings.load is None else tx.site.settings.load
