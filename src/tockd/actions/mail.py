"""The `mail` action. It runs in a worker, where standard output is the run's log."""

import base64
import ipaddress
import mimetypes
import os
import re
import smtplib
import socket
import ssl
import time
from contextlib import closing, suppress
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formataddr, formatdate, make_msgid
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import quote

import idna

from tockd.wire.failure import ActionFailed
from tockd.wire.home import read_or_create

MAX_CONTENT_BYTES = 25 * 2**20
DEFAULT_TIMEOUT = 60.0

# Headers are encoded here and left alone after: the library would decode a user's "=?utf-8?...?=" as its own.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_ENTRY = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,;])+')
_NAMED = re.compile(r'(?:"((?:[^"\\]|\\.)*)"\s*|([^<>@"]*))<([^<>]*)>')
_ATOM = r"[-A-Za-z0-9!#$%&'*+/=?^_`{|}~]+"
_ADDRESS = re.compile(rf"(?!.*=\?){_ATOM}(\.{_ATOM})*@[-\w]+(\.[-\w]+)*", re.ASCII)
_BODY_TAG = re.compile(r"<body\b[^<>]*>", re.IGNORECASE)
_OFFICE = "application/vnd.openxmlformats-officedocument"
_TYPES = {  # Python knows these only where the system has a list
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".gz": "application/gzip",
}


class _Mailbox(NamedTuple):
    name: str
    address: str


def send(request: dict[str, Any]) -> dict[str, Any]:
    """Send one message to all of its recipients or to none, or write it to the outbox."""
    smtp = request["smtp"]
    if not smtp["host"] and not smtp["outbox"]:
        raise ActionFailed('there is no mail server; in config.yaml, give "smtp" a "host", or an "outbox" folder')
    people = {key: _mailboxes(key, request[key]) for key in ("to", "cc", "bcc")}
    recipients = _distinct([mailbox.address for mailboxes in people.values() for mailbox in mailboxes])
    if not recipients:
        raise ActionFailed('the mail has no recipient: "to", "cc" and "bcc" are all empty')
    senders = _mailboxes("from", [request["from"] or smtp["from"] or ("" if smtp["host"] else "tockd@localhost")])
    if len(senders) != 1:
        raise ActionFailed('the mail needs one sender; set "from" in the step, or under "smtp" in config.yaml')
    reply_to = _mailboxes("reply_to", [request["reply_to"] or ""])
    message_id = make_msgid(domain=senders[0].address.partition("@")[2])
    try:
        headers = {"From": senders, "To": people["to"], "Cc": people["cc"], "Reply-To": reply_to}
        content = _compose(request, headers, message_id)
    except UnicodeError:
        raise ActionFailed("the mail holds bytes that are not text, in a header, the body or a file's name") from None
    result = {"message_id": message_id, "recipients": recipients}
    if smtp["host"]:
        _deliver(smtp, senders[0].address, recipients, content)
        outcome = f"sent through {smtp['host']}"
    else:
        result["file"] = _write_to_outbox(smtp["outbox"], content)
        outcome = f"written to {result['file']}"
    with suppress(OSError, UnicodeError):  # the mail has gone, and a failure now would send it again
        print(f"mail {message_id} to {', '.join(recipients)}: {outcome}", flush=True)
    return result


def _one_line(key: str, value: str) -> str:
    if _CONTROL_CHARACTER.search(value):
        raise ActionFailed(f'"{key}" holds a line break or another control character')
    return value


def _mailboxes(key: str, entries: list[str]) -> list[_Mailbox]:
    written = (text.strip() for entry in entries for text in _ENTRY.findall(_one_line(key, entry or "")))
    return [_mailbox(key, text) for text in written if text]


def _mailbox(key: str, text: str) -> _Mailbox:
    name, address = "", text
    if named := _NAMED.fullmatch(text):
        name, address = re.sub(r"\\(.)", r"\1", named[1] or "") or named[2] or "", named[3].strip()
    local, _, domain = address.rpartition("@")
    if not domain.isascii():
        with suppress(UnicodeError):
            address = f"{local}@{idna.encode(domain, uts46=True).decode()}"
    if len(address) > 254 or not _ADDRESS.fullmatch(address):
        advice = 'write ada@example.org, or "Lovelace, Ada" <ada@example.org>'
        raise ActionFailed(
            f'"{key}": {text!r} is not a mail address; {advice if local.isascii() else "use only ASCII before the @"}'
        )
    return _Mailbox(name.strip(), address)


