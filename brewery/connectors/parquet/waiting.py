"""Rows that wait until there are enough of them for brewers to encode as row groups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from brewery.connectors.base import Brew, Brewers
from brewery.connectors.parquet.encoder import EncodedRows, FewRows, FewRowsOfFiles, ParquetEncoder, fullness
from brewery.connectors.partitions.assembly import MAX_FILES, TASK_BYTES
from brewery.connectors.partitions.encoder import in_order
from brewery.connectors.partitions.shares import K, Share, Shares
from brewery.piece import Extent, Piece, packed, read, read_message


def grouped(waiting: Sequence[Share]) -> Iterator[Sequence[Share]]:
    """What will make each row group. A run of rows that are not yet encoded is shared out evenly."""
    for is_encoded, neighbours in groupby(waiting, lambda each: bool(each.chunks)):
        run = list(neighbours)
        if is_encoded:
            yield from ([each] for each in run)
            continue
        ends = list(accumulate(fullness(each.rows, each.data.size) for each in run))
        share = ends[-1] / max(int(ends[-1]), 1)
        numbers = (int(start / share) for start in [0, *ends[:-1]])
        for _, group in groupby(zip(numbers, run, strict=True), lambda pair: pair[0]):
            yield [each for _, each in group]


def encoded(waiting: Sequence[Share], encoder: ParquetEncoder, brew: Brew) -> Iterator[EncodedRows]:
    """Yield each row group of one file, with its bytes."""
    groups = list(grouped(waiting))
    few = ([each.data for each in group] for group in groups if not group[0].chunks)
    results = None
    for (data, rows, chunks), *_ in groups:
        if chunks:
            yield EncodedRows(rows, memoryview(read([data])), chunks)
        else:
            results = results or brew(FewRows(parts=parts, encoder=encoder) for parts in few)
            yield EncodedRows.unpack(next(results).findings)
    if results:
        next(results, None)  # That ends the brewers' stage.


class _Few(NamedTuple):
    """A range of a partition's shares, which will make the row group at `position`."""

    position: int
    partition: Any
    first: int
    stop: int
    size_bytes: int


def stored_groups(shares: Shares[K], encoder: ParquetEncoder, brewers: Brewers) -> dict[K, list[Share]]:
    """Return the row groups of each partition. Brewers encode and store those that are not yet encoded."""
    groups, few = dict[K, list[Share]](), list[_Few]()
    for partition in in_order(shares.partitions):
        groups[partition], at = [], 0
        for position, group in enumerate(grouped(shares.of(partition))):
            if not group[0].chunks:
                few.append(_Few(position, partition, at, at + len(group), sum(each.data.size for each in group)))
            groups[partition].append(group[0])
            at += len(group)
    few.sort(key=lambda each: each.position)  # A task's groups then have their rows side by side in the same blocks.
    tasks = list(packed(few, lambda each: each.size_bytes, TASK_BYTES, MAX_FILES))

    def piece(task: list[_Few]) -> Piece:
        parts = [share.data for each in task for share in shares.of(each.partition, each.first, each.stop)]
        return FewRowsOfFiles(parts=parts, encoder=encoder, part_counts=[each.stop - each.first for each in task])

    for (description, (file, start, _)), task in zip(brewers.store(map(piece, tasks)), tasks, strict=True):
        for each, (size, rows, chunks) in zip(task, read_message(lambda *all: all, description), strict=True):
            groups[each.partition][each.position] = Share(Extent(file, start, size), rows, chunks)
            start += size
    return groups
