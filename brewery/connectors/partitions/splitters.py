"""How brewers split the rows of text formats by partition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from brewery import native
from brewery.connectors.partitions.encoder import Splitter
from brewery.ops.batch import Batch
from brewery.ops.partitions import Partitions
from brewery.record import keyword_record

if TYPE_CHECKING:
    from brewery.connectors.csv.encoder import CsvEncoder
    from brewery.storage.compression import Compressor


@keyword_record
class _TextSplitter(Splitter[bytes]):
    compress: Compressor | None

    def join(self, held: list[bytes], rows: int) -> Iterator[tuple[bytes, int, Sequence[object]]]:
        data = b"".join(held)
        yield self.compress(data) if self.compress else data, rows, ()


@keyword_record
class CsvSplitter(_TextSplitter):
    encoder: CsvEncoder
    """It must not compress."""

    def split(self, batch: Batch, partitions: Partitions) -> tuple[list[bytes], list[int], int]:
        style, count = self.encoder.style, partitions.examples.height
        fields = [batch.field(name, style) for name in self.encoder.names if name is not None]
        data, offsets = native.encode_groups(
            batch.cells, batch.rows, batch.height, fields, style.native(), partitions.numbers, count
        )
        view = memoryview(data)
        parts = [bytes(self.encoder.stored(bytes(view[start:stop]))) for start, stop in pairwise(offsets)]
        return parts, partitions.sizes(), len(view)


@keyword_record
class JsonSplitter(_TextSplitter):
    as_json: frozenset[str]

    def split(self, batch: Batch, partitions: Partitions) -> tuple[list[bytes], list[int], int]:
        from brewery.connectors.json.encoder import json_lines

        data = json_lines(batch.take(partitions.order()), self.as_json)
        lines, sizes = data.split(b"\n"), partitions.sizes()
        bounds = accumulate(sizes, initial=0)
        return [b"\n".join([*lines[start:stop], b""]) for start, stop in pairwise(bounds)], sizes, len(data)
