"""For each action: the program or function that a worker starts, and what it is given."""

import json
import os
import pwd
import shutil
import sys
import sysconfig
from functools import lru_cache
from typing import Any, NamedTuple

from tockd.engine.accounts import account_for, give, new_step_folder
from tockd.engine.delegates import delegate_fields, is_delegate
from tockd.engine.requests import request_for, with_secrets
from tockd.engine.scope import Scope
from tockd.engine.site import Site
from tockd.engine.transaction import Transaction
from tockd.logs.files import step_folder
from tockd.logs.masking import spellings
from tockd.model.definition import Definition
from tockd.model.node import Node
from tockd.model.run import Run
from tockd.model.slots import Slot
from tockd.wire.errors import Invalid
from tockd.wire.framing import to_json
from tockd.worker.accounts import Account

Order = dict[str, Any]

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
JOBS_PATH = f"{_SYSTEM_PATH}:{sysconfig.get_path('scripts')}"  # the last, so that a job can call tockd
# Linux refuses a single argument over 128 kB.
_LONGEST_SHELL_ARGUMENT = 30_000
# What describes the submitter's own run or shell, and would mislead the job.
_NOT_CARRIED = {"PWD", "OLDPWD", "_"} | {
    f"TOCKD_{name}"
    for name in ("RUN_ID", "ATTEMPT", "DATE", "SCHEDULED_AT", "INPUT", "FILE", "BATCH", "NOTES", "PARAMS", "SOCKET")
}


class Launch(NamedTuple):
    """The part of an order that comes from the step, and not from the run."""

    flavour: str  # a worker serves one flavour, so that it keeps to one account and its Python process stays warm
    fields: Order
    filled_env: dict[str, str]
    call: str | None  # a function's arguments, where the run has none of its own


def launch_for(tx: Transaction, run: Run, definition: Definition, node: Node) -> Launch:
    """Raises an `Error` if a template cannot be filled, or a setting or secret is missing."""
    if is_delegate(node):
        fields = delegate_fields(tx.site, node, _environment(tx.site, None, None))
        # A flavour that no account's name can be.
        return Launch(":delegate", fields, {}, to_json(Scope(tx, run, node).fill(node.work)))
    account = account_for(tx, run)
    if node.settings.account:
        account = _named_account(tx.site, node.settings.account, account)
    if node.is_dynamic:
        return _launch(tx, definition, node, Scope(tx, run, node), account)
    known, case = _constant_launches(tx.site, tx.site.settings_stamp, definition), (node, run.queue, account)
    if not (launch := known.get(case)):
        launch = _launch(tx, definition, node, Scope(tx, run, node), account)
        if "own_masks" not in launch.fields:  # a secret in the queue's `env` may change at any time
            known[case] = launch
    return launch


def _named_account(site: Site, name: str, owners: Account | None) -> Account | None:
    """Only a run that would be root's can change account, so the key gives nobody more than they had."""
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise Invalid(f'account: this machine has no account "{name}"') from None
    user_id = owners.uid if owners else os.geteuid()
    if entry.pw_uid == user_id:
        return owners
    if user_id != 0:
        cause = (
            f'its owner\'s jobs run as "{owners.name}"' if owners else "the scheduler runs neither as that nor as root"
        )
        raise Invalid(f'account: it is to run as "{name}", but {cause}')
    return Account(name, entry.pw_uid, entry.pw_gid, entry.pw_dir, site.settings.account_files)


@lru_cache(maxsize=64)
def _constant_launches(site: Site, settings_stamp: object, definition: Definition) -> dict[object, Launch]:
    return {}


