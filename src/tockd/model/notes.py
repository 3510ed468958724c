"""What a run has said of itself, of its batch or of a batch's members: `data` by name, and a list of `messages`."""

import json
from typing import Any

from tockd.worker.limits import MAX_DATA_NAMES, MAX_MESSAGES

Notes = dict[str, Any]

_CUT = {"level": "warn", "text": f"more was noted than the limit of {MAX_MESSAGES:,}, and the rest is left out"}


def parse_notes(text: str | None) -> Notes:
    notes: Notes = json.loads(text) if text else {}
    return notes


def merged(first: Notes, *others: Notes) -> Notes:
    """A later value takes the place of an earlier one under the same name."""
    data, messages = dict(first.get("data", {})), list(first.get("messages", ()))
    for other in others:
        data |= other.get("data", {})
        messages += other.get("messages", ())
    if len(messages) > MAX_MESSAGES or len(data) > MAX_DATA_NAMES:
        data = dict(list(data.items())[:MAX_DATA_NAMES])
        messages = [*messages[:MAX_MESSAGES], _CUT]
    return {"data": data, "messages": [_BLANK | message for message in messages]}


def error_note(code: str | None, text: str, trace: str | None = None) -> Notes:
    return {"messages": [{"level": "error", "text": text, "code": code, "trace": trace}]}


def first_error(notes: Notes) -> dict[str, Any] | None:
    return next((message for message in notes.get("messages", ()) if message["level"] == "error"), None)


_BLANK = dict.fromkeys(("level", "text", "code", "trace"))
