"""The sending half of an exchange: ops that store rows, each in the partition that a router picks."""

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

HOME = f"{HIDDEN_MARK}home"
ROW = f"{HIDDEN_MARK}row"
"""With `HOME`, a row's address: the task that it came from, and its position there."""

Unanswered = Literal["filtered", "dropped", "kept"]
"""What becomes of a row that got no answer: it goes, counted or not; or it stays, if no row gets more than one."""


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
    """Add `HOME` and `ROW`."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        start = work.count_rows(batch)
        home = repeated(work.index, batch.height)
        return batch.with_values(HOME, home, INT).with_values(ROW, positions(batch.height, start), INT)


@dataclass(eq=False, repr=False)
class _Attaching:
    answers: Batch
    """For the whole task, in the order of their rows."""
    rows_done: int = 0


@record
class Attach(Op):
    """Give each row the answers that came back to its address. A row with several is repeated."""

    names: Sequence[str]
    unanswered: Unanswered
    likely_types: Mapping[str, Type]
    """Of text that a cast awaits. It is far cheaper to read while it is still cells."""

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        progress = work.state(lambda: _Attaching(_by_row(self._typed(work))))
        start, answers = progress.rows_done, progress.answers
        progress.rows_done += batch.height
        answers = answers.slice(*(answers[ROW].search_sorted(bound) for bound in (start, start + batch.height)))
        rows = as_rows(answers[ROW] - start)
        if self.unanswered == "kept":
            return batch.beside(answers, self.names, inverse(rows, batch.height))
        answered = len(rows) - int((rows[1:] == rows[:-1]).sum()) if len(rows) else 0
        if self.unanswered == "filtered":
            work.counts["filtered"] += batch.height - answered
        if len(rows) == answered:
            return (batch if answered == batch.height else batch.take(rows)).beside(answers, self.names)
        return self._repeated(batch, rows, answers)

    def _repeated(self, batch: Batch, rows: pl.Series, answers: Batch) -> Iterator[Batch]:
        done = 0
        for part in repeat_each(batch, rows):
            yield part.beside(answers.slice(done, done + part.height), self.names)
            done += part.height

    def _typed(self, work: Work) -> Batch:
        answers = work.side_input
        assert answers
        for name, type in self.likely_types.items():
            if (cell := answers.columns[name].cell) is not None:
                values, bad = casts.unpack(answers.parse(cell, casts.notation_of(type)))
                answers = answers if bad is not None else answers.with_values(name, values, type)
        return answers


def _by_row(answers: Batch) -> Batch:
    rows, height = answers[ROW], answers.height
    if rows.is_sorted():
        return answers
    if isinstance(last := rows.max(), int):
        places = inverse(rows, last + 1).drop_nulls()
        if len(places) == height:  # No row has two answers, so there is no need to sort.
            return answers.take(places)
    return answers.take(as_rows((rows * (1 << 32) + positions(height)).sort() & 0xFFFFFFFF))


def hash_of(keys: pl.DataFrame) -> pl.Series:
    return keys.hash_rows(seed=1)


@cache
def _hash_fingerprint() -> int:
    sample = pl.DataFrame({"0": [1, None], "1": ["a", "longer than one word"], "2": [0.5, 2.0], "3": [True, False]})
    return sum(hash_of(sample).to_list() + hash_of(sample.select("1")).to_list()) % 2**63
