"""What a job takes along to a scheduler on another machine.

The caller's environment and interpreter mean nothing there, and its environment may hold secrets, so they stay behind.
The folder that a job was given by default goes along only if the scheduler has it too, as on a shared disk.
"""

from __future__ import annotations

import os
import sys

from tockd.wire.errors import Forbidden
from tockd.wire.machine import this_machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

CARRY_JOBS = ("run.submit", "batch.submit", "job.apply", "run.resume_with")


class Luggage:
    def __init__(self, call: Callable[[str, Any], Any]) -> None:
        self._call = call
        self._is_here: bool | None = None
        self._has_folder: dict[str, bool] = {}

    def packed(self, name: str, payload: dict[str, Any]) -> Any:
        if self._is_here is None:
            try:
                self._is_here = self._call("site.locate", {"machine": this_machine()})["same_machine"]
            except Forbidden as refusal:
                raise type(refusal)(str(refusal).replace("site.locate", name)) from None
        payload = dict(payload)
        source = payload.pop("source", None)  # of a job that a run is resumed with
        if self._is_here:
            return payload
        origin = payload.get("origin") or {}
        payload.pop("environment", None)
        if origin:
            payload["origin"] = {key: value for key, value in origin.items() if key not in ("python", "import_from")}
        for key in ("entries", "jobs"):
            if isinstance(payload.get(key), list):
                payload[key] = [self._without_missing_folder(one, origin.get("source")) for one in payload[key]]
        return self._without_missing_folder(payload, source)

    def _without_missing_folder(self, holder: Any, source: str | None) -> Any:
        job = holder.get("job") if isinstance(holder, dict) else None
        if not isinstance(job, dict):
            return holder
        source = holder.get("source") or source
        folder = os.path.dirname(source) if source else os.getcwd()
        if job.get("dir") not in (folder, os.path.realpath(folder)) or self._is_there(job["dir"]):
            return holder
        return holder | {"job": {key: value for key, value in job.items() if key != "dir"}}

    def _is_there(self, folder: str) -> bool:
        if folder not in self._has_folder:
            self._has_folder[folder] = self._call("site.locate", {"folder": folder})["has_folder"]
            if not self._has_folder[folder] and sys.stderr and sys.stderr.isatty():
                print(f"tockd: the server has no {folder}, so the job runs in the home folder there", file=sys.stderr)
        return self._has_folder[folder]
