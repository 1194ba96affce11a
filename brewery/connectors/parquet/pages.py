"""Looks into column chunks, mainly to find the pages that hold a range of rows: a huge row group is read in slices.

A page header gives the number of values. Outside lists, that is the number of rows. Within lists, a version 2 header
gives the rows too, but for version 1 they must be counted: a value starts a row if its repetition level is 0.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from brewery.connectors.parquet import thrift
from brewery.connectors.parquet.decoder import Pages, decode
from brewery.connectors.parquet.fields import Field, Levels, Physical
from brewery.connectors.parquet.footer import AboutField, Chunk
from brewery.connectors.parquet.new_schema import decoder_footer
from brewery.connectors.parquet.thrift import BINARY, FALSE, I32, LIST, STRUCT, Items, Struct, get
from brewery.lazy import pl
from brewery.piece import Extent, Part, cut, read_as_file
from brewery.schema import BYTES

# The fields of a page header, and of the header that each type of page has within it.
_TYPE, _PLAIN_BYTES, _STORED_BYTES, _DATA_HEADER, _DICTIONARY_HEADER, _DATA_HEADER_V2 = 1, 2, 3, 5, 7, 8
_VALUES, _ENCODING, _ROWS_V2, _REPETITION_ENCODING, _STATISTICS, _IS_COMPRESSED_V2 = 1, 2, 3, 4, 5, 7
_PAGE_TYPES = {_DATA_HEADER: 0, _DICTIONARY_HEADER: 2, _DATA_HEADER_V2: 3}
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_HEADER_BYTES = 16 << 10
_SMALL_PAGE_BYTES = 256 << 10
_AHEAD_BYTES = 2 << 20
"""How much is read at once after a small page. Otherwise just enough for a header is read."""
_WIDEST_NUMBER_BYTES = 12


class PageIndex:
    """The pages of one column chunk. Raises ValueError if the chunk is damaged."""

    def __init__(self, about: Chunk, chunk: Extent, leaf: Field, levels: Levels, rows: int) -> None:
        self._about, self._chunk, self._leaf, self._levels = about, chunk, leaf, levels
        self._dictionary: list[Part] = []
        self._starts: list[tuple[int, int, int]] = []
        """For each page that starts with a new row, and for the end: the rows, values and bytes before it."""
        row = value = at = 0
        total = about.values if levels.repetition else rows
        headers = _headers(chunk)
        while value < total:
            header, header_bytes, size = next(headers)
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

    def pages(self, rows: range, first_row: int, parts: list[Part]) -> Pages:
        """Pages that start at `first_row` and hold `rows`. They are added to `parts`.

        Leaves that are decoded together must start at the same row, though their pages do not. So a leaf whose page
        starts later is padded with a page of missing values, which the reader then skips.
        """
        (row, value, at), (_, end_value, end_at) = self._bounds(rows)
        padding = [_missing_values(row - first_row, self._leaf, self._levels)] if row > first_row else []
        start = len(parts)
        parts += [*self._dictionary, *padding, cut(self._chunk, at, end_at)]
        values = row - first_row + end_value - value
        return Pages(self._about.head, values, self._about.plain_bytes, range(start, len(parts)))

    def _bounds(self, rows: range) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        first = bisect_right(self._starts, rows.start, key=lambda start: start[0]) - 1
        return self._starts[first], self._starts[bisect_left(self._starts, (rows.stop,))]

    def _count_rows(self, header: Struct, body: Part, values: int) -> tuple[int, bool]:
        """How many rows start in a page, and whether its first value starts one."""
        if not self._levels.repetition:
            return values, True
        if _DATA_HEADER_V2 in header:
            return get(get(header, _DATA_HEADER_V2), _ROWS_V2), True
        if get(get(header, _DATA_HEADER), _REPETITION_ENCODING) != _RLE:
            return 0, False
        # Polars has every codec. To have it decompress the page, the page is declared to be one value of fixed size.
        size, codec = get(header, _PLAIN_BYTES), self._about.codec
        whole = _page_header(_DATA_HEADER, [1, _PLAIN, _RLE, _RLE], size, get(header, _STORED_BYTES))
        plain = _decode_values([whole, body], 1, size, codec).item()
        # The levels are encoded as the indices of a dictionary are, so Polars can decode those too.
        width = self._levels.repetition.bit_length()
        runs = bytes([width]) + plain[4 : 4 + int.from_bytes(plain[:4], "little")]
        dictionary = _page_header(_DICTIONARY_HEADER, [1 << width, _PLAIN], 1 << width) + bytes(range(1 << width))
        indices = _page_header(_DATA_HEADER, [values, _RLE_DICTIONARY, _RLE, _RLE], len(runs)) + runs
        starts = _decode_values([dictionary, indices], values, 1).bin.starts_with(b"\0")
        return int(starts.sum()), starts[0]


def without_lengths(chunk: bytes, size: int, levels: Levels) -> list[bytes]:
    """Turn uncompressed pages of byte strings, all of one size, into fixed bytes, which Polars cannot write."""
    pages, at = [], 0
    while at < len(chunk):
        header, start = thrift.decode(chunk, at)
        at, inner, values = start + get(header, _STORED_BYTES), get(header, _DATA_HEADER), start
        for _ in filter(None, levels) if inner else ():
            values += 4 + int.from_bytes(chunk[values : values + 4], "little")
        body = bytearray(chunk[values:at])
        if not inner or get(inner, _ENCODING) == _PLAIN:
            for step in range(size + 4, size, -1):  # Each round takes one byte of every length.
                del body[::step]
        if inner:
            inner.pop(_STATISTICS, None)
        length = I32, values - start + len(body)
        pages.append(thrift.encode(header | {_PLAIN_BYTES: length, _STORED_BYTES: length}) + chunk[start:values] + body)
    return pages


def _headers(chunk: Extent) -> Iterator[tuple[Struct, int, int]]:
    """For each page: its header, the size of that, and its whole size.

    Small pages are read through rather than skipped, since each read may be a request to a bucket.
    """
    window, start, at, ahead = b"", 0, 0, _HEADER_BYTES
    while True:
        try:
            header, end = thrift.decode(window, at - start)
        except ValueError:  # Statistics can make a header of any length.
            if window and start + len(window) >= chunk.size:
                raise
            ahead = 16 * len(window) if window and start == at else ahead
            window, start = read_as_file([cut(chunk, at, at + ahead)]).getvalue(), at
            if not window:
                raise
            continue
        header_bytes = start + end - at
        size = header_bytes + get(header, _STORED_BYTES, -1)
        if not header_bytes <= size <= chunk.size - at:
            raise ValueError("a page lies outside its column")
        yield header, header_bytes, size
        at, ahead = at + size, _AHEAD_BYTES if size < _SMALL_PAGE_BYTES else _HEADER_BYTES


def _page_header(kind: int, fields: Sequence[int], plain_bytes: int, stored_bytes: int | None = None) -> bytes:
    """`fields` are the first fields of the inner header, in the order of `parquet.thrift`."""
    inner: Struct = {number: (I32, field) for number, field in enumerate(fields, 1)}
    if kind == _DATA_HEADER_V2:
        inner[_IS_COMPRESSED_V2] = FALSE, None
    sizes = {_PLAIN_BYTES: (I32, plain_bytes), _STORED_BYTES: (I32, stored_bytes or plain_bytes)}
    return thrift.encode({_TYPE: (I32, _PAGE_TYPES[kind]), **sizes, kind: (STRUCT, inner)})


def _missing_values(rows: int, leaf: Field, levels: Levels) -> bytes:
    """A page in which every level is 0. A leaf that cannot be missing gets zeros for its values."""
    repetitions, definitions = (thrift.varint(rows << 1) + b"\0" if level else b"" for level in levels)
    zeros = b"" if definitions else bytes(rows * (leaf.length or _WIDEST_NUMBER_BYTES))
    body = repetitions + definitions + zeros
    fields = [rows, 0 if zeros else rows, rows, _PLAIN, len(definitions), len(repetitions)]
    return _page_header(_DATA_HEADER_V2, fields, len(body)) + body


def _decode_values(pages: Sequence[Part], count: int, size: int, codec: int = 0) -> pl.Series:
    """Decode pages that hold `count` values of `size` bytes each."""
    field = Field("", "BYTES", BYTES, Physical.FIXED_BYTES, size, is_required=True)
    head: Struct = {
        AboutField.TYPE: (I32, field.physical),
        AboutField.ENCODINGS: (LIST, Items(I32, [_PLAIN])),
        AboutField.PATH: (LIST, Items(BINARY, [b"0"])),
        AboutField.CODEC: (I32, codec),
    }
    own = Pages(thrift.encode(head)[:-1], count, count * size, range(len(pages)))
    return decode(decoder_footer([field]), [(count, [own])], pages)[0]
