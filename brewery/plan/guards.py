"""Plans the guards against ordering or adding text that holds numbers or dates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from brewery.errors import JobError
from brewery.expr import Expression
from brewery.expr.functions.nested import is_json_part
from brewery.expr.tree import ColumnRef, Planned, Value, walk
from brewery.ops.rows.guards import Form, GuardText, Operand
from brewery.plan.table import Table
from brewery.schema import require_groupable


def guard_order(table: Table, names: Iterable[str], literals: Sequence[str] = ()) -> Table:
    """Check that each of these columns can be put in order, or be compared with the literals."""
    for name in dict.fromkeys(names):
        require_groupable(name, table.schema[name])
        if table.schema[name].is_uncast:
            table = _guard(table, "order", [Operand(name)], literals)
    return table


def guard_expression(table: Table, expression: Expression) -> Table:
    for use, nodes in (call.guard for call in expression.calls if call.guard):
        if any(node.column.declared for node in nodes):
            continue
        operands = [_operand(expression.part(node)) for node in nodes if node.column.is_uncast]
        literals = [node.value for node in nodes if isinstance(node, Value) and node.value]
        table = _guard(table, use, operands, literals) if operands else table
    return table


def _operand(expression: Expression) -> Operand:
    if expression.bare_column:
        return Operand(expression.bare_column, within="expression")
    is_part = any(map(is_json_part, walk(expression.tree)))
    return Operand(_named(expression), expression, "json" if is_part else "step")


def _named(expression: Expression) -> str:
    """The first column that a text is made from."""
    for node in walk(expression.tree):
        if isinstance(node, ColumnRef) and node.column.is_uncast:
            return node.name
        if isinstance(node, Planned) and node.argument and node.column.is_uncast:
            return _named(expression.part(node.argument))
    return expression.columns[0] if expression.columns else ""  # It is a part of JSON or of a list.


def _guard(table: Table, use: Literal["order", "add"], operands: Sequence[Operand], literals: Sequence[str]) -> Table:
    if any(Form.of(text).name == "word" for text in literals):
        return table  # A comparison with a word is plainly meant as text.
    guard = GuardText(use, operands, literals)
    samples = [None if expression else table.schema[name].sample for name, expression, _ in operands]
    if objection := guard.judge_samples([sample.values() if sample else () for sample in samples]):
        raise JobError(objection.reason, hint=objection.hint)
    return table.then(guard)