def _distinct(addresses: list[str]) -> list[str]:
    first_spellings: dict[str, str] = {}
    for address in addresses:
        first_spellings.setdefault(address.lower(), address)
    return list(first_spellings.values())


def _compose(request: dict[str, Any], people: dict[str, list[_Mailbox]], message_id: str) -> bytes:
    message = EmailMessage(_POLICY)
    for header, mailboxes in people.items():
        if mailboxes:
            message.set_raw(header, ",\n ".join(map(_spell, mailboxes)))
    subject = _one_line("subject", request["subject"] or "")
    message.set_raw("Subject", subject if _is_plain(subject) else _encoded("Subject", subject))
    message.set_raw("Date", formatdate(localtime=True))
    message.set_raw("Message-ID", message_id)
    text, html = request["text"] or "", request["html"] or ""
    room = MAX_CONTENT_BYTES - len(text.encode()) - len(html.encode())
    if room < 0:
        raise _too_large("the body")
    if request["html_file"]:
        report = _read(request["html_file"], room)
        room -= len(report)
        html = _above_report(html, report, request["html_file"])
    message.set_content(text or _TextOfHtml.of(html))
    if html:
        message.add_alternative(html, subtype="html")
    for path in request["attach"]:
        content = _read(path, room)
        room -= len(content)
        _attach(message, _one_line("attach", os.path.basename(path)), content)
    return message.as_bytes()


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and len(text) < 400  # a line of mail holds 998 characters


def _encoded(header: str, text: str) -> str:
    return Header(text, "utf-8", header_name=header).encode()


def _spell(mailbox: _Mailbox) -> str:
    if _is_plain(mailbox.name):
        return formataddr(mailbox)
    return f"{_encoded('Reply-To', mailbox.name)} <{mailbox.address}>"


def _read(path: str, room: int) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would wait for ever
        raise ActionFailed(f"cannot read {path}: it is not a regular file")
    try:
        with open(path, "rb") as file:
            content = file.read(room + 1)
    except OSError as error:
        raise ActionFailed(f"cannot read {path}: {error.strerror}") from None
    if len(content) > room:
        raise _too_large(path)
    return content


def _too_large(culprit: str) -> ActionFailed:
    return ActionFailed(f"{culprit} takes the mail over the limit of {MAX_CONTENT_BYTES // 2**20} MB in all")


def _above_report(introduction: str, report: bytes, path: str) -> str:
    try:
        page = report.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ActionFailed(f"{path} is not UTF-8 text, so it cannot be the body; attach it instead") from None
    start = body.end() if (body := _BODY_TAG.search(page)) else 0
    return page[:start] + introduction + page[start:]


def _attach(message: EmailMessage, name: str, content: bytes) -> None:
    extension = os.path.splitext(name)[1].lower()
    guessed, compression = mimetypes.guess_type("file" + extension)
    kind = _TYPES.get(extension) or (None if compression else guessed)
    if not kind or kind.startswith(("message/", "multipart/")):  # base64, which keeps every byte, is not for these
        kind = "application/octet-stream"
    maintype, subtype = kind.split("/")
    part = EmailMessage(_POLICY)
    part.set_content(content, maintype, subtype)
    if maintype == "text":
        with suppress(UnicodeDecodeError):
            content.decode()
            part.set_param("charset", "utf-8")
    is_simple = _is_plain(name) and not set(name) & set('"\\')
    parameter = f'filename="{name}"' if is_simple else f"filename*=utf-8''{quote(name, safe='')}"
    part.set_raw("Content-Disposition", f"attachment; {parameter}")
    if message.get_content_type() != "multipart/mixed":
        message.make_mixed()
    message.attach(part)


class _TextOfHtml(HTMLParser):
    """The words of a page, with a line for each paragraph or table row."""

    _UNSEEN = ("style", "script", "title")
    _BLOCKS = re.compile(r"p|div|br|hr|tr|li|h\d|table|caption|pre|blockquote")

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._unseen = False
        self._link = ""

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        lines = (" ".join(line.split()).removeprefix("| ") for line in "".join(parser._pieces).split("\n"))
        return "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen = tag in self._UNSEEN
        if tag == "a":
            self._link = dict(attrs).get("href") or ""
        self._pieces.append(" | " if tag in ("td", "th") else "\n" if self._BLOCKS.fullmatch(tag) else "")

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        if tag == "a" and self._link.startswith("http") and self._link != self._pieces[-1]:
            self._pieces.append(f" ({self._link})")
        elif self._BLOCKS.fullmatch(tag):
            self._pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data.replace("\n", " "))


