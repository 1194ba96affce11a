"""A Parquet file's footer, which says where its pages lie. The field numbers are those of `parquet.thrift`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from brewery.connectors.parquet import thrift
from brewery.connectors.parquet.thrift import I32, I64, LIST, STRUCT, Items, Struct, get
from brewery.piece import Extent, cut, read

MAGIC = b"PAR1"
_ENCRYPTED = b"PARE"
_TAIL_BYTES = 8
_OPTIONAL, _REPEATED = 1, 2


class FileField:
    VERSION, SCHEMA, ROWS, GROUPS, METADATA = 1, 2, 3, 4, 5
    ENCRYPTION = 8


class ElementField:
    TYPE, LENGTH, REPETITION, NAME, CHILDREN = 1, 2, 3, 4, 5
    CONVERTED, SCALE, LOGICAL = 6, 7, 10


class Physical:
    INT96, FIXED_BYTES = 3, 7


class GroupField:
    CHUNKS, BYTES, ROWS, OFFSET, ORDINAL = 1, 2, 3, 5, 7


class ChunkField:
    PATH, OFFSET, ABOUT = 1, 2, 3


class AboutField:
    TYPE, ENCODINGS, PATH, CODEC, VALUES, PLAIN_BYTES, STORED_BYTES = 1, 2, 3, 4, 5, 6, 7
    DATA_OFFSET, INDEX_OFFSET, DICTIONARY_OFFSET, STATISTICS = 9, 10, 11, 12
    BLOOM_OFFSET, BLOOM_BYTES, SIZES = 14, 15, 16


class Leaf(NamedTuple):
    """A part of a column that has a chunk of its own in each row group."""

    element: Struct
    max_repetition: int
    """How many lists it lies within."""
    max_definition: int
    """How many of its ancestors, and itself, can be missing or empty."""


class ThriftField(NamedTuple):
    """A top-level column."""

    elements: Sequence[Struct]
    """Its part of the schema, depth first."""
    leaves: range
    """Which of a row group's chunks hold it."""

    @property
    def name(self) -> str:
        return str(get(self.elements[0], ElementField.NAME).decode())

    @property
    def is_flat(self) -> bool:
        """Whether it has one plain value in each row."""
        return len(self.elements) == 1 and get(self.elements[0], ElementField.REPETITION) != _REPEATED

    def walk_leaves(self) -> Iterator[Leaf]:
        pending = [(0, 0)]  # For each element that is still to come, the levels of its parent.
        for element in self.elements:
            (lists, optionals), repetition = pending.pop(), get(element, ElementField.REPETITION)
            levels = lists + (repetition == _REPEATED), optionals + (repetition in (_OPTIONAL, _REPEATED))
            pending += [levels] * get(element, ElementField.CHILDREN, 0)
            if ElementField.TYPE in element:
                yield Leaf(element, *levels)


def read_footer(file: Extent | memoryview) -> tuple[Struct, int]:
    """Return the footer and where it starts, or raise ValueError."""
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
    footer, _ = thrift.decode(between(start, size - _TAIL_BYTES))
    if FileField.ENCRYPTION in footer:
        raise ValueError("it is encrypted")
    return footer, start


def ending(footer: Struct, groups: Sequence[Struct | bytes], rows: int) -> bytes:
    """All that follows the pages, in a file of these row groups."""
    fields = {FileField.ROWS: (I64, rows), FileField.GROUPS: (LIST, Items(STRUCT, list(groups)))}
    encoded = thrift.encode(footer | fields)
    return encoded + len(encoded).to_bytes(4, "little") + MAGIC


def fields_of(footer: Struct) -> Iterator[ThriftField]:
    elements: list[Struct] = []
    owed, first_leaf, leaves = 1, 0, 0
    for element in get(footer, FileField.SCHEMA)[1:]:
        elements.append(element)
        owed += get(element, ElementField.CHILDREN, 0) - 1
        leaves += ElementField.TYPE in element
        if not owed:
            yield ThriftField(elements, range(first_leaf, leaves))
            elements, owed, first_leaf = [], 1, leaves


def schema_of(fields: Sequence[ThriftField]) -> tuple[int, Items]:
    root: Struct = {ElementField.NAME: (thrift.BINARY, b"root"), ElementField.CHILDREN: (I32, len(fields))}
    return LIST, Items(STRUCT, [root, *(element for field in fields for element in field.elements)])


def span_of(about: Struct) -> tuple[int, int]:
    """Where a column chunk starts, and its size. Some writers give 0 for a dictionary that is not there."""
    data = get(about, AboutField.DATA_OFFSET)
    return min(get(about, AboutField.DICTIONARY_OFFSET) or data, data), get(about, AboutField.STORED_BYTES)


def moved(group: Struct, shift: int) -> Struct:
    """A row group whose pages have moved. It loses its page indexes and Bloom filters, which lie elsewhere."""
    chunks = []
    for chunk in get(group, GroupField.CHUNKS):
        about = _shifted(get(chunk, ChunkField.ABOUT), (AboutField.DATA_OFFSET, AboutField.DICTIONARY_OFFSET), shift)
        for field in (AboutField.INDEX_OFFSET, AboutField.BLOOM_OFFSET, AboutField.BLOOM_BYTES):
            about.pop(field, None)
        chunks.append(chunk_of(about))
    group = _shifted(group, (GroupField.OFFSET,), shift)
    group.pop(GroupField.ORDINAL, None)
    return group | {GroupField.CHUNKS: (LIST, Items(STRUCT, chunks))}


def chunk_of(about: Struct) -> Struct:
    return {ChunkField.OFFSET: (I64, 0), ChunkField.ABOUT: (STRUCT, about)}


def _shifted(struct: Struct, fields: Sequence[int], shift: int) -> Struct:
    return struct | {field: (I64, get(struct, field) + shift) for field in fields if field in struct}
