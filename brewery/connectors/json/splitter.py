"""How brewers split rows by partition for JSON Lines. This must stay free of pydantic."""

from __future__ import annotations

from itertools import accumulate, pairwise

from brewery.connectors.json.encoder import json_lines
from brewery.connectors.partitions.encoder import TextSplitter
from brewery.ops.batch import Batch
from brewery.ops.partitions import Partitions
from brewery.record import keyword_record


@keyword_record
class JsonSplitter(TextSplitter):
    as_json: frozenset[str]

    def split(self, batch: Batch, partitions: Partitions) -> tuple[list[bytes], list[int], int]:
        data = json_lines(batch.take(partitions.order), self.as_json)
        lines, sizes = data.split(b"\n"), partitions.sizes
        bounds = accumulate(sizes, initial=0)
        return [b"\n".join([*lines[start:stop], b""]) for start, stop in pairwise(bounds)], sizes, len(data)
