"""What a failed request to an object store means. obstore says that only in its messages, so they are parsed here.

A message may hold a signed URL, so it is never passed on whole.
"""

from __future__ import annotations

import re

from brewery.errors import DataError, OutsideError, Place

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING_CODES = ("RequestTimeout", "ConditionalRequestConflict", "IncompleteBody")
_KEYS_HINT = "Check `connection.access_key_id` and `connection.secret_access_key`, or the provider's own settings."
_REGION_HINT = "Set `connection.region` to the bucket's region."
_BY_CODE = {
    "NoSuchBucket": (
        "there is no such bucket",
        "Check its name and `connection.endpoint`. Brewery creates no buckets.",
    ),
    "ContainerNotFound": ("there is no such container", "Check its name and the account."),
    "InvalidAccessKeyId": ("the store does not know this access key", _KEYS_HINT),
    "SignatureDoesNotMatch": ("the secret key is wrong", _KEYS_HINT),
    "AccessDenied": ("access is denied", "The keys must be allowed to list and read, and for an output to write."),
    "AuthorizationHeaderMalformed": ("the bucket is in another region", _REGION_HINT),
    "NotImplemented": ("the store lacks a feature", "An append needs conditional writes. Set `load.mode` to replace."),
    "PermanentRedirect": ("the bucket is in another region", _REGION_HINT),
}
_BY_WORDS = {
    r"latest/api/token|/computeMetadata/|/identity/oauth2/token": ("no keys were given or found", _KEYS_HINT),
    r"redirect without LOCATION": _BY_CODE["PermanentRedirect"],
    r"InvalidCertificate": ("the store's certificate is not trusted", "Set SSL_CERT_FILE to its authority's file."),
    r"InvalidContentType": ("the store does not speak TLS", "Check whether `connection.endpoint` should be http://."),
    r"contained empty path segment|illegal character sequence": (
        "an object there has `//`, `.`, `..` or a control character in its path",
        "Rename that object, or narrow the pattern.",
    ),
}


class RequestFailure(Exception):
    """Stays within this package. `explained` gives the error for the user."""

    def __init__(self, error: Exception) -> None:
        summary, _, self._details = str(error).partition("\n\nDebug source:")
        answer = re.search(r"(?s)non-2xx status code: (\d+)(.*)", summary)
        self.status = int(answer[1]) if answer else None
        self.code = _element("Code", answer[2]) if answer else ""
        self.is_missing = isinstance(error, FileNotFoundError) and self.code not in _BY_CODE
        self.is_conflict = type(error).__name__ in ("PreconditionError", "AlreadyExistsError")
        self._is_transport = not answer and "HTTP error" in summary
        self._known = _BY_CODE.get(self.code) or next(
            (meaning for words, meaning in _BY_WORDS.items() if not answer and re.search(words, str(error))), None
        )
        if answer:
            said = _element("Message", answer[2])
            self._reason = f"the store answered {self.status} {self.code}".strip() + (said and f": {said}")
        elif self._is_transport:
            self._reason = self._transport_reason()
        else:
            self._reason = re.sub(r"\?\S+", "", summary.strip().partition("\n")[0])

    @property
    def may_pass(self) -> bool:
        return self._is_transport or self.status in _PASSING_STATUSES or self.code in _PASSING_CODES

    @property
    def is_unreachable(self) -> bool:
        """Whether nothing suggests that there is a store at this address."""
        return self._is_transport and bool(self._known or re.search(r"kind: (Connect|Timeout),", self._details))

    def explained(self, action: str, url: str, endpoint: str | None) -> OutsideError:
        reason, hint = self._known or (self._reason, None)
        if self.is_unreachable and not self._known:
            reason, hint = f"no answer from {endpoint or 'the store'}: {reason}", "Check `connection.endpoint`."
        return OutsideError(f"cannot {action}: {reason}", Place(url), hint)

    def _transport_reason(self) -> str:
        if re.search(r"TimedOut|kind: Timeout,", self._details):
            return "the request timed out"
        if "dns error" in self._details:
            return "no host has this name"
        system = re.search(r'message: "([^"]+)"', self._details)
        return system[1].lower() if system else "the connection was cut"


def changed(url: str, *, is_gone: bool) -> DataError:
    hint = "Run the job again once nothing is writing to it."
    return DataError(f"the object {'was removed' if is_gone else 'changed'} during the run", Place(url), hint)


def _element(name: str, xml: str) -> str:
    import html

    found = re.search(f"<{name}>([^<\n]{{1,200}})", xml)
    return html.unescape(found[1]) if found else ""
