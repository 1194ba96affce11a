"""Steps that order rows, and that keep the first ones."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from brewery.declarations.model import SomeNames
from brewery.ops.shuffle.sort import Order
from brewery.plan import exchange
from brewery.plan.guards import guard_order
from brewery.plan.nodes import LimitNode
from brewery.plan.table import Table
from brewery.steps.base import Example, Step


class Sort(Step):
    """Sort the rows. Ties keep their order, missing values come last, and text compares by code point."""

    op = "sort"
    example = Example(
        "lot,kegs\nA,9\nB,\nC,10\n",
        "- cast: {mapping: {kegs: int}}\n- sort: {by: kegs, ascending: false}",
        "lot,kegs\nC,10\nA,9\nB,\n",
    )
    can_reject = False

    by: SomeNames = Field(description="The columns to sort by.")
    ascending: bool | list[bool] = Field(True, description="The direction: one for all columns, or one for each.")

    @model_validator(mode="after")
    def _directions_fit(self) -> Self:
        if isinstance(self.ascending, list) and len(self.ascending) != len(self.by):
            raise ValueError(f"`ascending` lists {len(self.ascending)} directions for {len(self.by)} columns")
        return self

    def plan(self, table: Table) -> Table:
        table = table.reading(self.by)
        ascending = self.ascending if isinstance(self.ascending, list) else [self.ascending] * len(self.by)
        return exchange.sort(
            guard_order(table, self.by), order_of([(key, not up) for key, up in zip(self.by, ascending, strict=True)])
        )


class Deduplicate(Step):
    """Keep one of each set of equal rows, in its own place. Missing values equal each other."""

    op = "deduplicate"
    example = Example(
        "tank,temp\nT1,18\nT2,20\nT1,19\n", "- deduplicate: {columns: tank, keep: last}", "tank,temp\nT2,20\nT1,19\n"
    )

    columns: SomeNames | None = Field(None, description="The columns to compare; by default, all.")
    keep: Literal["first", "last"] = Field("first", description="Which row stays.")

    def plan(self, table: Table) -> Table:
        table = table.reading(self.columns or ())
        return exchange.distinct(
            table, list(dict.fromkeys(self.columns or table.schema)), keep_last=self.keep == "last"
        )


class Limit(Step):
    """Keep the first rows. After a `sort`, these are the least or the greatest.

    Brewery stops reading soon after the last row that it keeps, and ignores bad rows beyond that one. The count of rows
    read then depends on the chunk size. An earlier step such as `join`, `sort` or `check` still reads the whole input.
    """

    op = "limit"
    example = Example(
        "lot,kegs\nA,9\nB,3\nC,10\n",
        "- cast: {mapping: {kegs: int}}\n- sort: {by: kegs, ascending: false}\n- limit: {rows: 2}",
        "lot,kegs\nC,10\nA,9\n",
    )
    can_reject = False

    rows: int = Field(ge=0, description="How many rows to keep.")

    def plan(self, table: Table) -> Table:
        return table.add(LimitNode, rows=self.rows)


def order_of(keys: list[tuple[str, bool]]) -> Order:
    """The order by these columns, each with whether it descends."""
    descending: dict[str, bool] = {}
    for key, down in keys:
        descending.setdefault(key, down)
    return Order(list(descending), list(descending.values()))
