"""A folder of `.eml` files, in place of a mail server."""

import os
import time

from tockd.wire.failure import ActionFailed
from tockd.wire.home import read_or_create


def write_to_outbox(folder: str, content: bytes) -> str:
    path = os.path.join(folder, f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(6).hex()}.eml")
    try:
        os.makedirs(folder, exist_ok=True)
        read_or_create(path, content)
    except OSError as error:
        raise ActionFailed(f"cannot write to the outbox {folder}: {error.strerror}") from None
    return path
