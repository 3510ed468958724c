"""`executeSchedulerTask`: one run of a task, now."""

import os
from typing import Any

from tockd.dialects.ubq.entities import RUN_STATISTICS, WAS_DROPPED, Call, has
from tockd.dialects.ubq.tasks import DEFAULT_USER, QUEUE, Task, TaskName
from tockd.model.identity import RANK, Identity
from tockd.model.states import RUNNING, WAITING
from tockd.wire.errors import Forbidden, NotFound

_OUTCOME = ("resultError", "resultErrorMsg", "logText")


class Execution(Task):
    schedulerName: TaskName = "unknownTask"


def start(call: Call, caller: Identity, request: Execution) -> dict[str, Any]:
    """The reply has the run's `ID`, unless the task was dropped."""
    if RANK[caller.role] < RANK["author"]:
        raise Forbidden(f"executeSchedulerTask needs the role author, and {caller.name} has the role {caller.role}")
    if request.runAs not in (None, caller.name) and not (request.runAs == DEFAULT_USER and caller.is_admin):
        raise Forbidden(f'runAs: a task runs as its caller, {caller.name}; call with a token of "{request.runAs}"')
    name = request.schedulerName
    job = request.job(name) | {"meta": {"ubq": {"logSuccessful": int(bool(request.logSuccessful))}}}
    if request.is_singleton and _is_under_way(call, name):  # in a race, the job's lock decides
        return _dropped(name)
    spans = call("run.submit", {"entries": [{"job": job | {"dir": _folder(call, name)}}]})
    return {"result": True, "ID": spans[0][0]}


def outcome(call: Call, run_id: int) -> dict[str, Any]:
    run = call("run.show", {"id": run_id})
    if run["reason"] == WAS_DROPPED:
        return _dropped(run["name"])
    return {"result": True, "ID": run_id} | {key: RUN_STATISTICS.attributes[key].value_in(run) for key in _OUTCOME}


def _dropped(name: str) -> dict[str, Any]:
    return {"result": False, "warning": f'the task "{name}" is already running'}


def _is_under_way(call: Call, name: str) -> bool:
    where = {"all": [has("state", [WAITING, RUNNING], "in"), has("name", name)]}
    return bool(call("run.select", {"queue": QUEUE, "where": where, "limit": 0})["total"])


def _folder(call: Call, name: str) -> str:
    """That of the stored entry with this name, or else the scheduler's own, as ubq's is its application's."""
    try:
        return str(call("job.show", {"name": name})["definition"].get("dir") or os.getcwd())
    except NotFound:
        return os.getcwd()
