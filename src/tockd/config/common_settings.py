"""The part of a home's settings that every node must have alike, and settings made from that part and a node's own."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from tockd.config.calendars import calendar_files
from tockd.config.settings import Settings
from tockd.model.fields import as_list
from tockd.model.problems import validate
from tockd.wire.home import Home, read_or_create

# They describe one machine. Every other setting is the site's.
OWN = ("labels", "load", "interpreters", "server", "account_files", "library")


class Common(NamedTuple):
    keys: dict[str, Any]  # as config.yaml has them, but a calendar's `ics` holds its files' texts

    @property
    def digest(self) -> str:
        return _digest(json.dumps(self.keys, sort_keys=True))

    def differences(self, other: "Common") -> list[str]:
        return sorted(key for key in self.keys.keys() | other.keys.keys() if self.keys.get(key) != other.keys.get(key))


def common_part(home: Home, settings: Settings) -> Common:
    """`settings` were loaded from this home's file."""
    if not settings.model_fields_set.difference(OWN):
        return Common({})
    from tockd.config.yamltext import read_documents

    written: dict[str, Any] = next(
        (document.data for document in read_documents(Path(home.config)) if document.data), {}
    )
    keys = json.loads(json.dumps({key: value for key, value in written.items() if key not in OWN}))
    for name, calendar in settings.calendars.items():
        if calendar.ics:
            paths = calendar_files({name: calendar}, home.path)
            keys["calendars"][name]["ics"] = [Path(path).read_text("utf-8-sig", "replace") for path in paths]
    return Common(keys)


def combined(home: Home, own: Settings, common: Common, zone: str | None) -> Settings:
    """`zone` stands in for the machine's. A key that only a newer tockd knows is passed over."""
    keys = {key: value for key, value in common.keys.items() if key in Settings.model_fields}
    if calendars := keys.get("calendars"):
        keys["calendars"] = {name: _with_files(home, calendar) for name, calendar in calendars.items()}
    keys["timezone"] = keys.get("timezone") or zone
    return validate(Settings, keys).model_copy(update={key: getattr(own, key) for key in OWN})


def _with_files(home: Home, calendar: dict[str, Any]) -> dict[str, Any]:
    """Named by their content and from the home, so that every node's calendars are spelled alike."""
    names = []
    for text in as_list(calendar.get("ics", [])):
        os.makedirs(f"{home.path}/site-calendars", exist_ok=True)
        names.append(f"site-calendars/{_digest(text)}.ics")
        read_or_create(f"{home.path}/{names[-1]}", text.encode())
    return calendar | {"ics": names}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
