"""Identifies a job and its inputs, so that a run resumes only from a checkpoint of the same work."""

from __future__ import annotations

import hashlib
import io
import marshal
import pickle
from collections.abc import Sequence
from types import FunctionType

from brewery.connectors.base import Reader, Source
from brewery.connectors.files.outputs import Output
from brewery.plan.job import Job
from brewery.wire.versions import versions


def identity(
    job: Job, sources: Sequence[Source], readers: Sequence[Reader], ops: object, output: Output
) -> dict[str, bytes]:
    """Return a digest of each thing that must not change, keyed by the words that name it to a user."""
    modules = [(path.name, path.read_bytes()) for path in sorted(job.folders.job.glob("*.py")) if path.is_file()]
    old = output.existing.version if output.existing.kept_bytes else None
    return {
        "the version of Brewery, Python or Polars": _digest(versions()),
        "the input": _digest([[each.version for each in reader.inputs or ()] for reader in readers]),
        "the file to append to": _digest(old and old.stamp),
        "the job": _digest([repr([sources, job.destination, job.rejects]), ops, modules]),
    }


def _digest(value: object) -> bytes:
    buffer = io.BytesIO()
    pickler = _Canonical(buffer)
    pickler.fast = True  # Turns off the memo, which makes the bytes depend on which equal objects are identical.
    pickler.dump(value)
    return hashlib.sha256(buffer.getbuffer()).digest()


class _Canonical(pickle.Pickler):
    """Pickles equal values to the same bytes in every process. The bytes are only hashed, never loaded."""

    def persistent_id(self, obj: object) -> object:
        if isinstance(obj, set | frozenset):
            return sorted(map(_digest, obj))
        if isinstance(obj, FunctionType):  # Its name alone would not show an edit.
            return marshal.dumps(obj.__code__, 2)
        return None
