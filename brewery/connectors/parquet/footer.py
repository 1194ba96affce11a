"""A Parquet file's footer, which says where its pages lie. The field numbers are those of `parquet.thrift`.

A large file has thousands of column chunks, of which a job may use few. So a chunk's description is only located at
first, and even when it is used, most of it stays encoded.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from brewery.connectors.parquet import thrift
from brewery.connectors.parquet.thrift import I64, LIST, STRUCT, Items, Struct, get, integer
from brewery.piece import Extent, cut, read

MAGIC = b"PAR1"
_ENCRYPTED = b"PARE"
_TAIL_BYTES = 8
_LARGE_BYTES = 16 << 10
"""A smaller footer is decoded in less time than `_usual_chunk` takes to compile."""


class FileField:
    VERSION, SCHEMA, ROWS, GROUPS, METADATA, CREATED_BY, ORDERS, ENCRYPTION = range(1, 9)


class GroupField:
    CHUNKS, BYTES, ROWS = 1, 2, 3


class ChunkField:
    PATH, OFFSET, ABOUT = 1, 2, 3


class AboutField:
    TYPE, ENCODINGS, PATH, CODEC, VALUES, PLAIN_BYTES, STORED_BYTES = 1, 2, 3, 4, 5, 6, 7
    DATA_OFFSET, DICTIONARY_OFFSET, STATISTICS, SIZES = 9, 11, 12, 16


class Chunk(NamedTuple):
    """The pages of one leaf column in one row group."""

    head: bytes
    """The encoded fields up to the codec."""
    values: int
    plain_bytes: int
    size: int
    data_offset: int
    dictionary_offset: int | None = None
    tail: bytes = b""
    """The encoded fields that follow the offsets."""

    @classmethod
    def of(cls, about: Struct) -> Chunk:
        head = thrift.encode({field: about[field] for field in range(AboutField.TYPE, AboutField.VALUES)})
        sizes = [about[field][1] for field in (AboutField.VALUES, AboutField.PLAIN_BYTES, AboutField.STORED_BYTES)]
        offsets = get(about, AboutField.DATA_OFFSET), get(about, AboutField.DICTIONARY_OFFSET)
        chunk = cls._make([head[:-1], *sizes, *offsets, b""])
        details = {field: about[field] for field in (AboutField.STATISTICS, AboutField.SIZES) if field in about}
        return chunk._replace(tail=thrift.encode(details, after=chunk._last_offset)[:-1])

    @property
    def start(self) -> int:
        """Some writers give 0 for a page that is not there."""
        return min(self.dictionary_offset or self.data_offset, self.data_offset or self.dictionary_offset or 0)

    @property
    def codec(self) -> int:
        return int(get(thrift.decode(self.head + b"\0")[0], AboutField.CODEC))

    def detail(self, field: int) -> Struct:
        """The statistics or the sizes. They are empty if the writer left them out."""
        found: Struct = get(thrift.decode(self.tail + b"\0", after=self._last_offset)[0], field, {})
        return found

    def moved(self, shift: int) -> Chunk:
        dictionary_offset = None if self.dictionary_offset is None else self.dictionary_offset + shift
        return self._replace(data_offset=self.data_offset + shift, dictionary_offset=dictionary_offset)

    def encode(self) -> bytes:
        """Each field starts with a byte that holds its distance from the last field, and its type."""
        numbers = map(integer, (self.values, self.plain_bytes, self.size, self.data_offset))
        dictionary = b"" if self.dictionary_offset is None else b"\x26" + integer(self.dictionary_offset)
        return b"\x26\0\x1c%b\x16%b\x16%b\x16%b\x26%b%b%b\0\0" % (self.head, *numbers, dictionary, self.tail)

    @property
    def _last_offset(self) -> int:
        return AboutField.DATA_OFFSET if self.dictionary_offset is None else AboutField.DICTIONARY_OFFSET


class RowGroup(NamedTuple):
    rows: int
    plain_bytes: int
    found_chunks: Sequence[Struct | re.Match[bytes]]
    encoded: bytes

    def chunk(self, leaf: int) -> Chunk:
        found = self.found_chunks[leaf]
        if isinstance(found, dict):
            if get(found, ChunkField.PATH):
                raise ValueError("a column lies outside the file")
            return Chunk.of(get(found, ChunkField.ABOUT))
        head, *numbers, tail = found.groups()
        return Chunk._make([head, *(number and thrift.read_integer(number) for number in numbers), tail])


class Footer(NamedTuple):
    struct: Struct
    groups: Sequence[RowGroup]
    start: int

    def metadata(self, key: bytes) -> bytes | None:
        return next((get(pair, 2) for pair in get(self.struct, FileField.METADATA, []) if get(pair, 1) == key), None)


def read_footer(file: Extent | memoryview, *, is_lazy: bool = True) -> Footer:
    """Raises ValueError if there is none. Unless it `is_lazy`, every chunk is found as a struct."""
    size = file.size if isinstance(file, Extent) else len(file)

    def between(start: int, stop: int) -> bytes:
        return bytes(read([cut(file, start, stop)]) if isinstance(file, Extent) else file[start:stop])

    head, tail = between(0, len(MAGIC)), between(max(size - _TAIL_BYTES, 0), size)
    if head.startswith(_ENCRYPTED):
        raise ValueError("it is encrypted")
    if not head.startswith(MAGIC):
        raise ValueError("it is not a Parquet file")
    start = size - _TAIL_BYTES - int.from_bytes(tail[:4], "little")
    if not tail.endswith(MAGIC) or start < len(MAGIC):
        raise ValueError("it is cut short, or still being written")
    read_group = partial(_read_group, is_lazy and size - start > _LARGE_BYTES)
    struct, _ = thrift.decode(between(start, size - _TAIL_BYTES), lists={FileField.GROUPS: read_group})
    if FileField.ENCRYPTION in struct:
        raise ValueError("it is encrypted")
    return Footer(struct, struct.pop(FileField.GROUPS)[1].values, start)


def encode_group(rows: int, chunks: Sequence[Chunk]) -> bytes:
    encoded = Items(STRUCT, [chunk.encode() for chunk in chunks])
    size = sum(chunk.plain_bytes for chunk in chunks)
    return thrift.encode(
        {GroupField.CHUNKS: (LIST, encoded), GroupField.BYTES: (I64, size), GroupField.ROWS: (I64, rows)}
    )


def ending(footer: Struct, groups: Sequence[bytes], rows: int) -> bytes:
    """All that follows the pages, in a file of these row groups."""
    fields = {FileField.ROWS: (I64, rows), FileField.GROUPS: (LIST, Items(STRUCT, list(groups)))}
    encoded = thrift.encode(footer | fields)
    return encoded + len(encoded).to_bytes(4, "little") + MAGIC


def _read_group(is_lazy: bool, data: bytes, start: int) -> tuple[RowGroup, int]:
    group, end = thrift.decode(data, start, lists={GroupField.CHUNKS: _find_chunk} if is_lazy else None)
    rows, plain_bytes, chunks = get(group, GroupField.ROWS), get(group, GroupField.BYTES), get(group, GroupField.CHUNKS)
    return RowGroup(rows, plain_bytes, chunks, data[start:end]), end


def _find_chunk(data: bytes, start: int) -> tuple[Struct | re.Match[bytes], int]:
    found = _usual_chunk().match(data, start)
    return (found, found.end()) if found else thrift.decode(data, start)


@cache
def _usual_chunk() -> re.Pattern[bytes]:
    """Matches a column chunk as most writers encode it, with a group for each field of `Chunk`."""
    number = rb"[\x80-\xff]{0,9}[\x00-\x7f]"

    def field(*types: int) -> bytes:
        return b"[%b]" % re.escape(bytes(distance << 4 | type for distance in range(1, 16) for type in types))

    def binary(longest: int) -> bytes:
        return b"(?:%b)" % b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(longest + 1))

    def items(item: bytes, most: int, *types: int) -> bytes:
        heads = [re.escape(bytes(count << 4 | type for type in types)) for count in range(most + 1)]
        return b"(?:%b)" % b"|".join(b"[%b](?:%b){%d}" % (head, item, count) for count, head in enumerate(heads))

    integer, integers = field(4, 5, 6) + number, field(LIST) + items(number, 5, 5, 6)
    inner = b"|".join([integer, field(thrift.TRUE, thrift.FALSE), field(thrift.BINARY) + binary(64), integers])
    page_counts = field(LIST) + items(rb"(?:\x15%b){3}\0" % number, 3, STRUCT)
    head = rb"\x15%b%b\x19\x18%b\x15%b" % (number, integers, binary(40), number)
    sizes = rb"\x16(%b)" % number * 3
    offsets = rb"\x26(%b)(?:\x26(%b)|(?![\x16\x26]))" % (number, number)
    tail = rb"(?:%b(?:%b)*\0|%b|%b)*" % (field(STRUCT), inner, integer, page_counts)
    about = b"(%b)%b%b(%b)" % (head, sizes, offsets, tail)
    return re.compile(rb"(?:\x26%b\x1c|\x3c)%b\0(?:%b)*\0" % (number, about, integer), re.DOTALL)
