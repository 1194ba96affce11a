"""The `email` action. With TLS the server's certificate is verified, and without it no password is sent."""

from __future__ import annotations

import re
import smtplib
import ssl
from contextlib import closing, suppress
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from functools import partial
from typing import Self

from pydantic import model_validator

from brewery.cancellation import detached, hang_up, interruptible
from brewery.errors import JobError, OutsideError, shorten
from brewery.workflow.actions.base import Action, Context, Port, Result, Timeout, untrusted
from brewery.workflow.jobs import PartlyDone

_IMPLICIT_TLS_PORT = 465
_FITS_A_LINE = "[ -~]{0,900}"

_Refused = dict[str, tuple[int, bytes]]


class Email(Action):
    to: str | list[str]
    subject: str | None = None
    body: str | None = None
    from_addr: str = "hydra@localhost"
    smtp_host: str = "localhost"
    smtp_port: Port = 1025
    username: str | None = None
    password: str | None = None
    use_tls: bool = False
    ca_file: str | None = None
    timeout: Timeout = 30

    @model_validator(mode="after")
    def _guards_password(self) -> Self:
        if self.password and not self.use_tls:
            raise ValueError("a password is sent only over TLS; set `use_tls: true`")
        if self.password and not self.username:
            raise ValueError("a password needs a `username`")
        return self

    def check(self) -> None:
        self._message()

    def run(self, context: Context) -> Result:
        message, server = self._message(), f"{self.smtp_host}:{self.smtp_port}"
        try:
            refused = self._send(message, context)
        except ssl.SSLCertVerificationError as error:
            raise untrusted(server, error.verify_message, "`ca_file`") from None
        except smtplib.SMTPRecipientsRefused as error:
            raise OutsideError(f"{server} refused {_refusals(error.recipients)}") from None
        except smtplib.SMTPResponseException as error:
            raise OutsideError(f"{server} answered {_reply(error.smtp_code, error.smtp_error)}") from None
        except UnicodeError:
            raise OutsideError(f"{server} cannot be sent a name or a password that is not ASCII") from None
        except OSError as error:
            raise OutsideError(f"cannot send mail through {server}: {error}") from None
        if refused:
            raise PartlyDone(f"{server} refused {_refusals(refused)}, and took the mail for the others")
        context.log(f"Sent to {message['To']}")
        return {}

    def _send(self, message: EmailMessage, context: Context) -> _Refused:
        tls = None
        if self.use_tls:
            tls = ssl.create_default_context(cafile=context.find(self.ca_file) if self.ca_file else None)
        is_implicit = tls and self.smtp_port == _IMPLICIT_TLS_PORT
        connect = partial(smtplib.SMTP_SSL, context=tls) if is_implicit else smtplib.SMTP
        # The client's own `with` would raise on a bad answer to QUIT, although the mail was sent.
        opening = partial(connect, self.smtp_host, self.smtp_port, timeout=self.timeout)
        with closing(detached(opening, smtplib.SMTP.close)) as smtp:
            with interruptible(lambda: hang_up(smtp.sock)):
                if tls and not is_implicit:
                    detached(partial(smtp.starttls, context=tls))  # The socket is out of reach during the handshake.
                if self.username and self.password:
                    smtp.login(self.username, self.password)
                refused = smtp.send_message(message)
            with suppress(OSError, KeyboardInterrupt), interruptible(lambda: hang_up(smtp.sock)):  # The mail is sent.
                smtp.quit()
        return refused

    def _message(self) -> EmailMessage:
        recipients = [self.to] if isinstance(self.to, str) else self.to
        if not recipients:
            raise JobError("`to` names nobody")
        # The body is encoded in 7 bits, because smtplib would not announce an 8-bit one to the server.
        message = EmailMessage(policy.default.clone(cte_type="7bit", refold_source="none"))
        message["From"] = _one_address(self.from_addr)
        message["To"] = ", ".join(map(_one_address, recipients))
        message.set_raw("Subject", _subject(self.subject or ""))
        message["Date"] = formatdate(localtime=True)
        message["Message-ID"] = make_msgid(domain=message["From"].addresses[0].domain)
        body = (self.body or "").encode(errors="replace").decode()
        is_at_risk = any(line.startswith("From ") for line in body.splitlines())  # smtplib would write `>From`.
        message.set_content(body, cte="base64" if is_at_risk else None)
        return message


def _subject(text: str) -> str:
    """Encode a subject. Assigning it would decode text such as `=?utf-8?q?=0A?=`, which could inject a header."""
    text = " ".join(text.encode(errors="replace").decode().split())
    charset = "ascii" if re.fullmatch(_FITS_A_LINE, text) and "=?" not in text else "utf-8"
    return Header(text, charset, header_name="Subject").encode(maxlinelen=76)


def _refusals(refused: _Refused) -> str:
    return ", ".join(f"{address} ({_reply(*reply)})" for address, reply in refused.items())


def _reply(code: int, text: bytes | str) -> str:
    return " ".join([str(code), *(text if isinstance(text, str) else text.decode(errors="replace")).split()])


def _one_address(text: str) -> str:
    """A pasted value must not be able to add a recipient or a header."""
    try:
        header = policy.default.header_factory("To", text)
        is_plain = text.isprintable() and "=?" not in header and not header.defects
        if is_plain and len(header.addresses) == 1 and header.addresses[0].domain:
            return str(header)
    except (ValueError, IndexError, AttributeError):  # The parser raises all of these.
        pass
    raise JobError(f"{shorten(text)} is not one email address", hint="For several recipients, write a list.")
