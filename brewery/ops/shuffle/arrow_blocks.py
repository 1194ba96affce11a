"""Blocks whose typed columns are Arrow buffers, for a table that is stored whole and read by every brewer.

Such columns are then neither printed nor parsed. A block that is cut into partitions gains nothing from this, since
each part would need a stream of its own.

    the size of the stream, the size of the text, an Arrow stream of the typed columns, the text columns as CSV
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from functools import cached_property

from brewery import native
from brewery.lazy import pl
from brewery.ops.arrow_streams import read_streams, write_stream
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.shuffle.blocks import Format
from brewery.piece import Extent, Fetch, Part, cut, read, size_of
from brewery.schema import STR, Schema

_SIZES = struct.Struct("<QQ")


def table_format(schema: Schema) -> Format:
    return (Format if all(column.type == STR for column in schema.values()) else ArrowFormat).of(schema)


class ArrowFormat(Format):
    @cached_property
    def _typed(self) -> list[str]:
        return [name for name, type in self.types.items() if type != STR]

    @cached_property
    def _text(self) -> Format:
        return Format({name: STR for name, type in self.types.items() if type == STR}, self.escaped, False)

    def encode(self, batch: Batch, groups: pl.Series | None = None, count: int = 1) -> tuple[native.Bytes, list[int]]:
        assert groups is None and not self.has_origins
        frame = pl.DataFrame([batch[name].alias(str(index)) for index, name in enumerate(self._typed)])
        stream = write_stream(frame)
        text = memoryview(self._text.encode(batch)[0] if self._text.types else b"")
        data = native.padded([_SIZES.pack(len(stream), len(text)), stream, text])
        return data, [0, len(data)]

    def decode(self, parts: Sequence[Part]) -> Batch:
        blocks = [block for part in Fetch(parts).parts() for block in _blocks(part)]
        streams, texts = [stream for stream, _ in blocks], [text for _, text in blocks]
        empty = pl.DataFrame(schema={str(index): self.types[name].dtype for index, name in enumerate(self._typed)})
        frame = read_streams(streams).rechunk() if streams else empty
        typed = {name: LazyColumn(self.types[name], values) for name, values in zip(self._typed, frame, strict=True)}
        batch = self._text.decode(texts) if self._text.types else Batch({}, frame.height)
        return batch.with_columns({**batch.columns, **typed}).select(self.types)


def _blocks(part: Part) -> Iterator[tuple[Part, Part]]:
    """Where the stream and the text of each block lie."""
    part, at = part if isinstance(part, Extent) else memoryview(part), 0
    while at < size_of(part):
        start = at + _SIZES.size
        stream, text = _SIZES.unpack(read([cut(part, at, start)]))
        at = start + stream + text
        yield cut(part, start, start + stream), cut(part, start + stream, at)
