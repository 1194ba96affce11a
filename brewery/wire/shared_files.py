"""Proves that another host sees the same files as the coordinator, so that its brewers can read their own ranges.

Each side computes a digest of the file, and the brewer compares the two. A copy can keep a file's size and modification
time, but not its inode number or its change time, which only the kernel sets. The digest also covers samples of the
content, in case those two match by chance.

An object needs no proof, since each read names its version. It goes as a signed URL, so that the keys stay here.
"""

from __future__ import annotations

import hashlib
import io
import os
import stat
import time
from collections.abc import Mapping, Sequence

from brewery.piece import Extent, File, Part, Piece, read, size_of
from brewery.storage.scratch.shelves import LocalShelf
from brewery.wire.messages import Grant, Task, dump

_SAMPLES = 16
_SAMPLE_BYTES = 1024
_SIGNATURE_VALID_S = 3600
_SIGNATURE_REUSED_S = 120
"""A signature ends with the temporary credentials that made it, which are renewed five minutes before their end."""

Proof = Mapping[str, bytes]
"""The digest of each file that a piece reads, by its path."""


class Prover:
    """Computes the coordinator's digests and signatures, once for each file of a stage."""

    def __init__(self) -> None:
        self._digests: dict[File, bytes | None] = {}
        self._signed: dict[File, tuple[float, File | None]] = {}

    def proof(self, piece: Piece) -> Proof | None:
        """Return None if a file has no stable identity, so that every brewer must be sent the piece's bytes."""
        proof = {}
        for file in {part.file for part in piece.parts if isinstance(part, Extent)}:
            if file.store.remote:
                if self._signed_file(file) is None:
                    return None
                continue
            if file.version is None:
                return None
            if file not in self._digests:
                self._digests[file] = _digest(file.path)
            if (digest := self._digests[file]) is None:
                return None
            proof[file.path] = digest
        return proof

    def is_ready_for(self, piece: Piece) -> bool:
        """Whether the piece can be packed with no reading, copying or signing."""
        now = time.monotonic() + 1
        for file in {part.file if isinstance(part, Extent) else None for part in piece.parts}:
            fresh_until, signed = self._signed.get(file, (0, None)) if file else (0, None)
            if not (file and self._digests.get(file)) and not (signed and fresh_until > now):
                return False
        return bool(piece.parts)

    def linked(self, parts: Sequence[Part]) -> Sequence[Part] | None:
        """Return a table's parts as any host can try to read them, or None if that cannot be arranged for all."""
        files = {part.file for part in parts if isinstance(part, Extent) and part.file.store.remote}
        if not files or not all(map(self._signed_file, files)):
            return None
        return list(map(self.signed, _with_private_bytes(parts)))

    def signed(self, part: Part) -> Part:
        if isinstance(part, Extent) and part.file.store.remote:
            return part._replace(file=self._signed_file(part.file) or part.file)
        return part

    def _signed_file(self, file: File) -> File | None:
        assert file.store.remote
        if file not in self._signed or self._signed[file][0] < time.monotonic():
            signed = file.store.remote.signed(file, _SIGNATURE_VALID_S)
            self._signed[file] = time.monotonic() + _SIGNATURE_REUSED_S, signed
        return self._signed[file][1]


def pack_task(task: Task | Grant, prover: Prover | None) -> tuple[bytes, Proof | None]:
    """Pickle a task for another host. It goes with a proof of its files if possible, and otherwise with its bytes."""
    if isinstance(task, Grant):
        return dump(task), None
    if isinstance(task.shelf, LocalShelf):
        task = task._replace(shelf=None)
    piece = task.piece
    if piece.is_streamed and (not prover or any(map(_is_private, piece.parts)) or prover.proof(piece) is None):
        piece = piece.with_parts(())
    if prover and any(map(_is_private, piece.parts)):
        piece = piece.with_parts(_with_private_bytes(piece.parts))
    if prover is None or (proof := prover.proof(piece)) is None:
        return dump(task._replace(piece=piece.shipped())), None
    if piece.remote_bytes:
        piece = piece.with_parts(list(map(prover.signed, piece.parts)))
    return dump(task._replace(piece=piece)), proof


def _is_private(part: Part) -> bool:
    return isinstance(part, Extent) and part.file.version is None and not part.file.store.remote


def _with_private_bytes(parts: Sequence[Part]) -> list[Part]:
    """Read the parts that lie in the coordinator's spools, which no other host can open."""
    private = io.BytesIO(read(list(filter(_is_private, parts))))
    return [private.read(size_of(part)) if _is_private(part) else part for part in parts]


def sees(proof: Proof) -> bool:
    return all(_digest(path) == digest for path, digest in proof.items())


def _digest(path: str) -> bytes | None:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # Merely opening a pipe or a device has effects.
            return None
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())  # Opening has made a network file system refresh this.
            digest = hashlib.sha256(
                b"%d %d %d %d " % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            )
            last = max(status.st_size - _SAMPLE_BYTES, 0)
            for start in sorted({last * sample // (_SAMPLES - 1) for sample in range(_SAMPLES)}):
                digest.update(os.pread(file.fileno(), _SAMPLE_BYTES, start))
            return digest.digest()
    except OSError:
        return None
