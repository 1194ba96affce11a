"""Plans a column that an expression computes."""

from __future__ import annotations

from brewery.expr import Expression
from brewery.ops.rows.evaluate import Compute
from brewery.plan.guards import guard_expression
from brewery.plan.table import Table
from brewery.schema import Sample


def compute(table: Table, name: str, expression: Expression) -> Table:
    column = expression.tree.column
    if not expression.bare_column:
        sample = column.sample and column.sample.changed(Sample.as_text)
        column = column._replace(type=expression.type, sample=sample, from_cells=True, stored_types=frozenset())
    return guard_expression(table, expression).adding(Compute(name, expression), {name: column})
