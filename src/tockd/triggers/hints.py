"""The system's file events, for all watches at once. They only make a look come sooner."""

import logging
import os
import threading
from collections.abc import Callable, Iterable

log = logging.getLogger("tockd")

_MOST_FOLDERS = 4000  # half of the smallest usual limit of a user's inotify watches
_STEP_MS, _LONGEST_GATHERING_MS = 200, 400
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 30.0


class Hints:
    def __init__(self, hear: Callable[[set[str]], None]) -> None:
        self._hear = hear
        self._folders: list[str] = []
        self._changed = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._listen, name="tockd-file-events", daemon=True)
        self._thread.start()

    def follow(self, folders: Iterable[str]) -> None:
        """Where there are too many, those with the shortest paths. watchfiles takes only names that are text."""
        wanted = sorted(filter(str.isprintable, folders), key=lambda path: (len(path), path))[:_MOST_FOLDERS]
        if wanted != self._folders:
            self._folders = wanted
            self._changed.set()

    def close(self) -> None:
        """Waits, because a thread that is inside watchfiles when Python exits can abort the process."""
        self._closed = True
        self._changed.set()
        self._thread.join(5)

    def _listen(self) -> None:
        import watchfiles

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        backoff = _FIRST_BACKOFF
        while True:
            self._changed.clear()
            if self._closed:
                return
            if not (folders := list(filter(os.path.isdir, self._folders))):
                self._changed.wait()
                continue
            try:
                for changes in watchfiles.watch(
                    *folders,
                    watch_filter=None,
                    debounce=_LONGEST_GATHERING_MS,
                    step=_STEP_MS,
                    stop_event=self._changed,
                    force_polling=False,
                    recursive=False,
                    ignore_permission_denied=True,
                ):
                    self._hear({path for _, path in changes})
                    backoff = _FIRST_BACKOFF
            except (OSError, RuntimeError) as error:  # no inotify is left, or a file's name is not UTF-8
                log.debug("file events have stopped, and start again in %g s: %s", backoff, error)
                self._changed.wait(backoff)
                backoff = min(backoff * 2, _LONGEST_BACKOFF)
