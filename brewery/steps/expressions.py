"""Steps that evaluate an expression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from brewery.declarations.model import ByName, Code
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
    """Compute columns from [expressions](expressions.md). A new column goes last; an old one keeps its place."""

    op = "calculate"
    example = Example(
        "price,qty\n2.5,4\n",
        "- cast: {mapping: {price: float, qty: int}}\n- calculate: {column: total, expr: price * qty}\n"
        "- calculate:\n    columns:\n      tax: total * 0.25\n      gross: total + tax",
        "price,qty,total,tax,gross\n2.5,4,10.0,2.5,12.5\n",
    )

    column: str | None = Field(None, min_length=1, description="The column to make.")
    expr: Code | None = Field(None, description="Its value.")
    columns: ByName[Code] | None = Field(
        None, description="In place of those two: several columns and their values. Each sees those before it."
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if [self.column, self.expr].count(None) != (2 if self.columns else 0):
            raise ValueError("calculate needs `column` and `expr`, or else `columns`")
        if "" in (self.columns or ()):
            raise ValueError("a column needs a name")
        return self

    def plan(self, table: Table) -> Table:
        for name, text in self.expressions().items():
            try:
                table, expression = bind(text, table)
            except JobError as error:
                error.message = f"for {name!r}: {error.message}" if self.columns else error.message
                raise
            table = compute(table, name, expression).without_hidden()
        return table

    def expressions(self) -> Mapping[str, str]:
        return self.columns or {self.column or "": self.expr or ""}


def bind(text: str, table: Table) -> tuple[Table, Expression]:
    """Check an expression, and add as hidden columns whatever it needs of other rows."""
    table = table.reading(name for name in columns_in(text) if find_column(name, table.schema))
    expression = Expression(text, table.schema, table.context.run_time)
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
