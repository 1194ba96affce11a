"""Keeps secrets out of text that is shown or stored."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from brewery.errors import BreweryError, Place

MASK = "***"
_MIN_PART = 4
"""A shorter part of a secret is not masked: it gives little away, and would match other text by chance."""

_in_force: ContextVar[tuple[str, ...]] = ContextVar("secrets", default=())


def masked(text: str) -> str:
    """Mask a message that is logged within `masking_errors`, by code that is not given the secrets."""
    return mask(text, _in_force.get())


def mask(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret, whether it stands as it is or escaped for Python, JSON or a URL."""
    if not secrets:
        return text
    from urllib.parse import quote, quote_plus

    spellings = {
        spelling
        for secret in secrets
        if secret.strip()
        for spelling in (
            secret,
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            quote(secret, safe="", errors="surrogateescape"),
            quote_plus(secret, errors="surrogateescape"),
        )
    }
    text = _replace(text, spellings)
    if "://" in text and (remains := {part for secret in secrets for part in _left_in_url(secret)}):
        return re.sub(r"\w+://.*", lambda url: _replace(url[0], remains), text)
    return text


def _replace(text: str, spellings: Collection[str]) -> str:
    # Longest first, or a secret that starts with another would keep its tail.
    return re.sub("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)", MASK, text)


def _left_in_url(secret: str) -> set[str]:
    """The parts of a secret that can remain in a URL, once a message has dropped the URL's login and query."""
    addresses = [secret, *(secret[mark.end() :] for mark in re.finditer("@", secret) if "://" in secret)]
    return {part for address in addresses if len(part := re.split("[?#]", address)[0]) >= _MIN_PART} - {secret}


@contextmanager
def masking_errors(secrets: Collection[str]) -> Iterator[None]:
    token = _in_force.set((*_in_force.get(), *secrets))
    try:
        yield
    except BreweryError as error:
        if secrets:
            error.message = mask(error.message, secrets)
            error.hint = error.hint and mask(error.hint, secrets)
            error.place = Place._make(mask(part, secrets) if isinstance(part, str) else part for part in error.place)
            error.args = (error.message,)
            if notes := getattr(error, "__notes__", None):
                notes[:] = [mask(note, secrets) for note in notes]
        raise
    finally:
        _in_force.reset(token)
