"""One folder, as one job's watches see it."""

import contextlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from tockd.model.watch import Watch
from tockd.triggers.versions import birth_of, stamp_of

# Some file systems count time in steps this long, so a change just after a listing may leave the folder's times alone.
_COARSEST_TICK = 2.0


class Listing(NamedTuple):
    names: set[str]
    subfolders: list[str]


class Folder:
    def __init__(self, path: str, watches: Sequence[Watch]) -> None:
        self.path = path
        self.watches = [watch for watch in watches if watch.covers(path)]
        self.is_root = any(watch.folder == path for watch in watches)
        self.size = 0  # of its last listing, whether the entries match or not
        self.is_readable = False
        self.dealt_with: dict[str, int] = {}  # the stamp of each file that needs nothing while it keeps it
        self._markers: dict[str, str] = {}
        self._stamp: int | None = None
        self._list_again_at: float | None = None

    def list_if_changed(self, now: float, *, anyway: bool) -> Listing | None:
        """Raises OSError. Links to folders are not followed below the root, so none can make a loop."""
        was_readable, self.is_readable = self.is_readable, False
        status = os.stat(self.path, follow_symlinks=self.is_root)
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(0, "Not a directory")
        listing = None
        if (stamp := stamp_of(status)) != self._stamp or not was_readable:
            listing = self._list()
            self._stamp, self._list_again_at = stamp, now + _COARSEST_TICK
        elif self._list_again_at is not None and now >= self._list_again_at:
            listing, self._list_again_at = self._list(), None
        elif anyway:
            listing = self._list()
        self.is_readable = True
        return listing

    def _list(self) -> Listing:
        listing, markers, size = Listing(set(), []), {}, 0
        with os.scandir(self.path) as entries:
            for entry in entries:
                size += 1
                name = entry.name
                if entry.is_dir(follow_symlinks=False):
                    if any(watch.enters(name) for watch in self.watches):
                        listing.subfolders.append(entry.path)
                    continue
                for watch in self.watches:
                    if watch.is_marker(name):
                        markers[name.lower()] = entry.path
                    elif name in self.dealt_with or watch.matches(name):
                        listing.names.add(name)
        self._markers, self.size = markers, size
        return listing

    def marked_at(self, watch: Watch, name: str) -> int | None:
        """When the file's marker came, in nanoseconds: 0 if it needs none, and None if it lacks it."""
        for marker in watch.markers_of(name):
            with contextlib.suppress(KeyError, OSError):
                return os.stat(self._markers[marker]).st_ctime_ns
        return None if watch.marker else 0

    def came_after(self, watch: Watch, instant_ns: int) -> bool:
        """Whether it, or a folder that holds it, was made or moved in since. Its files keep their times in a move."""
        path = self.path
        with contextlib.suppress(OSError):
            while True:
                status = os.stat(path)
                was_moved = status.st_ctime_ns > instant_ns and status.st_ctime_ns != status.st_mtime_ns
                if was_moved or birth_of(path, status) > instant_ns:
                    break
                if path == watch.folder:
                    return False
                path = os.path.dirname(path)
        return True


def is_mount(path: str) -> bool:
    return os.path.ismount(os.path.realpath(path))
