"""Plans a column that an expression computes."""

from __future__ import annotations

from brewery.expr import Expression
from brewery.ops.rows.evaluate import Compute
from brewery.plan.guards import guard_expression
from brewery.plan.table import Table


def compute(table: Table, name: str, expression: Expression) -> Table:
    column = expression.tree.column
    if not expression.bare_column:
        column = column._replace(type=expression.type, from_cells=True, stored_types=frozenset())
    return guard_expression(table, expression).adding(Compute(name, expression), {name: column})
