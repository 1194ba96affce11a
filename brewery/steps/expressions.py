"""Steps that evaluate an expression."""

from __future__ import annotations

from collections.abc import Mapping

from pydantic import Field

from brewery.declarations.model import Code
from brewery.errors import JobError
from brewery.expr import Expression, columns_in
from brewery.ops.rows.evaluate import Keep
from brewery.plan.computed import compute
from brewery.plan.guards import guard_expression
from brewery.plan.table import Table
from brewery.schema import BOOL, find_column
from brewery.steps.base import Example, Step


class Filter(Step):
    """Keep the rows for which an [expression](expressions.md) is true. A missing result is not true."""

    op = "filter"
    example = Example(
        "lot,kegs\nA,3\nB,0\nC,\n", "- cast: {mapping: {kegs: int}}\n- filter: {expr: kegs > 0}", "lot,kegs\nA,3\n"
    )

    expr: Code = Field(description="The condition.")

    def plan(self, table: Table) -> Table:
        table, condition = bind_condition(self.expr, table)
        return table.then(Keep(condition)).without_hidden()

    def expressions(self) -> Mapping[str, str]:
        return {"expr": self.expr}


class Calculate(Step):
    """Compute a column from an [expression](expressions.md). A new column goes last; an old one keeps its place."""

    op = "calculate"
    example = Example(
        "price,qty\n2.5,4\n",
        "- cast: {mapping: {price: float, qty: int}}\n- calculate: {column: total, expr: price * qty}",
        "price,qty,total\n2.5,4,10.0\n",
    )

    column: str = Field(min_length=1, description="The column to make.")
    expr: Code = Field(description="Its value.")

    def plan(self, table: Table) -> Table:
        table, expression = bind(self.expr, table)
        return compute(table, self.column, expression).without_hidden()

    def expressions(self) -> Mapping[str, str]:
        return {self.column: self.expr}


def bind(text: str, table: Table) -> tuple[Table, Expression]:
    """Check an expression, and add as hidden columns whatever it needs of other rows."""
    table = table.reading(name for name in columns_in(text) if name != "index" or find_column(name, table.schema))
    expression = Expression(text, table.schema)
    if expression.prerequisites:
        from brewery.plan.across import add_prerequisites

        table = add_prerequisites(table, expression.prerequisites)
    return table, expression


def bind_condition(text: str, table: Table) -> tuple[Table, Expression]:
    table, condition = bind(text, table)
    if condition.type != BOOL:
        hint = "Compare it with something, or cast it to bool first."
        raise JobError(f"the condition gives {condition.type}, not true or false", hint=hint)
    return guard_expression(table, condition), condition
