"""Whether work that is yet to be done depends on a variable."""

from tockd.engine.transaction import Transaction
from tockd.store import variables


def is_in_use(tx: Transaction, name: str) -> bool:
    """By a condition or an assignment of a stored job, or of a run that has not ended."""
    return any(
        term[0] == name
        for digest in variables.definitions_in_use_mentioning(tx.db, name)
        for node in tx.definition(digest).plan.nodes.values()
        for part, terms in (node.admission or {}).items()
        if part != "locks"
        for term in terms
    )
