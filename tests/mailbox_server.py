"""A real SMTP server on loopback that keeps what it is sent."""

import asyncio
import email
import email.policy
import ssl
import tempfile
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class MailboxServer:
    """Use it in a `with`. `security` is none, starttls or tls; `login` is a (user, password) that it then demands.

    Each of `messages` is an EmailMessage that also has `sender`, `recipients`, `raw` and `encrypted`.
    Addresses in `refused` get a 550. `logins` lists every attempt.
    """

    host = "127.0.0.1"

    def __init__(self, security="none", login=None, refused=()):
        self.security, self.login, self.refused = security, login, set(refused)
        self.messages, self.logins = [], []

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.ca_file = f"{self._folder.name}/ca.pem"
        self._tls = _certify(Path(self.ca_file))
        self._loop = asyncio.new_event_loop()
        tls = self._tls if self.security == "tls" else None
        self._server = self._loop.run_until_complete(self._loop.create_server(self._session, self.host, 0, ssl=tls))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._folder.cleanup()

    async def _close(self):
        self._server.close()
        sessions = asyncio.all_tasks() - {asyncio.current_task()}
        for session in sessions:
            session.cancel()
        await asyncio.gather(*sessions, return_exceptions=True)

    def _session(self):
        return SMTP(
            self,
            hostname="mail.example.org",
            loop=self._loop,
            tls_context=self._tls if self.security == "starttls" else None,
            authenticator=self._authenticate,
            auth_require_tls=self.security == "starttls",
        )

    def _authenticate(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=self.logins[-1] == self.login, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.login and not session.authenticated:
            return "530 Log in first"
        if address in self.refused:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.sender, message.recipients, message.raw = envelope.mail_from, envelope.rcpt_tos, envelope.content
        message.encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.messages.append(message)
        return "250 OK"


def _certify(ca_file):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=mailbox")
    hosts = [x509.IPAddress(ip_address(MailboxServer.host)), *map(x509.DNSName, ["localhost", "mail.example.org"])]
    yesterday = datetime.now(UTC) - timedelta(1)
    draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, yesterday, yesterday + timedelta(2))
    certificate = draft.add_extension(x509.SubjectAlternativeName(hosts), critical=False).sign(key, hashes.SHA256())
    pem, key_file = serialization.Encoding.PEM, ca_file.with_name("key.pem")
    ca_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ca_file, key_file)
    return context
