"""Tells when the code that a caller has imported is no longer what is on disk. The caller loads it by its path."""

from __future__ import annotations

import os
import sys
import time

# File times lag the clock by up to a timer tick.
_FILE_CLOCK_LAG_NS = 10_000_000
# Checking for changed source may take one part in this many of the process's time.
_SOURCE_CHECK_SHARE = 20


class Sources:
    def __init__(self) -> None:
        """Pins `sys.path`, so that a late import cannot mix in the next release."""
        self._loaded_since = time.time_ns() - _FILE_CLOCK_LAG_NS
        self._links: dict[str, tuple[int, int]] = {}
        sys.path[:] = map(self._pinned, sys.path)
        self._libraries = tuple({os.path.join(self._pinned(prefix), "lib") for prefix in (sys.prefix, sys.base_prefix)})
        self._module_count = 0
        self._files: list[str] = []
        self._next_check = 0.0

    def changed(self) -> bool:
        try:
            # A release that is switched to, or back to, has old files, so their times tell nothing.
            return any(_identity(path) != was for path, was in self._links.items()) or self._files_changed()
        except OSError:
            return True

    def _files_changed(self) -> bool:
        began = time.monotonic()
        if began < self._next_check:
            return False
        if len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            self._files = self._worth_watching()
        started = time.thread_time()
        try:
            return any(os.stat(path).st_ctime_ns >= self._loaded_since for path in self._files)
        finally:
            self._next_check = began + (time.thread_time() - started) * _SOURCE_CHECK_SHARE

    def _pinned(self, path: str) -> str:
        real = os.path.realpath(path)
        if real == os.path.abspath(path) or not os.path.exists(real):
            return path
        self._links[os.path.abspath(path)] = _identity(real)
        return real

    def _worth_watching(self) -> list[str]:
        # An installed library changes only through an installer, which touches the folder that holds it.
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        own = [file for file in files if isinstance(file, str) and not file.startswith(self._libraries)]
        installed = [folder for folder in sys.path if folder.endswith("-packages")]
        return [path for path in (*own, *installed) if os.path.exists(path)]


def _identity(path: str) -> tuple[int, int]:
    found = os.stat(path)
    return found.st_dev, found.st_ino
