"""Where a bucket is, and how to log in to it.

What the job declares comes first, and then the provider's variables. obstore reads those itself, and asks the cloud for
the host's role if it finds no keys. It does not read AWS's profiles, so that is done here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from brewery.errors import JobError, Place

_BUCKET_URL = r"(?s)(\w+)://([A-Za-z0-9][\w.-]*)(?:/(.*))?"
_OPTION_NAMES = {
    "s3": {name: name for name in ("endpoint", "region", "access_key_id", "secret_access_key")},
    "gs": {"endpoint": "base_url"},
    "az": {"endpoint": "endpoint", "access_key_id": "account_name", "secret_access_key": "account_key"},
}
"""For each provider, what obstore calls the keys of a `connection`."""
_FORMS = {
    "endpoint": (r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/[\w./~-]*)?", "look like https://HOST:PORT"),
    "region": (r"[\w.-]+", "look like eu-west-1"),
    "access_key_id": (r"[ -~]+", "be one line of ASCII"),
    "session_token": (r"[ -~]+", "be one line of ASCII"),
}
"""obstore panics on values that do not fit into a request."""
_PUBLIC_OPTIONS = ("endpoint", "base_url", "region", "skip_signature")
_ROLE_VARIABLES = ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_")
_LOGIN_OPTIONS = ("access_key_id", "secret_access_key", "session_token")


class BucketSettings(NamedTuple):
    scheme: str
    name: str
    options: tuple[tuple[str, str], ...]
    """By obstore's names. They may hold secrets."""

    def __repr__(self) -> str:
        return self.url

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.name}"

    @property
    def endpoint(self) -> str | None:
        return next((value for name, value in self.options if name in ("endpoint", "base_url")), None)

    @property
    def is_anonymous(self) -> bool:
        return ("skip_signature", "true") in self.options

    def without_secrets(self) -> BucketSettings:
        return self._replace(options=tuple(option for option in self.options if option[0] in _PUBLIC_OPTIONS))


def parse(url: str, declared: Mapping[str, str | None]) -> tuple[BucketSettings, str]:
    """Return the settings for a URL's bucket, and the key or pattern within it. `declared` is the job's connection."""
    if not (parts := re.fullmatch(_BUCKET_URL, url, re.ASCII)):  # It is not quoted, since it may hold a login.
        hint = "Keys go in `connection.access_key_id` and `connection.secret_access_key`."
        raise JobError(f"the address of an object must look like {url[:2].lower()}://BUCKET/PATH", hint=hint)
    scheme, key = parts[1].lower(), parts[3] or ""
    if key and re.search(r"[\0-\x1f\x7f\ud800-\udfff]|/\.{0,2}/", f"/{key.removesuffix('/')}/"):
        raise JobError("an object's path cannot hold `//`, `.`, `..` or a control character", Place(url))
    given = {name: value.strip() for name, value in declared.items() if value and value.strip()}
    if unfit := sorted(given.keys() - _OPTION_NAMES[scheme].keys()):
        raise JobError(f"`connection.{unfit[0]}` does not apply to {scheme}://", Place(url), "Leave it out.")
    if scheme == "s3":
        given = _with_aws_defaults(given, url)
    for name, (form, rule) in _FORMS.items():
        if name in given and not re.fullmatch(form, given[name], re.ASCII):
            raise JobError(f"the store's `{name}` must {rule}", Place(url))
    options = tuple((_OPTION_NAMES[scheme].get(name, name), value) for name, value in sorted(given.items()))
    return BucketSettings(scheme, parts[2], options), key


def _with_aws_defaults(given: Mapping[str, str], url: str) -> dict[str, str]:
    """Keys from two places are never mixed, since a session token holds only for the keys that it came with."""
    variables = {name.removeprefix("AWS_").lower(): text for name, text in os.environ.items() if name[:4] == "AWS_"}
    profile = _aws_profile(variables)
    has_role = "profile" not in variables and any(name.startswith(_ROLE_VARIABLES) for name in os.environ)
    if ("access_key_id" in given) != ("secret_access_key" in given):
        raise JobError("`connection.access_key_id` and `connection.secret_access_key` go together", Place(url))

    logins = [each for each in (given, variables, {} if has_role else profile) if each.get("access_key_id")]
    found = {
        "endpoint": variables.get("endpoint_url_s3")
        or variables.get("endpoint_url")
        or variables.get("endpoint")
        or profile.get("endpoint_url"),
        "region": variables.get("region") or variables.get("default_region") or profile.get("region"),
    }
    for login in reversed(logins):
        if login["access_key_id"] == logins[0]["access_key_id"]:
            found |= {name: login[name] for name in _LOGIN_OPTIONS if login.get(name)}
    if not given.get("access_key_id") and variables.get("skip_signature", "").lower() in ("true", "1"):
        found["skip_signature"] = "true"
    elif variables.get("profile") and not logins:
        hint = (
            'For a profile that signs in some other way, run: eval "$(aws configure export-credentials --format env)"'
        )
        raise JobError(f"the AWS profile {variables['profile']!r} holds no keys", Place(url), hint)
    return {name: value for name, value in found.items() if value} | dict(given)


def _aws_profile(variables: Mapping[str, str]) -> dict[str, str]:
    name, found = variables.get("profile") or "default", dict[str, str]()
    for path, section in (
        (variables.get("config_file", "~/.aws/config"), name if name == "default" else f"profile {name}"),
        (variables.get("shared_credentials_file", "~/.aws/credentials"), name),
    ):
        if os.path.isfile(path := os.path.expanduser(path)):
            import configparser

            parser = configparser.RawConfigParser(strict=False)
            try:
                parser.read(path)
            except (configparser.Error, UnicodeError):  # Its message would quote the line.
                raise JobError("this file of AWS profiles is malformed", Place(path)) from None
            if parser.has_section(section):
                found |= {option.removeprefix("aws_"): value for option, value in parser.items(section)}
    return found
