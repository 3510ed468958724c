"""A job's `webhook`: a call from outside that triggers it, and the signatures that such a call may carry."""

import base64
import contextlib
import hmac
import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from tockd.model.fields import Shape, VariableName
from tockd.wire.errors import Unauthenticated

TOLERANCE_SECONDS = 300

_SIGNED_TIME = re.compile(rb"\.[0-9]{9,12}\.")


class Webhook(Shape):
    secret: VariableName  # the name of one of the site's secrets


class Delivery(NamedTuple):
    id: str  # made only of what is signed, so that a replay cannot pass as new
    is_dated: bool


def not_signed() -> Unauthenticated:
    """One answer for every cause, so that a stranger cannot learn which jobs exist."""
    return Unauthenticated(
        "no job of this name has a webhook whose secret gives this webhook-signature or X-Hub-Signature-256"
    )


def verify(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> Delivery:
    if "webhook-signature" in headers:
        return _standard(secret, headers, body, now)
    digest = hmac.digest(secret.encode(errors="surrogateescape"), body, "sha256").hex()
    if not _same(headers.get("x-hub-signature-256", "").lower(), f"sha256={digest}") or _is_standard_content(body):
        raise not_signed()
    return Delivery(digest, is_dated=False)


def _standard(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> Delivery:
    key = secret.encode(errors="surrogateescape")
    if secret.startswith("whsec_"):
        with contextlib.suppress(ValueError):
            key = base64.b64decode(secret.removeprefix("whsec_")) or key
    message_id, sent_at = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    digest = hmac.digest(key, f"{message_id}.{sent_at}.".encode("latin-1") + body, "sha256")
    wanted = f"v1,{base64.b64encode(digest).decode()}"
    if not message_id or not any(_same(given, wanted) for given in headers["webhook-signature"].split()):
        raise not_signed()
    if not re.fullmatch("[0-9]{1,12}", sent_at) or abs(now - int(sent_at)) > TOLERANCE_SECONDS:
        raise Unauthenticated(f"webhook-timestamp wants seconds since 1970, within {TOLERANCE_SECONDS} of now")
    return Delivery(message_id, is_dated=True)


def _is_standard_content(body: bytes) -> bool:
    """`id.timestamp.body`, replayed under the other scheme to shed its timestamp, would have the right digest."""
    if body.startswith(b"payload=") or not _SIGNED_TIME.search(body):
        return False
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return True
    return False


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())
