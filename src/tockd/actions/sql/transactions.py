"""Keeps a script's own BEGIN and COMMIT from breaking all-or-nothing."""

from dataclasses import dataclass

from tockd.actions.sql.script import Statement
from tockd.wire.failure import ActionFailed

# SQLite refuses these inside a transaction or, worse, ignores them.
_EARLY_PRAGMAS = {"foreign_keys", "journal_mode", "synchronous"}


@dataclass(frozen=True)
class Plan:
    settings: list[Statement]
    """What runs before the transaction."""
    begin: Statement | None
    """The script's own BEGIN, which may choose an isolation level."""
    body: list[Statement]


def plan(statements: list[Statement], transaction: bool) -> Plan:
    if not statements:
        raise ActionFailed("the SQL holds no statement")
    controls = [statement for statement in statements if _begins(statement) or _ends(statement)]
    if controls and _begins(controls[-1]):
        raise ActionFailed(f"{controls[-1]}: this {controls[-1].verb.upper()} has no COMMIT")
    if not transaction:
        return Plan([], None, statements)
    early = next((index for index, each in enumerate(statements) if not _is_early(each)), len(statements) - 1)
    body, begin = statements[early:], None
    if _begins(body[0]) and body[-1].verb in ("commit", "end"):
        begin, body = body[0], body[1:-1]
    for statement in sorted(body, key=_begins):  # an early COMMIT is the likelier mistake, so it is named first
        if _begins(statement) or _ends(statement):
            raise ActionFailed(
                f"{statement}: {statement.verb.upper()} would break up the script's one transaction; "
                'remove it, or set "transaction: false" to manage transactions yourself'
            )
        if _is_early(statement) and statement is not body[-1]:
            raise ActionFailed(f"{statement}: this PRAGMA has no effect inside a transaction; put it first")
    return Plan(statements[:early], begin, body)


def _is_early(statement: Statement) -> bool:
    return statement.verb == "pragma" and not _EARLY_PRAGMAS.isdisjoint(statement.words[1:3])


def _begins(statement: Statement) -> bool:
    return statement.verb == "begin" or statement.words[:2] == ["start", "transaction"]


def _ends(statement: Statement) -> bool:
    if statement.verb == "rollback":
        return "to" not in statement.words
    return statement.verb in ("commit", "end", "abort") or statement.words == ["prepare", "transaction"]
