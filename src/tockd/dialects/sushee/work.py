"""From the fields that a batch and a cron share to the job that does their work."""

from typing import Any
from urllib.parse import urlsplit

from tockd.dialects.sushee.mail import addresses
from tockd.dialects.sushee.objects import CLASS_FIELDS
from tockd.dialects.xml_text import parse_xml
from tockd.wire.errors import Invalid

ORIGIN = {"literal": True}
_LONGEST_URL_CALL = "15m"


def job_of(meta: dict[str, Any], allowance: int, must_be_whole: bool) -> dict[str, Any]:
    """One that is not to run yet may lack its TYPE or COMMAND."""
    kind, command = str(meta.get("TYPE", "")), str(meta.get("COMMAND", ""))
    if kind == "phpclass" or not meta.keys().isdisjoint(CLASS_FIELDS):
        what = f"TYPE phpclass, with {', '.join(CLASS_FIELDS)},"
        raise Invalid(f'{what} is not supported; call a function with the "python" action of a job file')
    if kind not in ("", "shell", "url", "nql"):
        raise Invalid(f'TYPE wants url, nql or shell; got "{kind[:60]}"')
    job: dict[str, Any]
    if not (kind and command):
        if must_be_whole:
            raise Invalid(f"{'COMMAND' if kind else 'TYPE'} is required for the STATUS pending")
        job = {"exec": ["false"]}
    elif kind == "shell":
        job = {"shell": command, "interpreter": "/bin/sh"}
    elif kind == "url":
        job = {"http": {"url": _url("COMMAND", command), "timeout": _LONGEST_URL_CALL}, "timeout": _LONGEST_URL_CALL}
    else:
        job = {"python": "tockd.dialects.sushee.stored:as_owner", "args": [_query(command), allowance]}
    if minutes := meta.get("TIMEOUT"):
        job["timeout"] = f"{minutes}m"
        if "http" in job:
            job["http"]["timeout"] = job["timeout"]
    return job | _hooks(meta) | {"meta": meta}


def title_of(meta: dict[str, Any]) -> str | None:
    words = " ".join(str(meta.get("DENOMINATION", ""))[:200].split())
    return "".join(filter(str.isprintable, words)).strip() or ("NQL" if meta.get("TYPE") == "nql" else None)


def _hooks(meta: dict[str, Any]) -> dict[str, Any]:
    hooks: list[dict[str, Any]] = []
    if callback := meta.get("CALLBACK"):
        request = {"url": _url("CALLBACK", str(callback)), "method": "GET", "body": None}
        hooks.append({"on": ["succeeded", "failed"], "http": request})
    if address := str(meta.get("TIMEOUTEMAIL", "")):
        if "{" in address:  # a hook's settings are always templates
            raise Invalid('TIMEOUTEMAIL cannot hold "{"')
        hooks.append({"on": "timed_out", "mail": addresses("TIMEOUTEMAIL", [address])})
    return {"hooks": hooks} if hooks else {}


def _url(field: str, text: str) -> str:
    try:
        parts = urlsplit(text)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and text.isprintable()
    except ValueError:
        is_whole = False
    if not is_whole:
        raise Invalid(f'{field} wants an address that starts with "http://" or "https://"; got "{text[:60]}"')
    return text.replace("{", "%7B").replace("}", "%7D")


def _query(command: str) -> str:
    text = f"<QUERY>{command}</QUERY>"
    root = parse_xml(text, "COMMAND")
    if not len(root):
        raise Invalid("COMMAND wants NQL commands, such as <CREATE>, for the TYPE nql")
    return command if len(root) == 1 and root[0].tag.upper() == "QUERY" else text
