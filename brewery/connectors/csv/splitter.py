"""How brewers split rows by partition for CSV. This must stay free of pydantic."""

from __future__ import annotations

from itertools import pairwise

from brewery import native
from brewery.connectors.csv.encoder import CsvEncoder
from brewery.connectors.partitions.encoder import TextSplitter
from brewery.ops.batch import Batch
from brewery.ops.partitions import Partitions
from brewery.record import keyword_record


@keyword_record
class CsvSplitter(TextSplitter):
    encoder: CsvEncoder
    """It must not compress."""

    def split(self, batch: Batch, partitions: Partitions) -> tuple[list[bytes], list[int], int]:
        style, count = self.encoder.style, partitions.examples.height
        batch, names = self.encoder.with_blanks(batch)
        fields = [batch.field(name, style) for name in names]
        data, offsets = native.encode_groups(
            batch.cells, batch.rows, batch.height, fields, style.native(), partitions.numbers(), count
        )
        view = memoryview(data)
        parts = [bytes(self.encoder.stored(bytes(view[start:stop]))) for start, stop in pairwise(offsets)]
        return parts, partitions.sizes, len(view)
