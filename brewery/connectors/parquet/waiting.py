"""Rows that wait in a spool, until there are enough of them for brewers to encode as row groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from brewery.connectors.base import Brew
from brewery.connectors.parquet.encoder import FewRows, ParquetEncoder, Rows, fullness
from brewery.piece import Extent, read, read_message


class Waiting(NamedTuple):
    """A message whose data lies in the spool."""

    message: Rows
    data: Extent


def grouped(waiting: Sequence[Waiting]) -> Iterator[Sequence[Waiting]]:
    """What will make each row group. A run of rows that are not yet encoded is shared out evenly."""
    for is_encoded, neighbours in groupby(waiting, lambda each: bool(each.message.chunks)):
        run = list(neighbours)
        if is_encoded:
            yield from ([each] for each in run)
            continue
        ends = list(accumulate(fullness(each.message.rows, each.data.size) for each in run))
        share = ends[-1] / max(int(ends[-1]), 1)
        numbers = (int(start / share) for start in [0, *ends[:-1]])
        for _, group in groupby(zip(numbers, run, strict=True), lambda pair: pair[0]):
            yield [each for _, each in group]


def encoded(groups: Callable[[], Iterable[Sequence[Waiting]]], encoder: ParquetEncoder, brew: Brew) -> Iterator[Rows]:
    """Yield each row group. `groups` is called twice, since brewers run ahead."""
    few = ([each.data for each in group] for group in groups() if not group[0].message.chunks)
    results = None
    for (message, data), *_ in groups():
        if message.chunks:
            yield message._replace(data=bytes(read([data])))
        else:
            results = results or brew(FewRows(parts=parts, encoder=encoder) for parts in few)
            yield read_message(Rows, next(results).findings)
    if results:
        next(results, None)  # That ends the brewers' stage.
