"""Whose account a run gets, and the step folders that such an account can reach although the home is closed to it."""

import json
import os
import pwd
import stat

from tockd.engine.transaction import Transaction
from tockd.logs.files import remove_folder, step_folder
from tockd.model.run import Run
from tockd.store import users
from tockd.wire.errors import Invalid
from tockd.worker.accounts import Account, new_folder

_IS_ROOT = os.geteuid() == 0


def account_for(tx: Transaction, run: Run) -> Account | None:
    """None is the scheduler's own."""
    if not _IS_ROOT or run.owner in users.built_in() or not (name := users.account_of(tx.db, run.owner)):
        return None
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise Invalid(f'{run.owner}\'s jobs run as the account "{name}", which this machine does not have') from None
    files = tx.site.settings.account_files
    return Account(name, entry.pw_uid, entry.pw_gid, entry.pw_dir, files) if entry.pw_uid else None


def new_step_folder(tx: Transaction, run_id: int, account: Account) -> str:
    """Outside the home, where a link takes its usual place. The account gets it from `give`."""
    link = step_folder(tx.site.home.files, run_id)
    try:
        remove_folder(link)  # an earlier attempt's
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(folder := new_folder(account), link)
        os.chmod(folder, 0o700)
    except OSError as error:
        raise Invalid(f"cannot make a folder for the account {account.name}: {error}") from None
    return folder


def give(account: Account, *paths: str) -> None:
    for path in paths:
        os.chown(path, account.uid, account.gid)


def take_back_rows(path: str) -> bool:
    """Whether root can safely read a file of rows: an account could have put a link to the key in its place."""
    if not os.path.islink(folder := os.path.dirname(path)):
        return True
    try:
        os.chown(folder, 0, 0)
        os.chmod(folder, 0o700)
        found = os.lstat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_nlink != 1:
            return False
        # A copy, since the account may still hold the file open.
        with open(path, encoding="ascii") as given:
            os.unlink(path)
            with open(path, "x") as copy:
                for line in given:
                    if not isinstance(json.loads(line), dict):
                        return False
                    copy.write(line)
    except (OSError, ValueError, RecursionError):
        return False
    return True
