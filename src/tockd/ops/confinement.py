"""What a scheduler run by root must not read or run as itself for an author."""

import os
import pwd
import stat
from pathlib import Path

from tockd.engine.rights import keeps_users_apart
from tockd.engine.transaction import Transaction
from tockd.model.job import Job
from tockd.store.users import account_of
from tockd.wire.errors import Forbidden


def refuse_what_is_out_of_reach(tx: Transaction, job: Job) -> None:
    if tx.caller.is_admin or not keeps_users_apart():
        return
    for plugin in job.plugin_triggers:
        raise Forbidden(f'"{job.name}": the trigger {plugin} listens inside the scheduler, so an admin must apply it')
    for watch in job.watch:
        if not may_list(tx, tx.actor, watch.folder):
            account = account_of(tx.db, tx.actor)
            raise Forbidden(f'"{job.name}": your jobs run as {account}, which may not list {watch.folder}')


def may_list(tx: Transaction, owner: str, folder: str) -> bool:
    """By permission bits, as far down as the path exists. The scheduler reads watched folders as itself."""
    if not keeps_users_apart() or not (name := account_of(tx.db, owner)):
        return True
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        return False
    groups, path = os.getgrouplist(name, account.pw_gid), Path(os.path.realpath(folder))
    for part in (*reversed(path.parents), path):
        try:
            found = part.stat()
        except OSError:
            break
        shift = 6 if found.st_uid == account.pw_uid else 3 if found.st_gid in groups else 0
        wanted = stat.S_IXOTH | (stat.S_IROTH if part == path else 0)
        if found.st_mode >> shift & wanted != wanted:
            return False
    return True
