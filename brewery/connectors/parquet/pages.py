"""Finds the pages that hold a range of rows, so that a huge row group can be read a slice at a time.

A page header gives the number of values. Outside lists, that is the number of rows. Within lists, a version 2 header
gives the rows too, but for version 1 they must be counted: a value starts a row if its repetition level is 0.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from brewery.connectors.parquet import thrift
from brewery.connectors.parquet.footer import (
    AboutField,
    ElementField,
    FileField,
    Leaf,
    Physical,
    ThriftField,
    schema_of,
)
from brewery.connectors.parquet.pieces import Chunk, decode_chunks
from brewery.connectors.parquet.thrift import BINARY, FALSE, I32, I64, LIST, STRUCT, Items, Struct, get
from brewery.lazy import pl
from brewery.piece import Extent, Part, cut, read

# The fields of a page header, and of the header that each type of page has within it.
_TYPE, _PLAIN_BYTES, _STORED_BYTES, _DATA_HEADER, _DICTIONARY_HEADER, _DATA_HEADER_V2 = 1, 2, 3, 5, 7, 8
_VALUES, _ROWS_V2, _REPETITION_ENCODING, _IS_COMPRESSED_V2 = 1, 3, 4, 7
_PAGE_TYPES = {_DATA_HEADER: 0, _DICTIONARY_HEADER: 2, _DATA_HEADER_V2: 3}
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_HEADER_BYTES = 1024
_WIDEST_NUMBER_BYTES = 12


class Pages:
    """The pages of one column chunk. Raises ValueError if the chunk is damaged."""

    def __init__(self, about: Struct, chunk: Extent, leaf: Leaf, rows: int) -> None:
        self._about, self._chunk, self._leaf = about, chunk, leaf
        self._dictionary: list[Part] = []
        self._starts: list[tuple[int, int, int]] = []
        """For each page that starts with a new row, and for the end: the rows, values and bytes before it."""
        row = value = at = 0
        total = get(about, AboutField.VALUES) if leaf.max_repetition else rows
        while value < total:
            header, header_bytes = _header(chunk, at)
            size = header_bytes + get(header, _STORED_BYTES, -1)
            if not header_bytes <= size <= chunk.size - at:
                raise ValueError("a page lies outside its column")
            if _DICTIONARY_HEADER in header:
                self._dictionary = [cut(chunk, at, at + size)]
            elif count := get(get(header, _DATA_HEADER) or get(header, _DATA_HEADER_V2, {}), _VALUES):
                body = cut(chunk, at + header_bytes, at + size)
                new_rows, starts_row = (rows, True) if count == total else self._count_rows(header, body, count)
                if starts_row or not self._starts:
                    self._starts.append((row, value, at))
                row, value = row + new_rows, value + count
            at += size
        if row != rows:  # Counts that do not add up cannot be trusted, so the chunk is read from its start.
            del self._starts[1:]
        self._starts.append((rows, value, at))

    def rows_around(self, rows: range) -> range:
        """All the rows of the pages that hold these rows."""
        first, end = self._bounds(rows)
        return range(first[0], end[0])

    def chunk(self, rows: range, first_row: int, parts: list[Part]) -> Chunk:
        """A chunk that starts at `first_row` and holds `rows`. Its pages are added to `parts`.

        The leaves of a struct must start at the same row, though their pages do not. So a leaf whose page starts
        later is padded with a page of missing values, which the reader then skips.
        """
        (row, value, at), (_, end_value, end_at) = self._bounds(rows)
        padding = [_missing_values(row - first_row, self._leaf)] if row > first_row else []
        start = len(parts)
        parts += [*self._dictionary, *padding, cut(self._chunk, at, end_at)]
        values = {AboutField.VALUES: (I64, row - first_row + end_value - value)}
        return Chunk(self._about | values, range(start, len(parts)))

    def _bounds(self, rows: range) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        first = bisect_right(self._starts, rows.start, key=lambda start: start[0]) - 1
        return self._starts[first], self._starts[bisect_left(self._starts, (rows.stop,))]

    def _count_rows(self, header: Struct, body: Part, values: int) -> tuple[int, bool]:
        """How many rows start in a page, and whether its first value starts one."""
        if not self._leaf.max_repetition:
            return values, True
        if _DATA_HEADER_V2 in header:
            return get(get(header, _DATA_HEADER_V2), _ROWS_V2), True
        if get(get(header, _DATA_HEADER), _REPETITION_ENCODING) != _RLE:
            return 0, False
        # Polars has every codec. To have it decompress the page, the page is declared to be one value of fixed size.
        size, codec = get(header, _PLAIN_BYTES), get(self._about, AboutField.CODEC)
        whole = _page_header(_DATA_HEADER, [1, _PLAIN, _RLE, _RLE], size, get(header, _STORED_BYTES))
        plain = _decode_values([whole, body], 1, size, codec).item()
        # The levels are encoded as the indices of a dictionary are, so Polars can decode those too.
        width = self._leaf.max_repetition.bit_length()
        runs = bytes([width]) + plain[4 : 4 + int.from_bytes(plain[:4], "little")]
        dictionary = _page_header(_DICTIONARY_HEADER, [1 << width, _PLAIN], 1 << width) + bytes(range(1 << width))
        indices = _page_header(_DATA_HEADER, [values, _RLE_DICTIONARY, _RLE, _RLE], len(runs)) + runs
        starts = _decode_values([dictionary, indices], values, 1).bin.starts_with(b"\0")
        return int(starts.sum()), starts[0]


def _header(chunk: Extent, at: int) -> tuple[Struct, int]:
    size = _HEADER_BYTES
    while True:
        try:
            return thrift.decode(bytes(read([cut(chunk, at, at + size)])))
        except ValueError:  # Statistics can make a header of any length.
            if at + size >= chunk.size:
                raise
            size *= 16


def _page_header(kind: int, fields: Sequence[int], plain_bytes: int, stored_bytes: int | None = None) -> bytes:
    """`fields` are the first fields of the inner header, in the order of `parquet.thrift`."""
    inner: Struct = {number: (I32, field) for number, field in enumerate(fields, 1)}
    if kind == _DATA_HEADER_V2:
        inner[_IS_COMPRESSED_V2] = FALSE, None
    sizes = {_PLAIN_BYTES: (I32, plain_bytes), _STORED_BYTES: (I32, stored_bytes or plain_bytes)}
    return thrift.encode({_TYPE: (I32, _PAGE_TYPES[kind]), **sizes, kind: (STRUCT, inner)})


def _missing_values(rows: int, leaf: Leaf) -> bytes:
    """A page in which every level is 0. A leaf that cannot be missing gets zeros for its values."""
    repetitions, definitions = (thrift.varint(rows << 1) + b"\0" if level else b"" for level in leaf[1:])
    zeros = b"" if definitions else bytes(rows * get(leaf.element, ElementField.LENGTH, _WIDEST_NUMBER_BYTES))
    body = repetitions + definitions + zeros
    fields = [rows, 0 if zeros else rows, rows, _PLAIN, len(definitions), len(repetitions)]
    return _page_header(_DATA_HEADER_V2, fields, len(body)) + body


def _decode_values(pages: Sequence[Part], count: int, size: int, codec: int = 0) -> pl.Series:
    """Decode pages that hold `count` values of `size` bytes each."""
    type = I32, Physical.FIXED_BYTES
    element = {ElementField.TYPE: type, ElementField.LENGTH: (I32, size), ElementField.REPETITION: (I32, 0)}
    field = ThriftField([element | {ElementField.NAME: (BINARY, b"v")}], range(1))
    about: Struct = {
        AboutField.TYPE: type,
        AboutField.ENCODINGS: (LIST, Items(I32, [_PLAIN])),
        AboutField.PATH: (LIST, Items(BINARY, [b"v"])),
        AboutField.CODEC: (I32, codec),
        AboutField.VALUES: (I64, count),
        AboutField.PLAIN_BYTES: (I64, count * size),
    }
    footer: Struct = {FileField.VERSION: (I32, 1), FileField.SCHEMA: schema_of([field])}
    return decode_chunks(footer, [(count, [Chunk(about, range(len(pages)))])], pages)[0]
