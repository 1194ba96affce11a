"""The sending half of a shuffle: ops that store rows, each in the partition that a router picks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.keys import key_frame
from brewery.ops.repeats import repeat_each
from brewery.ops.series import as_rows, inverse, positions, repeated
from brewery.ops.shuffle.blocks import Format
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, Type, casts

TASK_INDEX = f"{HIDDEN_MARK}task_index"
ROW = f"{HIDDEN_MARK}row"
"""With `TASK_INDEX`, a row's address: the task that it came from, and its position there."""

Unmatched = Literal["filtered", "dropped", "kept"]
"""What happens to a row with no result: dropped and counted as filtered, just dropped, or kept with missing values."""


class Router(ABC):
    @abstractmethod
    def route(self, batch: Batch, count: int, work: Work) -> pl.Series:
        """For each row, a partition below `count`."""

    def fingerprint(self) -> int | None:
        """If routing could differ between hosts, a number that would then differ too."""
        return None


@record
class WriteBlocks(Op):
    format: Format
    router: Router | None = None
    count: int = 1

    def apply(self, batch: Batch, work: Work) -> Batch:
        if batch.height:
            groups = self.router.route(batch, self.count, work) if self.router and self.count > 1 else None
            data, offsets = self.format.encode(batch, groups, self.count)
            work.emit(data, batch.height, offsets, self.router.fingerprint() if self.router else None)
        return batch


@record
class ByColumn(Router):
    name: str

    def route(self, batch: Batch, count: int, work: Work) -> pl.Series:
        return batch[self.name]


@record
class ByHash(Router):
    keys: Sequence[str]

    def route(self, batch: Batch, count: int, work: Work) -> pl.Series:
        return hash_of(key_frame(batch, self.keys)) % count

    def fingerprint(self) -> int:
        return _hash_fingerprint()


class AddRowAddress(Op):
    """Add `TASK_INDEX` and `ROW`."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        start = work.count_rows(batch)
        task_index = repeated(work.index, batch.height)
        return batch.with_values(TASK_INDEX, task_index, INT).with_values(ROW, positions(batch.height, start), INT)


@record
class NumberRows(Op):
    """Count on from the position of the task's first row, which came with its piece."""

    name: str

    def apply(self, batch: Batch, work: Work) -> Batch:
        assert work.side_input
        return batch.with_values(
            self.name, positions(batch.height, work.side_input[ROW][0] + work.count_rows(batch)), INT
        )


@dataclass(eq=False, repr=False)
class _Attaching:
    results: Batch
    """The results for the whole task, in the order of their rows."""
    rows_done: int = 0


@record
class Attach(Op):
    """Give each row the results that came back to its address. A row with several is repeated."""

    names: Sequence[str]
    unmatched: Unmatched
    likely_types: Mapping[str, Type]
    """The types that text results will be cast to. They are far cheaper to parse now, while they are still cells."""

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        progress = work.state(lambda: _Attaching(_by_row(self._typed(work))))
        start, results = progress.rows_done, progress.results
        progress.rows_done += batch.height
        results = results.slice(*(results[ROW].search_sorted(bound) for bound in (start, start + batch.height)))
        rows = as_rows(results[ROW] - start)
        if self.unmatched == "kept":
            return batch.beside(results, self.names, inverse(rows, batch.height))
        matched = len(rows) - int((rows[1:] == rows[:-1]).sum()) if len(rows) else 0
        if self.unmatched == "filtered":
            work.counts["filtered"] += batch.height - matched
        if len(rows) == matched:
            return (batch if matched == batch.height else batch.take(rows)).beside(results, self.names)
        return self._repeated(batch, rows, results)

    def _repeated(self, batch: Batch, rows: pl.Series, results: Batch) -> Iterator[Batch]:
        done = 0
        for part in repeat_each(batch, rows):
            yield part.beside(results.slice(done, done + part.height), self.names)
            done += part.height

    def _typed(self, work: Work) -> Batch:
        results = work.side_input
        assert results
        for name, type in self.likely_types.items():
            if (cell := results.columns[name].cell) is not None:
                values, bad = casts.unpack(results.parse(cell, casts.notation_of(type)))
                results = results if bad is not None else results.with_values(name, values, type)
        return results


@dataclass(eq=False, repr=False)
class _Turns:
    rows_done: int = 0
    held: Batch | None = None
    """Results that have been read, and belong to a later batch."""


class AttachInTurns(Attach):
    """For results that come in several batches, sorted by row. A row without any is not kept."""

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        assert work.side_batches and self.unmatched != "kept"
        turns = work.state(_Turns)
        start, matched, last = turns.rows_done, 0, None
        turns.rows_done += batch.height
        while results := turns.held or next(work.side_batches, None):
            own = results[ROW].search_sorted(turns.rows_done)
            turns.held = results.slice(own, results.height) if own < results.height else None
            if own:
                rows = as_rows(results[ROW][:own] - start)
                matched, last = matched + rows.n_unique() - (rows[0] == last), rows[-1]
                yield from self._repeated(batch, rows, results)
            if turns.held:
                break
        if self.unmatched == "filtered":
            work.counts["filtered"] += batch.height - matched


def _by_row(results: Batch) -> Batch:
    rows, height = results[ROW], results.height
    if rows.is_sorted():
        return results
    if isinstance(last := rows.max(), int):
        places = inverse(rows, last + 1).drop_nulls()
        if len(places) == height:  # No row has two results, so there is no need to sort.
            return results.take(places)
    return results.take(as_rows((rows * (1 << 32) + positions(height)).sort() & 0xFFFFFFFF))


def hash_of(keys: pl.DataFrame) -> pl.Series:
    return keys.hash_rows(seed=1)


@cache
def _hash_fingerprint() -> int:
    sample = pl.DataFrame({"0": [1, None], "1": ["a", "longer than one word"], "2": [0.5, 2.0], "3": [True, False]})
    return sum(hash_of(sample).to_list() + hash_of(sample.select("1")).to_list()) % 2**63
