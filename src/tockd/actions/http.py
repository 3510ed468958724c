"""The `http` action. It runs in a worker, where standard output is the run's log."""

import base64
import hmac
import json
import os
import re
import ssl
import sys
import time
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

import httpx2

from tockd.wire.failure import ActionFailed

MAX_RESULT_BYTES = 256 * 1024
MAX_REDIRECTS = 10

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CLIENT_VARIABLES = (*_PROXY_VARIABLES, *map(str.upper, _PROXY_VARIABLES), "SSL_CERT_FILE", "SSL_CERT_DIR")


def send(request: dict[str, Any]) -> dict[str, Any]:
    """Make the request, stream the answer to the log, and return its status and body."""
    client = _client_for(request["ca_file"])
    try:
        outgoing = _build(client, request)
        if signing := request.get("sign"):
            outgoing.headers.update(_signature(outgoing.read(), signing["id"], signing["secret"]))
    except (httpx2.InvalidURL, ValueError) as error:
        raise ActionFailed(f"cannot make the request: {error}") from None
    try:
        for _ in range(MAX_REDIRECTS + 1):
            with closing(client.send(outgoing, stream=True)) as response:
                summary = f"{_describe(outgoing)}: {response.status_code} {response.reason_phrase}".rstrip()
                _log(f"{summary}\n".encode())
                if any(low <= response.status_code <= high for low, high in request["expect"]):
                    return _read(response)
                obstacle = _why_not_follow(outgoing, response)
                if obstacle or response.next_request is None:
                    raise ActionFailed(f"{summary}; expected {_ranges(request['expect'])}{obstacle}", _read(response))
                outgoing = _redirected(client, outgoing, response.next_request)
        raise ActionFailed(f"{_describe(outgoing)}: more than {MAX_REDIRECTS} redirects")
    except httpx2.TimeoutException:
        raise ActionFailed(f"{_describe(outgoing)}: no answer for {request['timeout']:g} s") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ActionFailed(f"{_describe(outgoing)}: {_explain(error)}") from None
    finally:
        client.cookies.clear()


def _signature(body: bytes, message_id: str, secret: str) -> dict[str, str]:
    """The headers of the Standard Webhooks scheme."""
    key = base64.b64decode(secret.removeprefix("whsec_")) if secret.startswith("whsec_") else secret.encode()
    timestamp = str(int(time.time()))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": signature}


def _client_for(ca_file: str | None) -> httpx2.Client:
    environment = tuple(map(os.environ.get, _CLIENT_VARIABLES))
    if ca_file is None:
        return _client(None, environment)
    try:
        return _client(os.path.abspath(ca_file), (environment, os.stat(ca_file).st_mtime_ns))
    except OSError as error:
        raise ActionFailed(f"cannot read certificates from {ca_file}: {error.strerror}") from None


@lru_cache(maxsize=8)
def _client(ca_file: str | None, _built_from: object) -> httpx2.Client:
    """Loading certificates costs more than most requests, so a client is kept until what it was built from changes."""
    return httpx2.Client(verify=ssl.create_default_context(cafile=ca_file) if ca_file else True)


def _build(client: httpx2.Client, request: dict[str, Any]) -> httpx2.Request:
    url = httpx2.URL(request["url"])
    if request["query"]:
        # httpx2's own merge would respell the URL's query, which breaks a signed one.
        added = urlencode(request["query"], quote_via=quote).encode()
        url = url.copy_with(query=url.query + b"&" + added if url.query else added)
    headers = httpx2.Headers([_header(name, value) for name, value in request["headers"].items()])
    if request["body"] is not None:
        headers.setdefault("Content-Type", "text/plain; charset=utf-8")
    return client.build_request(
        request["method"],
        url,
        headers=headers,
        json=request["json"],
        data=request["form"],
        content=request["body"],
        timeout=request["timeout"],
    )


def _header(name: str, value: str) -> tuple[bytes, bytes]:
    # Checked here because httpx2's message would quote the value, which is often a secret.
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot be the name of a header")
    if _CONTROL_CHARACTER.search(value.strip()):
        raise ValueError(f'the header "{name}" holds a line break or another control character')
    return name.encode(), value.strip().encode()


def _why_not_follow(sent: httpx2.Request, response: httpx2.Response) -> str:
    proposed = response.next_request
    if proposed is None:
        return ""
    if proposed.url.scheme not in (sent.url.scheme, "https"):
        reason = f"leave {sent.url.scheme.upper()}"
    elif proposed.method != sent.method:
        reason = f"turn the {sent.method} into a {proposed.method}"
    elif not _same_site(sent.url, proposed.url) and (sent.method not in ("GET", "HEAD") or sent.read()):
        reason = f"send the {sent.method} to another host"
    else:
        return ""
    return (
        f". The redirect to {_public(proposed.url)} was not followed, since it would {reason}: "
        f'correct the URL, or add {response.status_code} to "expect" if it means success'
    )


def _redirected(client: httpx2.Client, sent: httpx2.Request, proposed: httpx2.Request) -> httpx2.Request:
    if not _same_site(sent.url, proposed.url):
        # Any header may be a credential, so another host gets none of the user's.
        return client.build_request(proposed.method, proposed.url, extensions=sent.extensions)
    if "Cookie" in sent.headers:
        proposed.headers.setdefault("Cookie", sent.headers["Cookie"])
    proposed.read()
    return proposed


def _same_site(old: httpx2.URL, new: httpx2.URL) -> bool:
    """The same scheme, host and port, or the usual move from HTTP to HTTPS."""
    return (old.host, old.port) == (new.host, new.port) and new.scheme in (old.scheme, "https")


def _read(response: httpx2.Response) -> dict[str, Any]:
    kept = bytearray()
    ends_line = True
    for chunk in response.iter_bytes():
        _log(chunk)
        ends_line = chunk.endswith(b"\n")
        kept += chunk[: MAX_RESULT_BYTES + 1 - len(kept)]
    if not ends_line:
        _log(b"\n")
    if len(kept) > MAX_RESULT_BYTES:
        return {"status": response.status_code, "body": None, "truncated": True}
    return {"status": response.status_code, "body": _parse_body(bytes(kept), response)}


def _parse_body(content: bytes, response: httpx2.Response) -> Any:
    if response.headers.get("Content-Type", "").partition(";")[0].strip().lower().endswith("json"):
        with suppress(ValueError, RecursionError):
            body = json.loads(content)
            json.dumps(body, allow_nan=False)  # Python reads NaN and 1e999, which a result cannot hold
            return body
    return content.decode(response.encoding or "utf-8", "replace")


def _log(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def _describe(request: httpx2.Request) -> str:
    return f"{request.method} {_public(request.url)}"


def _public(url: httpx2.URL) -> str:
    """Without the user, password and query, where credentials travel."""
    return f"{url.scheme}://{url.netloc.decode()}{url.raw_path.partition(b'?')[0].decode()}"


def _ranges(expect: list[list[int]]) -> str:
    return " or ".join(str(low) if low == high else f"{low}-{high}" for low, high in expect)


def _explain(error: Exception) -> str:
    cause = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return f'{cause}; if a private authority signed the certificate, give its own as "ca_file"'
    return f"cannot connect: {cause}" if isinstance(error, httpx2.ConnectError) else cause
