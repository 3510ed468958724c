"""An output file that appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tockd.wire.failure import ActionFailed
from tockd.wire.home import sync_folder


@contextmanager
def draft_of(file: Path) -> Iterator[Path]:
    """A hidden file beside `file`, which is gone afterwards. Failures to write are reported by the real name."""
    draft = file.with_name(f".{file.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        if file.exists() and not file.is_file():
            raise ActionFailed(f"cannot write {file}: it is a folder, or something else that is not a file")
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
        yield draft
    except OSError as error:
        raise ActionFailed(f"cannot write {file}: {error.strerror or error}") from None
    except UnicodeError as error:
        raise ActionFailed(f"cannot write {file}: {error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def published(draft: Path, file: Path) -> Iterator[None]:
    """Put the file in place for the block, which commits; if that fails, put back what was there.

    In this order a crash can repeat an export, but never marks rows as exported that are in no file.
    """
    previous = draft.with_suffix(".old")
    with draft.open("rb") as written:
        os.fsync(written.fileno())
    with suppress(OSError):
        os.link(file, previous)
    try:
        draft.replace(file)
        try:
            with suppress(OSError):  # a drop folder may be unreadable, and some mounts sync no folders
                sync_folder(str(file.parent))
            yield
        except BaseException:
            if previous.exists():
                previous.replace(file)
            else:
                file.unlink(missing_ok=True)
            raise
    finally:
        with suppress(OSError):
            previous.unlink()
