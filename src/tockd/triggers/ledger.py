"""What the store holds about one job's files, kept in memory and changed only through the store."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tockd.client.client import Client
from tockd.model.watch import FileEvent, Watch

_NO_FILES: Mapping[str, str] = {}


class Change(NamedTuple):
    path: str
    version: str | None
    event: FileEvent | None = None


class Ledger:
    """Beside the versions of files it keeps notes, whose names do not begin with a slash as paths do."""

    def __init__(self, client: Client, job: str, watches: Sequence[Watch]) -> None:
        self._client = client
        self._job = job
        self._watches = [watch.model_dump(mode="json") for watch in watches]
        self.folders: dict[str, dict[str, str]] = {}
        self.notes: dict[str, str] = {}
        after, more = "", True
        while more:
            page = client.call("watch.seen", {"name": job, "after": after})
            more = page["more"]
            for path, version in page["files"]:
                self._remember(path, version)
                after = path

    def files_in(self, folder: str) -> Mapping[str, str]:
        return self.folders.get(folder, _NO_FILES)

    def note(self, name: str, holds: bool) -> None:
        if holds != (name in self.notes):
            self.record([Change(name, "yes" if holds else None)])

    def record(self, changes: Sequence[Change]) -> set[str]:
        """One transaction. Returns the paths that another node had dealt with first."""
        given = [change._asdict() | {"was": self._version_of(change.path)} for change in changes]
        request = {"name": self._job, "watches": self._watches, "changes": given}
        overtaken = dict(self._client.call("watch.record", request))
        for change in changes:
            self._remember(change.path, overtaken.get(change.path, change.version))
        return set(overtaken)

    def _version_of(self, path: str) -> str | None:
        folder, name = os.path.split(path)
        return self.files_in(folder).get(name) if path.startswith("/") else self.notes.get(path)

    def _remember(self, path: str, version: str | None) -> None:
        folder, name = os.path.split(path) if path.startswith("/") else ("", path)
        versions = self.folders.setdefault(folder, {}) if folder else self.notes
        if version:
            versions[name] = version
        else:
            versions.pop(name, None)
        if folder and not versions:
            del self.folders[folder]
