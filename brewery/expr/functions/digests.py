"""Digests, in hexadecimal. Each is of a value's bytes, or else of its text in UTF-8; a missing value has none."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.functions.conversions import convert
from brewery.expr.operands import nullable
from brewery.expr.program import costly
from brewery.expr.signatures import Setting, rule
from brewery.expr.tree import Node
from brewery.lazy import pl
from brewery.schema import BYTES, STR, Column

_BLOCK_BYTES = 64


@rule("sha256()", algorithm="sha256", key=None)
@rule("md5()", algorithm="md5", key=None)
def digest(x: Node, *, algorithm: str, key: bytes | None) -> Node:
    kernel, x = (_of_bytes, x) if x.type == BYTES else (_of_texts, nullable(convert(x, target=STR)))
    return replace(call(STR, kernel, x, options={"algorithm": algorithm, "key": key}), column=Column(STR))


@rule("hmac_sha256()")
def keyed_digest(x: Node, key: Node) -> Node:
    if not (secret := Setting(STR, "the key")(key)):
        raise JobError("the key of hmac_sha256() is empty")
    return digest(x, algorithm="sha256", key=secret.encode())


@costly
def _of_texts(x: pl.Series, algorithm: str, key: bytes | None) -> pl.Series:
    return _of_bytes(x.cast(pl.Binary), algorithm, key)


def _of_bytes(x: pl.Series, algorithm: str, key: bytes | None) -> pl.Series:
    """Polars has no such kernel, so each value goes through hashlib."""
    import hashlib

    new, values = getattr(hashlib, algorithm), x.fill_null(b"").to_list()
    if algorithm == "md5":
        with suppress(ImportError):  # CPython's own takes half the time of OpenSSL's to start.
            new = import_module("_md5").md5
    finish = type(new()).digest
    if key:  # RFC 2104: a digest of the digest, each after the key with its own mask.
        block = (new(key).digest() if len(key) > _BLOCK_BYTES else key).ljust(_BLOCK_BYTES, b"\0")
        inner, outer = (bytes(byte ^ mask for byte in block).__add__ for mask in (0x36, 0x5C))
        values = list(map(outer, map(finish, map(new, map(inner, values)))))
    digests = pl.Series(list(map(finish, map(new, values))), dtype=pl.Binary).bin.encode("hex")
    return digests.set(x.is_null(), None) if x.has_nulls() else digests
