"""The `mail` action. It runs in a worker, where standard output is the run's log."""

from contextlib import suppress
from email.utils import make_msgid
from typing import Any

from tockd.actions.mail.addresses import distinct, parse_mailboxes
from tockd.actions.mail.message import MAX_CONTENT_BYTES, compose
from tockd.actions.mail.outbox import write_to_outbox
from tockd.actions.mail.smtp import deliver
from tockd.wire.failure import ActionFailed

__all__ = ["MAX_CONTENT_BYTES", "send"]


def send(request: dict[str, Any]) -> dict[str, Any]:
    """Send one message to all of its recipients or to none, or write it to the outbox."""
    smtp = request["smtp"]
    if not smtp["host"] and not smtp["outbox"]:
        raise ActionFailed('there is no mail server; in config.yaml, give "smtp" a "host", or an "outbox" folder')
    people = {key: parse_mailboxes(key, request[key]) for key in ("to", "cc", "bcc")}
    recipients = distinct([mailbox.address for mailboxes in people.values() for mailbox in mailboxes])
    if not recipients:
        raise ActionFailed('the mail has no recipient: "to", "cc" and "bcc" are all empty')
    senders = parse_mailboxes("from", [request["from"] or smtp["from"] or ("" if smtp["host"] else "tockd@localhost")])
    if len(senders) != 1:
        raise ActionFailed('the mail needs one sender; set "from" in the step, or under "smtp" in config.yaml')
    reply_to = parse_mailboxes("reply_to", [request["reply_to"] or ""])
    message_id = make_msgid(domain=senders[0].address.partition("@")[2])
    try:
        headers = {"From": senders, "To": people["to"], "Cc": people["cc"], "Reply-To": reply_to}
        content = compose(request, headers, message_id)
    except UnicodeError:
        raise ActionFailed("the mail holds bytes that are not text, in a header, the body or a file's name") from None
    result = {"message_id": message_id, "recipients": recipients}
    if smtp["host"]:
        deliver(smtp, senders[0].address, recipients, content)
        outcome = f"sent through {smtp['host']}"
    else:
        result["file"] = write_to_outbox(smtp["outbox"], content)
        outcome = f"written to {result['file']}"
    with suppress(OSError, UnicodeError):  # the mail has gone, and a failure now would send it again
        print(f"mail {message_id} to {', '.join(recipients)}: {outcome}", flush=True)
    return result
