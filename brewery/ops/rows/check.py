"""The op that holds rows to the rules of a check."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Literal

from brewery.expr import Expression, grouped, matching
from brewery.lazy import pl
from brewery.ops.base import Objection, Op
from brewery.ops.batch import Batch
from brewery.ops.rows.evaluate import show_values
from brewery.ops.work import Tally, Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, STR, casts


@record
class Rule(ABC):
    """Only `NotMissing` and `Holds` can be broken by a missing value."""

    label: str
    columns: Sequence[str]

    @property
    def reads(self) -> Sequence[str]:
        return self.columns

    @abstractmethod
    def broken(self, batch: Batch) -> pl.Series:
        """True for each row that breaks the rule; null counts as false."""

    def _values(self, batch: Batch, texts: Sequence[str]) -> pl.Series:
        return casts.convert(pl.Series(texts, dtype=pl.String), STR, batch.columns[self.columns[0]].type)[0]


class NotMissing(Rule):
    def broken(self, batch: Batch) -> pl.Series:
        return batch[self.columns[0]].is_null()


@record
class Flagged(Rule):
    """Broken where an earlier stage has set a flag."""

    flag: str

    @property
    def reads(self) -> Sequence[str]:
        return [*self.columns, self.flag]

    def broken(self, batch: Batch) -> pl.Series:
        return batch[self.flag]


@record
class Bound(Rule):
    side: Literal["min", "max"]
    text: str

    def broken(self, batch: Batch) -> pl.Series:
        values, bound = batch[self.columns[0]], self._values(batch, [self.text])
        return values < bound if self.side == "min" else values > bound


@record
class OneOf(Rule):
    texts: Sequence[str]

    def broken(self, batch: Batch) -> pl.Series:
        return ~batch[self.columns[0]].is_in(self._values(batch, self.texts).implode())


@record
class Matches(Rule):
    pattern: str

    def broken(self, batch: Batch) -> pl.Series:
        name = self.columns[0]
        texts = casts.to_text(batch[name], batch.columns[name].type)
        whole = rf"\A{grouped(self.pattern)}\z"
        return ~matching(self.pattern, lambda texts: texts.str.contains(whole), texts)


@record
class Holds(Rule):
    condition: Expression

    def broken(self, batch: Batch) -> pl.Series:
        values, _ = self.condition.evaluate({name: batch[name] for name in self.condition.columns}, batch.height)
        return ~values.fill_null(False)


@record
class Enforce(Op):
    keeps_rows = True
    needs_all_rows = True
    rules: Sequence[Rule]

    @property
    def reads(self) -> Collection[str]:
        return [name for rule in self.rules for name in rule.reads]

    def apply(self, batch: Batch, work: Work) -> Batch:
        broken = [(rule, bad.fill_null(False)) for rule in self.rules if (bad := rule.broken(batch)).any()]
        if not work.keeps_rejects:
            for rule, bad in broken:
                work.count_violations(batch, bad, rule.label)
        while broken:
            (rule, bad), *broken = broken
            named = [name for name in rule.columns if not name.startswith(HIDDEN_MARK)]
            if work.keeps_rejects:
                batch = work.reject(batch, bad, named[0] if named else None, partial(_explain, rule.label, named))
            else:
                batch = batch.filter(~bad)
            broken = [(later, later_bad.filter(~bad)) for later, later_bad in broken]
        return batch


@record
class CountRows(Op):
    """Stop the run if the table has too few rows or too many."""

    keeps_rows = True
    replays = True
    needs_all_rows = True
    least: int
    most: int | None

    @property
    def reads(self) -> Collection[str]:
        return ()

    def apply(self, batch: Batch, work: Work) -> Batch:
        work.tallies.append(Tally(work.channel, "rows", batch.height, None, "", False))
        return batch

    def conclude(self, tallies: Mapping[str, Tally]) -> Objection | None:
        rows = sum(tally.rows for tally in tallies.values())
        if rows >= self.least and (self.most is None or rows <= self.most):
            return None
        rule = f"min_rows: {self.least}" if rows < self.least else f"max_rows: {self.most}"
        reason = f"a check failed: the table has {rows:,} row{'s' * (rows != 1)}, which breaks the rule {rule}"
        return Objection(reason, "See whether the input is whole, and was delivered only once.", None, None)


def _explain(label: str, names: list[str], rows: Batch) -> list[tuple[str, None]]:
    return [(f"breaks the rule {label}{shown}", None) for shown in show_values(rows, names)]