def _launch(tx: Transaction, definition: Definition, node: Node, scope: Scope, account: Account | None) -> Launch:
    site, settings = tx.site, node.settings
    queue = site.settings.queue(scope.run.queue or "" if node.action == "python" else "")
    if queue.dir:
        scope.folder = queue.dir
    elif account and settings.dirs in ((), (site.home.path,)):  # the latter is where hooks run
        scope.folder = account.home if os.path.isdir(account.home) else "/"
    env = _environment(site, definition.sealed_environment, account)
    if queue.env:
        env = env | {name: with_secrets(text, "text", scope) for name, text in queue.env.items()}
    filled_env = {}
    if settings.env:
        env = env | {name: text for name, text in settings.env.items() if isinstance(text, str)}
        filled_env = scope.fill({name: slot for name, slot in settings.env.items() if isinstance(slot, Slot)})
    fields: Order = {
        "dir": scope.folder,
        "env": env,
        "grace": settings.grace,
        "leftovers": settings.leftovers,
        "logs": site.home.logs,
        "log_limit": site.settings.log_limit,
    }
    if settings.timeout_signal:
        fields["timeout_signal"] = settings.timeout_signal
    if "output" in node.read_by_others:
        fields["capture"] = True
    if account:
        fields["account"] = account
    flavour, call = account.name if account else "", None
    inherited = _named_interpreter(site, definition, settings.interpreter)
    if node.action in ("shell", "script", "exec"):
        fields |= _command(node, scope, inherited)
        fields["argv"] = [*(definition.job.wrapper or ()), *fields["argv"]]
    else:
        if node.action == "python":
            own = inherited if node.step.interpreter else _if_python(inherited)
            queues = _named_interpreter(site, definition, queue.python)
            fields["argv"] = own or queues or [definition.origin.python or sys.executable]
            fields["import_from"] = [queue.dir] if queue.dir else [*definition.origin.import_from, scope.folder]
            fields["setup"] = queue.setup
            fields["function"], arguments = node.step.python, scope.fill(node.work)
            if definition.origin.task and definition.job.name:  # by which it is found if it has moved
                fields["function"] += f" {definition.job.name}"
        else:
            fields |= {"argv": [sys.executable, "-P"], "import_from": []}
            folder = step_folder(site.home.files, scope.run.id)
            if account and node.action in ("sql", "spool"):
                give(account, folder := new_step_folder(tx, scope.run.id, account))
            fields["function"], request = request_for(site, definition, node, scope, folder)
            arguments = {"args": [request], "kwargs": {}}
        flavour = to_json([fields.get(key) for key in ("argv", "import_from", "dir", "env", "setup", "account")])
        call = to_json(arguments)
    if scope.secrets_used:
        fields["own_masks"] = [spelling for secret in set(scope.secrets_used) for spelling in spellings(secret)]
    return Launch(flavour, fields, filled_env, call)


def _named_interpreter(site: Site, definition: Definition, words: list[str] | None) -> list[str] | None:
    named = site.settings.in_context(definition.job.context).interpreters.get(words[0]) if words else None
    return [*named, *words[1:]] if named and words else words


def _if_python(interpreter: list[str] | None) -> list[str] | None:
    """A group's interpreter may be meant for its scripts, in any language."""
    is_python = any(os.path.basename(word).startswith(("python", "pypy")) for word in interpreter or ())
    return interpreter if is_python else None


def _command(node: Node, scope: Scope, inherited: list[str] | None) -> Order:
    # A gate shares its step with the action, but gets none of the action's input.
    step = None if node.is_gate else node.step
    given: Order = {"stdin": step.stdin} if step and step.stdin else {}
    if node.action == "exec":
        return given | {"argv": scope.fill(node.work)}
    arguments = (step and step.arguments) or []
    text: str = node.work
    # A gate's text is shell, whatever language the step that it guards is in.
    interpreter = None if node.is_gate else inherited
    if text.startswith("#!") and not (interpreter and node.step.interpreter):
        # As the kernel does it: a program, and at most one argument.
        interpreter = text[2:].partition("\n")[0].strip().split(maxsplit=1)
    if step and step.script_on_stdin:
        return {"argv": [*(interpreter or [*_default_shell(), "-s", "--"]), *arguments], "stdin": text}
    if interpreter and interpreter[-1] == "-c":
        is_shell = os.path.basename(interpreter[0]).endswith("sh")  # which takes its first argument for $0
        return given | {"argv": [*interpreter, text, *(interpreter[:1] if arguments and is_shell else ()), *arguments]}
    if interpreter or arguments or node.action == "script" or len(text) > _LONGEST_SHELL_ARGUMENT:
        return given | {"argv": interpreter or _default_shell(), "script": text, "arguments": arguments}
    return given | {"argv": [*_default_shell(), "-c", "--", text]}


@lru_cache
def _default_shell() -> list[str]:
    bash = shutil.which("bash", path=_SYSTEM_PATH) or shutil.which("bash")
    return [bash, "-eo", "pipefail"] if bash else ["/bin/sh", "-e"]


@lru_cache(maxsize=64)
def _environment(site: Site, sealed: str | None, account: Account | None) -> dict[str, str]:
    """Never the scheduler's own, which may hold the database's password."""
    try:
        entry = pwd.getpwuid(os.getuid())
        user, home = entry.pw_name, entry.pw_dir
    except KeyError:  # a container's user may have no entry
        user, home = str(os.getuid()), "/"
    base = {
        "PATH": JOBS_PATH,
        "HOME": home,
        "USER": user,
        "LOGNAME": user,
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    }
    saved = json.loads(site.sealer.unseal(sealed)) if sealed else {}
    fixed = {"TOCKD_HOME": site.home.path}
    if account or os.path.dirname(site.home.socket) != site.home.path:
        fixed["TOCKD_SOCKET"] = site.home.socket
    if account:
        fixed |= {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}
    return base | {name: saved[name] for name in saved if name not in _NOT_CARRIED} | fixed
