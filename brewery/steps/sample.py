"""The step that keeps a random share of the rows."""

from __future__ import annotations

from pydantic import Field

from brewery.ops.rows.sample import KeepShare
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.functions import WindowFunction
from brewery.plan.groups import window
from brewery.plan.table import Table
from brewery.schema import HIDDEN_MARK, INT
from brewery.steps.base import Example, Step

_NUMBER = f"{HIDDEN_MARK}row number"


class SampleRows(Step):
    """Keep each row with a given chance, in its place. The same input and seed always give the same rows.

    A row is drawn by its position, so equal rows are drawn independently, and a larger `fraction` only adds rows.
    """

    op = "sample"
    example = Example("lot\nA\nB\nC\nD\nE\nF\n", "- sample: {fraction: 0.5}", "lot\nA\nC\nD\nF\n")
    can_reject = False

    fraction: float = Field(ge=0, le=1, description="The chance for each row, from 0 to 1.")
    seed: int = Field(0, description="Another seed gives another sample.")

    def plan(self, table: Table) -> Table:
        if self.fraction == 1:
            return table
        table = window(table, [], Order([], []), [WindowFunction(_NUMBER, "index", None, INT)])
        return table.then(KeepShare(_NUMBER, self.fraction, self.seed)).without([_NUMBER])
