"""Ops that evaluate an expression for each row."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from brewery.errors import shorten
from brewery.expr import Expression, FailedRows
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.lookups import derived
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, casts
from brewery.schema.overlay import updated


@record
class Keep(Op):
    replays = True
    condition: Expression

    @property
    def reads(self) -> Collection[str]:
        return self.condition.columns

    @property
    def can_fail(self) -> bool:
        return self.condition.can_fail

    def apply(self, batch: Batch, work: Work) -> Batch:
        batch, keep = evaluate(self.condition, batch, work)
        return discard(batch, batch.filter(keep), work)


@record
class Compute(Op):
    keeps_rows = True
    replays = True
    name: str
    expression: Expression

    @property
    def reads(self) -> Collection[str]:
        return self.expression.columns

    @property
    def can_fail(self) -> bool:
        return self.expression.can_fail

    def apply(self, batch: Batch, work: Work) -> Batch:
        if source := self.expression.bare_column:
            return batch.with_columns(updated(batch.columns, {self.name: batch.columns[source]}))
        if column := _looked_up(self.expression, batch):
            return batch.with_columns(updated(batch.columns, {self.name: column}))
        batch, values = evaluate(self.expression, batch, work)
        return batch.with_values(self.name, values, self.expression.type)


def discard(batch: Batch, kept: Batch, work: Work) -> Batch:
    """Return `kept`, and count the rest of the batch as filtered."""
    work.counts["filtered"] += batch.height - kept.height
    return kept


def evaluate(expression: Expression, batch: Batch, work: Work) -> tuple[Batch, pl.Series]:
    """Return the rows for which the expression has a value, and those values. The others are rejected."""
    if column := _looked_up(expression, batch):
        return batch, column.values()
    values, failures = expression.evaluate({name: batch[name] for name in expression.columns}, batch.height)
    while failures:
        failure, *failures = failures
        named = [name for name in failure.columns if not name.startswith(HIDDEN_MARK)]
        bad = failure.rows.fill_null(False)
        batch = work.reject(batch, bad, named[0] if named else None, partial(_explain, failure, named))
        values = values.filter(~bad)
        failures = [later._replace(rows=later.rows.filter(~bad)) for later in failures]
    return batch, values


@dataclass(frozen=True)
class _Evaluation:
    expression: Expression

    def __call__(self, rows: Batch) -> LazyColumn | None:
        values, failures = self.expression.evaluate({name: rows[name] for name in rows.columns}, rows.height)
        return None if failures else LazyColumn(self.expression.type, values)


def _looked_up(expression: Expression, batch: Batch) -> LazyColumn | None:
    return derived(batch, expression.columns, _Evaluation(expression), keeps_missing=False)


def _explain(failure: FailedRows, names: list[str], rows: Batch) -> list[tuple[str, None]]:
    return [(f"{failure.reason}{shown}", None) for shown in show_values(rows, names)]


def show_values(rows: Batch, names: list[str]) -> list[str]:
    """For each row, its values in these columns, to end a message."""
    if not names:
        return [""] * rows.height
    columns = [casts.to_text(rows[name], rows.columns[name].type).fill_null("").to_list() for name in names]
    return [
        f" ({', '.join(f'{name} is {shorten(text)}' for name, text in zip(names, texts, strict=True))})"
        for texts in zip(*columns, strict=True)
    ]
