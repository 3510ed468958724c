"""From `btfilemon`'s options to a job."""

import glob
import os
from typing import Any

from tockd.dialects.xi import exits, file_actions, modes
from tockd.dialects.xi.exits import Refusal
from tockd.dialects.xi.options import whole_number
from tockd.wire.errors import Invalid

# Each event's words, what must stop for its seconds, and `stat`'s code for the time that a script is told.
EVENTS = {
    "file-arrives": ("arrives", None, ""),
    "file-deleted": ("is deleted", None, ""),
    "file-stops-growing": ("stops growing", "size", "%y"),
    "file-stops-writing": ("stops being written", "write", "%y"),
    "file-stops-changing": ("stops changing", "change", "%z"),
    "file-stops-use": ("stops being read", "read", "%x"),
}
_LONGEST_WAIT = 10_000_000


def monitor_job(wanted: dict[str, str]) -> dict[str, Any]:
    event = next((option for option in EVENTS if option in wanted), "file-arrives")
    words, _, time_code = EVENTS[event]
    watch, is_deletion = _watch(wanted, event), event == "file-deleted"
    if "script-file" in wanted:
        action = _script(wanted["script-file"])
        command = file_actions.for_script(action, is_deletion, time_code)
    elif action := wanted.get("script-command", "").strip():
        command = file_actions.for_command(action, is_deletion)
    else:
        raise Invalid("wants something to run: -X SCRIPT or -c COMMAND")
    wait = f" for {watch['settle']} s" if watch["settle"] else ""
    return {
        "description": f"when {','.join(watch['pattern'])} {words}{wait}: {action}",
        "watch": watch,
        "exec": command,
        "dir": "/",
        "overlap": "wait",
        **modes.sharing(modes.DEFAULT, is_job=True),
    }


def _watch(wanted: dict[str, str], event: str) -> dict[str, Any]:
    folder = os.path.abspath(os.path.expanduser(wanted.get("directory", ".")))
    if not os.path.isdir(folder):
        raise Refusal(exits.BAD_DIRECTORY, f"there is no folder {folder}")
    if "follow-links" in wanted and "recursive" in wanted:
        raise Invalid("-L (+follow-links) is not supported with -R: a link to a folder is never entered")
    whole_number(wanted.get("poll-time", "1"), "-P", 1, _LONGEST_WAIT)
    patterns = [glob.escape(wanted["specific-file"])] if "specific-file" in wanted else None
    watch = {
        "dir": folder,
        "pattern": patterns or wanted.get("pattern-file", "*").split(","),
        "on": "deletion" if event == "file-deleted" else "arrival",
        "recursive": "recursive" in wanted,
        "once": "halt-when-found" in wanted,
        "exact": True,
    }
    if settle_on := EVENTS[event][1]:
        seconds = whole_number(wanted[event], f"+{event}", 1, _LONGEST_WAIT)
        return watch | {"settle": seconds, "settle_on": settle_on, "existing": "include-existing" in wanted}
    return watch | {"settle": 0, "again": False, "existing": False}


def _script(given: str) -> str:
    path = os.path.abspath(os.path.expanduser(given))
    if not os.path.isfile(path):
        raise Refusal(exits.NO_FILE, f"there is no script {path}")
    if not os.access(path, os.X_OK):
        raise Refusal(exits.NOT_PERMITTED, f'{path} cannot be run; use "chmod +x" on it')
    return path
