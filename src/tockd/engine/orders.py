"""Turns a claimed run into the order that a worker carries out."""

import json
import os
import pwd
import shutil
import sys
import sysconfig
from functools import lru_cache
from typing import Any, NamedTuple

from tockd.engine.site import Site
from tockd.model.definition import Definition
from tockd.model.plan import Node
from tockd.model.run import Run
from tockd.timing.instants import SECOND, to_rfc3339
from tockd.wire.framing import to_json
from tockd.worker.processes import WORKER_VARIABLE

Order = dict[str, Any]

COMMANDS = ""  # the flavour of a worker that spawns processes
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Linux refuses a single argument over 128 kB.
_LONGEST_SHELL_ARGUMENT = 30_000
# What describes the submitter's own run or shell, and would mislead the job.
_NOT_CARRIED = ("TOCKD_RUN_ID", "TOCKD_ATTEMPT", "TOCKD_DATE", "TOCKD_SCHEDULED_AT", "PWD", "OLDPWD", "_")


class Launch(NamedTuple):
    """The part of an order that is the same for every run of a step."""

    flavour: str  # a worker serves one flavour, so that its Python process stays warm
    fields: Order
    call: str | None  # a function's arguments, where the run has none of its own


@lru_cache(maxsize=256)
def launch_for(site: Site, definition: Definition, node: Node) -> Launch:
    """Raises `Unsealable` if the saved environment cannot be opened."""
    step, settings = node.step, node.settings
    env = _environment(site, definition) | settings.env
    folder = os.path.join(env.get("HOME", "/"), settings.dir or "")
    fields: Order = {
        "dir": folder.rstrip("/") or "/",
        "env": env,
        "grace": settings.grace,
        "leftovers": settings.leftovers,
        "logs": site.home.logs,
        "log_limit": site.settings.log_limit,
    }
    if step.python:
        interpreter = step.interpreter or [definition.origin.python or sys.executable]
        fields |= {"argv": interpreter, "import_from": [*definition.origin.import_from, fields["dir"]]}
        function, call = step.python, call_of(step.args or [], step.kwargs)
    elif step.http:
        fields |= {"argv": [sys.executable], "import_from": []}
        function, call = "tockd.actions.http:send", call_of([step.http.request()], None)
    else:
        return Launch(COMMANDS, fields | _command(node), None)
    flavour = to_json([fields[key] for key in ("argv", "import_from", "dir", "env")])
    return Launch(flavour, fields | {"function": function}, to_json(call))


def call_of(args: list[Any], kwargs: dict[str, Any] | None) -> Any:
    return {"args": args, "kwargs": kwargs} if kwargs else args


def order_for(launch: Launch, node: Node, run: Run, attempt: int, worker: str, now: int) -> Order:
    """All but the claim's own fields."""
    own = {"TOCKD_ATTEMPT": str(attempt), "TOCKD_DATE": run.date}
    if run.scheduled_at:
        own["TOCKD_SCHEDULED_AT"] = to_rfc3339(run.scheduled_at)
    if run.params:
        own |= {f"PARAM_{name.upper()}": text for name, text in run.param_texts().items()}
    timeout = node.step.timeout
    if run.timeout_at:  # the worker keeps the group's time too, in case the scheduler is down when it is up
        left = (run.timeout_at - now) / SECOND
        timeout = min(timeout or left, left)
    order: Order = launch.fields | {"attempt": attempt, "timeout": timeout}
    order["env"] = order["env"] | {WORKER_VARIABLE: worker}
    if launch.flavour == COMMANDS:
        order["env"] |= own | {"TOCKD_RUN_ID": str(run.id)}
    else:
        order["run_env"] = own
    return order


def _command(node: Node) -> Order:
    step, interpreter = node.step, node.settings.interpreter
    if step.exec:
        return {"argv": step.exec}
    text = step.script.text if step.script else step.shell or ""
    if text.startswith("#!") and not step.interpreter:
        # As the kernel does it: a program, and at most one argument.
        interpreter = text[2:].partition("\n")[0].strip().split(maxsplit=1)
    if interpreter or step.script or len(text) > _LONGEST_SHELL_ARGUMENT:
        return {"argv": interpreter or _default_shell(), "script": text}
    return {"argv": [*_default_shell(), "-c", "--", text]}


@lru_cache
def _default_shell() -> list[str]:
    bash = shutil.which("bash", path=_SYSTEM_PATH) or shutil.which("bash")
    return [bash, "-eo", "pipefail"] if bash else ["/bin/sh", "-e"]


def _environment(site: Site, definition: Definition) -> dict[str, str]:
    """Never the scheduler's own, which may hold the database's password."""
    env = _base_environment()
    if definition.sealed_environment:
        saved = json.loads(site.sealer.unseal(definition.sealed_environment))
        env = env | {name: value for name, value in saved.items() if name not in _NOT_CARRIED}
    return env | {"TOCKD_HOME": site.home.path}


@lru_cache
def _base_environment() -> dict[str, str]:
    try:
        account = pwd.getpwuid(os.getuid())
        user, home = account.pw_name, account.pw_dir
    except KeyError:  # a container's user may have no entry
        user, home = str(os.getuid()), "/"
    return {
        "PATH": f"{_SYSTEM_PATH}:{sysconfig.get_path('scripts')}",  # the last, so that a job can call tockd
        "HOME": home,
        "USER": user,
        "LOGNAME": user,
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    }
