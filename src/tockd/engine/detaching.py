"""A command with `detach` leaves its job, and becomes a run of its own."""

from tockd.engine.creating import draft
from tockd.engine.scope import Scope
from tockd.engine.transaction import Transaction
from tockd.model.definition import Definition, Origin
from tockd.model.node import Node
from tockd.model.run import Run
from tockd.store import runs
from tockd.wire.errors import Invalid
from tockd.wire.framing import to_json

_OWN_KEYS = {"description", "arguments", "stdin", "script_on_stdin", "timeout", "retry"}
_INHERITED_KEYS = ("interpreter", "account", "grace", "timeout_signal", "on_lost", "leftovers", "load")


def detached_draft(tx: Transaction, step: Run, node: Node) -> Run:
    """Its definition is the step with every template filled, so it needs nothing more of the run that it leaves."""
    scope, settings, outer = Scope(tx, step, node), node.settings, tx.definition(step.definition)
    job = node.step.model_dump(include=_OWN_KEYS) | {key: getattr(settings, key) for key in _INHERITED_KEYS}
    params = {f"PARAM_{name.upper()}": text for name, text in step.param_texts().items()} if step.params else {}
    job |= {
        "shell": node.work,
        "dir": scope.folder,
        "env": params | scope.fill(settings.env),
        "node": [*settings.labels],
    }
    job |= {"name": step.name, "context": outer.job.context, "wrapper": outer.job.wrapper}
    if scope.secrets_used:
        raise Invalid('a step with "detach" cannot have a secret in its "env", which is stored with its run')
    definition = Definition({key: job[key] for key in job if job[key] not in (None, [])}, Origin(literal=True))
    tx.site.catalogue.store(tx.db, definition, outer.sealed_environment)
    run, root = draft(tx, definition, None), runs.get(tx.db, step.root_id or step.id)
    run.owner, run.created_by, run.owner_group, run.mode = root.owner, root.created_by, root.owner_group, root.mode
    run.date, run.priority, run.triggered_by = step.date, step.priority, step.id
    run.scope = to_json({"row": step.seen["row"]}) if "row" in step.seen else None
    return run
