"""Where a database server is and who logs in, from a URL or from separate keys."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import AliasChoices, Field, model_validator

from brewery.connectors.base import Folders
from brewery.connectors.hosts import is_local
from brewery.connectors.sql.declarations import Connection
from brewery.declarations.model import Code
from brewery.declarations.template import parts_of
from brewery.errors import JobError, Place

if TYPE_CHECKING:
    import ssl

_CONNECT_S = 10


class Login(NamedTuple):
    host: str
    port: int
    user: str | None
    password: str | None
    database: str | None
    tls: bool
    ca_file: str | None
    options: dict[str, str]
    """The options that the URL gives."""
    timeout_s: float

    def __repr__(self) -> str:
        return f"Login({self.address})"

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def connect_s(self) -> float:
        return min(self.timeout_s, _CONNECT_S)

    def tls_context(self) -> ssl.SSLContext:
        import ssl

        return ssl.create_default_context(cafile=self.ca_file)

    def tls_hint(self, message: str) -> str | None:
        """What to try, if the message is about TLS."""
        if re.search(r"not valid for|does not match host name", message):
            return "Connect by a name that the certificate holds."
        if "certificate" in message.lower():
            return "If its authority is your own, name that in connection.ca_file."
        about_tls = self.tls and ("SSL" in message or "TLS" in message)
        return "If the network is safe without encryption, set connection.tls to false." if about_tls else None


class ServerConnection(Connection):
    schemes: ClassVar[tuple[str, ...]]
    default_port: ClassVar[int]
    url_options: ClassVar[tuple[str, ...] | None] = ()
    """The options that may follow the URL's `?`, or None if the driver checks them."""

    url: Code | None = Field(
        None,
        repr=False,
        validation_alias=AliasChoices("url", "uri"),
        description="`scheme://user:password@host:port/database`. Separate keys supply what it leaves out.",
    )
    host: str | None = Field(None, description="By default 127.0.0.1.")
    port: int | None = Field(None, ge=1, le=65535)
    user: str | None = Field(None, validation_alias=AliasChoices("user", "username"))
    password: str | None = Field(None, repr=False)
    database: str | None = None
    tls: bool | None = Field(
        None, description="Whether to encrypt, and verify the certificate. By default, unless the host is this one."
    )
    ca_file: str | None = Field(None, description="The certificates to trust, in place of the system's.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self._settled()
        return self

    def login(self, folders: Folders) -> Login:
        login = self._settled()
        if not self.ca_file:
            return login
        if not (file := folders.resolve(self.ca_file)).is_file():
            raise JobError("no such file of certificates", Place(self.ca_file))
        return login._replace(ca_file=str(file))

    def _settled(self) -> Login:
        try:
            url = urlsplit(_escape_credentials(self.url or ""))
            port = url.port
            is_valid = url.scheme.partition("+")[0] in self.schemes and not url.fragment and "@" not in url.path
        except ValueError:
            is_valid = False
        if self.url is not None and not is_valid:
            raise ValueError(
                f"`url` must be like {self.schemes[0]}://user:password@host:port/database; "
                "in a password, write / as %2F, ? as %3F and # as %23"
            )
        options = dict(parse_qsl(url.query))
        if self.url_options is not None and options.keys() - set(self.url_options):
            raise ValueError("`url` has options after its `?` that are not supported; see `tls` and `timeout`")

        def settle(key: str, in_url: str | int | None) -> str | None:
            given = {str(getattr(self, key) or ""), unquote(str(in_url or "")), options.pop(key, "")} - {""}
            if len(given) > 1:
                raise ValueError(f"`{key}` and `url` disagree")
            if "\0" in "".join(given):
                raise ValueError(f"`{key}` holds a NUL character")
            return next(iter(given), None)

        address = options.get("hostaddr")  # libpq connects there, and only checks the certificate against the host.
        host = settle("host", url.hostname) or address or "127.0.0.1"
        if not host.startswith("/") and (host.count(":") == 1 or re.search(r"[\s/@]", host)):
            raise ValueError("`host` must be a name or an address alone; see `port` and `url`")
        tls = {"http": False, "https": True}.get(url.scheme, self.tls)
        if self.tls not in (None, tls):
            raise ValueError("`tls` and `url` disagree")
        return Login(
            host=host,
            port=int(settle("port", port) or self.default_port),
            user=settle("user", url.username),
            password=settle("password", url.password),
            database=settle("database", url.path.lstrip("/")),
            tls=bool(self.ca_file or not is_local(address or host)) if tls is None else tls,
            ca_file=None,
            options=options,
            timeout_s=self.timeout,
        )


def _escape_credentials(url: str) -> str:
    """A user or password that was pasted into a URL stays intact, whatever characters it has."""
    parts = parts_of(url)
    own = [part if isinstance(part, str) else "" for part in parts]
    text = ""
    for index, part in enumerate(parts):
        if isinstance(part, str):
            text += part
        else:
            text += quote(part.text, safe="") if "://" in text and "@" in "".join(own[index:]) else part.text
    return text
