"""Typed rows as Arrow streams, in which they wait for a later task."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.lazy import pl
from brewery.piece import Part, cut, read, read_as_file, size_of

_PREFIX_BYTES = 8
"""Each message starts with a mark and a size. A stream is its schema, its batches, and a bare prefix."""


def write_stream(frame: pl.DataFrame) -> bytes:
    return frame.rechunk().write_ipc_stream(None).getvalue()


def read_streams(streams: Sequence[Part]) -> pl.DataFrame:
    """The rows of streams with one schema. They are joined first, since each call to Polars is costly."""
    first = streams[0]
    schema_bytes = _PREFIX_BYTES + int.from_bytes(read([cut(first, 4, _PREFIX_BYTES)]), "little")
    batches = [cut(stream, schema_bytes, size_of(stream) - _PREFIX_BYTES) for stream in streams]
    ending = cut(first, size_of(first) - _PREFIX_BYTES, size_of(first))
    return pl.read_ipc_stream(read_as_file([cut(first, 0, schema_bytes), *batches, ending]))
