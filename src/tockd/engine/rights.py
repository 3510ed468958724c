"""What a run may reach as it works: whatever its owner may, whoever started it."""

import os

from tockd.engine.transaction import Transaction
from tockd.model.identity import Identity
from tockd.model.modes import Owned, Right, allows
from tockd.model.run import Run
from tockd.store import jobs, runs, sharing, users
from tockd.store.jobs import StoredJob
from tockd.wire.errors import Invalid


def identity_of(tx: Transaction, owner: str) -> Identity:
    if user := users.find(tx.db, owner):
        return Identity(owner, "viewer") if user.removed_at else Identity(owner, user.role, frozenset(user.groups))
    return Identity(owner, "admin" if owner in users.built_in() else "viewer")


def owner_may(tx: Transaction, owner: str, thing: Owned, right: Right) -> bool:
    """The store is asked who the owner is only if that matters."""
    return allows(thing, Identity(owner, "viewer"), right) or allows(thing, identity_of(tx, owner), right)


def whole_run(tx: Transaction, run: Run) -> Run:
    """The one whose group and mode count."""
    return runs.get(tx.db, run.root_id) if run.root_id else run


def job_for(tx: Transaction, owner: str, name: str, right: Right) -> StoredJob:
    if not (job := jobs.find(tx.db, name)) or not owner_may(tx, owner, job, Right.READ):
        raise Invalid(f'there is no stored job "{name}"')
    if not owner_may(tx, owner, job, right):
        raise Invalid(f'{owner} may not start the job "{name}", which is {job.owner}\'s')
    return job


def is_job_hidden(tx: Transaction, owner: str, name: str) -> bool:
    job = jobs.find(tx.db, name)
    return job is not None and not owner_may(tx, owner, job, Right.READ)


def require_variable(tx: Transaction, owner: str, name: str, right: Right) -> None:
    if (found := sharing.of_variable(tx.db, name)) and not owner_may(tx, owner, found, right):
        raise Invalid(f'{owner} may not {right.name.lower().replace("operate", "set")} the variable "{name}"')


def keeps_users_apart() -> bool:
    """Any other scheduler runs every job as itself, so whatever it can read, an author's job can."""
    return os.geteuid() == 0


def require_secret(tx: Transaction, owner: str, name: str) -> None:
    if keeps_users_apart() and not owner_may(tx, owner, sharing.of_secret(tx.db, name), Right.READ):
        fix = f"tockd share secret {name} --owner {owner}"
        raise Invalid(f'the jobs of {owner} may not use the secret "{name}"; an admin can allow it with: {fix}')
