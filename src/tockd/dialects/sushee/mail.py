"""SERVERMAIL."""

import html
import os
from typing import Any
from xml.etree import ElementTree

from tockd.dialects.sushee.markup import attributes, children, name_of, plain_text
from tockd.dialects.sushee.session import Session
from tockd.dialects.xml_text import Element
from tockd.wire.errors import Error, Invalid, Unreachable
from tockd.wire.failure import ActionFailed

_LISTS = {"RECIPIENT": "to", "FORWARD": "cc", "BCC": "bcc", "ATTACHMENT": "attach"}
_SINGLES = ("SENDER", "SUBJECT", "BODY")
_PATIENCE = 60


def send(session: Session, element: Element) -> tuple[int, str]:
    """The id of the mail's run, and what has become of it."""
    job = {"mail": _mail_of(element)}
    session.allowance_for_each(1)
    run_id: int = session.call("run.submit", {"entries": [{"job": job}], "origin": {"literal": True}})[0][0]
    try:
        session.call("site.status", {})
    except Unreachable:
        return run_id, f"the mail is stored as run {run_id}, and goes when a scheduler is up"
    waited = session.call("run.wait", {"ids": [run_id], "seconds": _PATIENCE, "worker": os.environ.get("TOCKD_WORKER")})
    if waited["unsuccessful"]:
        run = session.call("run.show", {"id": run_id})
        raise Error(f"the mail, run {run_id}, has {run['state']}: {run['error'] or run['reason']}")
    return run_id, "the mail is sent" if waited["done"] else f"the mail is stored as run {run_id}, and has yet to go"


def addresses(field: str, given: list[str]) -> list[str]:
    from tockd.actions.mail.addresses import parse_mailboxes

    try:
        parse_mailboxes(field, given)
    except ActionFailed as error:
        raise Invalid(str(error)) from None
    return given


def _mail_of(element: Element) -> dict[str, Any]:
    attributes(element)
    parts = children(element, [*_SINGLES, *_LISTS])
    by_name = {name: [part for part in parts if name_of(part) == name] for name in (*_SINGLES, *_LISTS)}
    for part in parts:
        attributes(part, *(["email"] if name_of(part) == "SENDER" else []))
        if name_of(part) in _SINGLES and part is not by_name[name_of(part)][0]:
            raise part.fault(f"{part.tag} is given twice")
    mail: dict[str, Any] = {}
    for name, key in _LISTS.items():
        given = list(filter(None, map(plain_text, by_name[name])))
        mail[key] = given if key == "attach" else addresses(name, given)
    if not (mail["to"] or mail["cc"] or mail["bcc"]):
        raise element.fault("SERVERMAIL wants a RECIPIENT")
    for sender in by_name["SENDER"]:
        name, address = " ".join(plain_text(sender).split()), attributes(sender, "email").get("email", "").strip()
        if name and not address:
            raise sender.fault('SENDER wants its address in the attribute "email"')
        if address:
            quoted = name.replace("\\", "\\\\").replace('"', '\\"')
            mail["from"] = addresses("SENDER", [f'"{quoted}" <{address}>'])[0]
    for subject in by_name["SUBJECT"]:
        mail["subject"] = " ".join(plain_text(subject).split())
    return mail | (_body(by_name["BODY"][0]) if by_name["BODY"] else {"text": ""})


def _body(body: Element) -> dict[str, str]:
    if len(body):
        pages = children(body, ["HTML"])
        return {"html": "".join(ElementTree.tostring(page, "unicode", method="html") for page in pages)}
    text = plain_text(body)
    return {"text": text, "html": html.escape(text).replace("\n", "<br>\n")}