def _write_to_outbox(folder: str, content: bytes) -> str:
    path = os.path.join(folder, f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(6).hex()}.eml")
    try:
        os.makedirs(folder, exist_ok=True)
        read_or_create(path, content)
    except OSError as error:
        raise ActionFailed(f"cannot write to the outbox {folder}: {error.strerror}") from None
    return path


def _deliver(smtp: dict[str, Any], sender: str, recipients: list[str], content: bytes) -> None:
    host, timeout = smtp["host"], smtp["timeout"] or DEFAULT_TIMEOUT
    security = smtp["security"] or ("tls" if smtp["port"] == 465 else None)
    may_be_plain = security == "none" or (security is None and _is_loopback(host))
    port = smtp["port"] or (465 if security == "tls" else 25 if may_be_plain else 587)
    if smtp["user"] and security == "none" and not _is_loopback(host):
        raise ActionFailed(f'"security: none" would send the password to {host} in the clear; use starttls or tls')
    # Without a name of our own, smtplib would ask DNS for one.
    options: dict[str, Any] = {"local_hostname": socket.gethostname(), "timeout": timeout}
    try:
        if security == "tls":
            server: smtplib.SMTP = smtplib.SMTP_SSL(host, port, context=_tls_context(smtp["ca_file"]), **options)
        else:
            server = smtplib.SMTP(host, port, **options)
        with closing(server):
            server.ehlo_or_helo_if_needed()
            if security in (None, "starttls") and server.has_extn("starttls"):
                server.starttls(context=_tls_context(smtp["ca_file"]))
                server.ehlo_or_helo_if_needed()
            elif security != "tls" and not may_be_plain:
                raise ActionFailed('the server does not offer STARTTLS; for a trusted relay, set "security: none"')
            if smtp["user"]:
                _log_in(server, smtp["user"], smtp["password"] or "")
            _transact(server, sender, recipients, content)
            with suppress(OSError):
                server.quit()
    except (OSError, UnicodeError, ActionFailed) as error:
        raise ActionFailed(f"mail through {host}:{port}: {_explain(error, timeout)}") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ActionFailed(f"cannot read certificates from {ca_file}: {error.strerror}") from None


def _log_in(server: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        server.login(user, password)
        return
    # smtplib's own login takes only ASCII.
    code, reply = server.docmd("AUTH", "PLAIN " + base64.b64encode(f"\0{user}\0{password}".encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, reply)


def _transact(server: smtplib.SMTP, sender: str, recipients: list[str], content: bytes) -> None:
    """Unlike `sendmail`, it sends nothing unless every recipient is accepted, so a retry mails nobody twice."""
    code, reply = server.mail(sender, [f"SIZE={len(content)}"] if server.has_extn("size") else [])
    if code != 250:
        raise ActionFailed(f"the server refused the mail from {sender}: {_reply(code, reply)}")
    refusals = []
    for address in recipients:
        code, reply = server.rcpt(address)
        if code not in (250, 251):
            refusals.append(f"{address} ({_reply(code, reply)})")
        if code == 421:  # the server is hanging up
            break
    if refusals:
        raise ActionFailed(f"sent to nobody, since the server refused {', '.join(refusals)}")
    try:
        code, reply = server.data(content)
    except smtplib.SMTPServerDisconnected as error:
        raise ActionFailed(f"the server did not confirm the message, which may have been sent: {error}") from None
    if code != 250:
        raise ActionFailed(f"the server refused the message: {_reply(code, reply)}")


def _reply(code: int, text: bytes | str) -> str:
    return " ".join([str(code), *(text if isinstance(text, str) else text.decode(errors="replace")).split()])


def _explain(error: Exception, timeout: float) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"the certificate is not trusted ({error.verify_message}); "
            'if a private authority signed it, give its own as "ca_file"'
        )
    if isinstance(error, ssl.SSLError):
        return f'TLS failed ({error.reason}); check that "security" suits the port'
    if isinstance(error, smtplib.SMTPResponseException):
        refused = "the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "to go on"
        return f"the server refused {refused}: {_reply(error.smtp_code, error.smtp_error)}"
    if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
        return f'no answer for {timeout:g} s; check "host" and "port", and that "security" suits the port'
    return getattr(error, "strerror", None) or str(error)
