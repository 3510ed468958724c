"""Writes text into a header, so that it stays one header and reads back as it was given."""

import re
from email.header import Header

from tockd.wire.failure import ActionFailed

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")


def one_line(key: str, value: str) -> str:
    if _CONTROL_CHARACTER.search(value):
        raise ActionFailed(f'"{key}" holds a line break or another control character')
    return value


def is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and len(text) < 400  # a line of mail holds 998 characters


def encoded(header: str, text: str) -> str:
    return Header(text, "utf-8", header_name=header).encode()
