"""Tells a later run whether a file is still the one that an earlier run read.

It is if it has the same stamp, which costs nothing to compare. It also is if it has the same size and content, as after
it was touched or copied again.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from brewery.piece import BATCH_BYTES, Extent, File, read

_SAMPLE_BYTES = 16 << 10


class Fingerprint(NamedTuple):
    size_bytes: int
    stamp: str
    """Empty if the store keeps no versions, as for a download."""
    digest: str
    """From `digest_of` or `sampled_digest_of`. Empty if the content was not read."""

    @classmethod
    def of(cls, file: File, digest: str = "") -> Self:
        return cls(file.size, _stamp_of(file), digest)

    @property
    def identity(self) -> str:
        """The part of a local file's stamp that a rename keeps: its inode, size and modification time."""
        return self.stamp.rpartition(" ")[0]

    def has_stamp_of(self, file: File) -> bool:
        return bool(self.stamp) and self.stamp == _stamp_of(file)

    def matches(self, file: File, label: str) -> bool:
        """Reads the file only if nothing else can tell."""
        if self.has_stamp_of(file):
            return True
        if not self.digest or self.size_bytes != file.size:
            return False
        sampled_bytes = self.digest.rpartition(":")[0]
        return self.digest == (sampled_digest_of(file, int(sampled_bytes)) if sampled_bytes else digest_of(file, label))


def digest_of(file: File, label: str, is_needed: Callable[[], bool] = lambda: True) -> str:
    """The first half of the SHA-256 of the stored bytes. The reading stops early once it is no longer needed."""
    with file.store.open(file, 0, label) as stream:
        return digest_of_blocks(iter(lambda: stream.read(BATCH_BYTES) if is_needed() else b"", b""))


def digest_of_blocks(blocks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()[:32]


def sampled_digest_of(file: File, sampled_bytes: int) -> str:
    """A digest of about this many bytes, from both ends and evenly between. It suits only a check that may err by
    taking a changed file for the same."""
    size = min(_SAMPLE_BYTES, file.size)
    gaps = max(min(sampled_bytes, file.size) // _SAMPLE_BYTES, 1)
    samples = read([Extent(file, (file.size - size) * number // gaps, size) for number in range(gaps + 1)])
    return f"{sampled_bytes}:{hashlib.sha256(memoryview(samples)).hexdigest()[:32]}"


def _stamp_of(file: File) -> str:
    return " ".join(map(str, file.version.stamp)) if file.version else ""
