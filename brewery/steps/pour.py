"""The step that writes a further output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from pydantic import Field, InstanceOf

from brewery.connectors.base import Destination
from brewery.declarations.model import Code
from brewery.expr import Expression
from brewery.ops.rows.evaluate import Compute, Keep
from brewery.plan.guesses import SurveyNeeded
from brewery.plan.nodes import SideNode, SideStartNode, SinkNode
from brewery.plan.table import Table
from brewery.schema import BOOL, HIDDEN_MARK, Column
from brewery.steps.base import Example, Step
from brewery.steps.expressions import bind_condition

_MET = f"{HIDDEN_MARK}met"


class Pour(Step):
    """Write the rows, or those that match, to another destination. The input is still read only once.

    Every output of a job is staged before any is published. If publishing then fails part-way, the error lists those
    that landed. The summary counts the rows of each output, and those that do not flow on count as filtered.
    """

    op = "pour"
    example = Example(
        "lot,kegs\nA,3\nB,\n",
        "- pour:\n    to: {type: csv, load: {table: uncounted.csv, mode: replace}}\n"
        "    where: kegs.isna()\n    keep: false",
        "lot,kegs\nA,3\n",
    )

    to: Annotated[InstanceOf[Destination], Field(description="The id of a destination, or its declaration.")]
    where: Code | None = Field(
        None, description="Write only the rows for which this [expression](expressions.md) is true."
    )
    keep: bool = Field(True, description="Whether the rows that it writes also flow on.")

    def plan(self, table: Table) -> Table:
        if self.where is None and self.keep:
            return table.add(SinkNode, destination=self.to)
        table = add_side(
            mark("True" if self.where is None else self.where, table),
            lambda rows: keep_marked(rows, True).add(SinkNode, destination=self.to),
        )
        return table.without_hidden() if self.keep else keep_marked(table, False)

    def destinations(self) -> Sequence[Destination]:
        return [self.to]

    def expressions(self) -> Mapping[str, str]:
        return {} if self.where is None else {"where": self.where}


def add_side(table: Table, plan: Callable[[Table], Table]) -> Table:
    """Plan a side output. Whatever it does to its rows, the main ones go on as they are."""
    start = SideStartNode(step=table.step, columns=table.schema)
    try:
        return table.add(SideNode, start=start, side=plan(table.at(start)).node)
    except SurveyNeeded as needed:
        raise needed.starting_from(start, table.node) from None


def mark(condition: str, table: Table) -> Table:
    """Add a hidden column that says which rows meet a condition."""
    table, expression = bind_condition(condition, table)
    return table.adding(Compute(_MET, expression), {_MET: Column(BOOL)})


def keep_marked(table: Table, is_met: bool) -> Table:
    """Keep the rows that met the condition, or else all the others."""
    condition = f"`{_MET}`" if is_met else f"not `{_MET}`.fillna(False)"
    return table.then(Keep(Expression(condition, table.schema))).without_hidden()
