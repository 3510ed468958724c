"""`doctor`'s check of a scheduler run by root: that the accounts which jobs run as can use its installation."""

import os
import pwd
import sys
from collections.abc import Iterator

from tockd.engine.transaction import Transaction
from tockd.node.doctor_findings import Finding, ok, problem, some_of
from tockd.store import jobs, users
from tockd.worker import installation
from tockd.worker.accounts import Account, spawn_as


def check_accounts(tx: Transaction) -> Iterator[Finding]:
    shut_out: dict[str, list[str]] = {}
    for name in sorted(_accounts_of_jobs(tx)):
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            yield problem(f'this machine has no account "{name}"', "add it, or give its user or job another")
            continue
        account = Account(name, entry.pw_uid, entry.pw_gid, entry.pw_dir, "")
        try:
            pid = spawn_as(account, ["true"], "/", {}, {}, (), installation.parts_for(sys.executable))
        except OSError as error:
            shut_out.setdefault(error.filename, []).append(name)
        else:
            os.waitpid(pid, 0)
    for path, names in shut_out.items():
        cause = (
            f"{path} is closed to {some_of(names)}, whose jobs can run no Python step, built-in action or tockd command"
        )
        yield problem(cause, installation.ADVICE)
    yield ok("each that jobs run as can read tockd's installation")


def _accounts_of_jobs(tx: Transaction) -> set[str]:
    stored = jobs.every(tx.db)
    owners = {user.name for user in users.every(tx.db) if user.role in ("author", "admin")}
    names = {users.account_of(tx.db, owner) for owner in owners | {job.owner for job in stored}}
    for job in stored:
        if not (definition := tx.definition(job.definition)).fault:
            names |= {node.settings.account for node in definition.plan.nodes.values()}
    return {name for name in names if name}
