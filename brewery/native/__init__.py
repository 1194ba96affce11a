"""The CSV codec, in C++: bytes to cells, cells to columns, columns to bytes.

The settings below are plain tuples, so that they can be sent to brewers; `dialect.hpp` explains each field.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from brewery.native import _codec
from brewery.native._codec import (
    MAX_RECORD_BYTES,
    BadRecord,
    Bytes,
    Cast,
    Cells,
    Damage,
    Dictionary,
    encode,
    encode_groups,
    encode_records,
    parse_column,
    parse_strings,
    print_column,
    round_sums,
    split_levels,
    sum_groups,
    sum_levels,
)

__all__ = [
    "MAX_RECORD_BYTES",
    "BadRecord",
    "Bytes",
    "Cast",
    "Cells",
    "Damage",
    "Dialect",
    "Dictionary",
    "Notation",
    "Style",
    "encode",
    "encode_groups",
    "encode_records",
    "padded",
    "parse_column",
    "parse_strings",
    "print_column",
    "round_sums",
    "split_levels",
    "sum_groups",
    "sum_levels",
]


class Dialect(NamedTuple):
    width: int
    delimiter: str = ","
    quote: str | None = '"'
    escape: str | None = None
    skip_spaces: bool = False
    trailing_delimiter: bool = False
    pad_short_rows: bool = False
    null_values: tuple[str, ...] = ()
    spaces_after_quotes: bool = False
    comment: str = ""
    headers: tuple[str, ...] = ()

    def native(self) -> _codec.Dialect:
        return _codec.Dialect(*self)


class Style(NamedTuple):
    delimiter: str = ","
    quote: str = '"'
    escape: str | None = None
    line_end: str = "\n"
    decimal: str = "."
    quote_text: bool = False
    mark_empty_rows: bool = True

    def native(self) -> _codec.Style:
        return _codec.Style(*self)


class Notation(NamedTuple):
    kind: str
    decimal: str = "."
    thousands: str = ""
    layout: str = "%Y-%m-%d"
    any_time: bool = True
    offset_min: int | None = None
    one_offset: bool = False
    precision: int = 38
    scale: int = 0
    currency: str = ""
    nanoseconds: bool = False

    def native(self) -> _codec.Notation:
        return _codec.Notation(_codec.Kind[self.kind], *self[1:])


def padded(parts: Sequence[bytes | memoryview]) -> Bytes:
    """Join bytes into a buffer that the codec can scan."""
    joined = Bytes(sum(map(len, parts)))
    view, at = memoryview(joined), 0
    for part in parts:
        view[at : at + len(part)] = part
        at += len(part)
    return joined
