"""The steps that only a pot can ask for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import InstanceOf, SkipValidation

from brewery.connectors.base import Destination, Source
from brewery.declarations.model import Code
from brewery.functions.tea import fields_of, has_rules
from brewery.ops.rows.evaluate import Compute, Keep
from brewery.plan.planner import plan_steps
from brewery.plan.table import Table
from brewery.schema import BOOL, HIDDEN_MARK, Column, title
from brewery.steps.base import Step


class Shape(Step):
    """Give a source the columns and types of its Tea."""

    op = "fill"
    is_numbered = False

    tea: type

    def plan(self, table: Table) -> Table:
        from brewery.plan.teas import fit, with_defaults

        table = with_defaults(fit(replace(table, step="Fill"), self.tea)[0], self.tea)
        if has_rules(self.tea):
            table = FunctionStep(function=_validated, over="row", tea=self.tea, returns=self.tea).plan(table)
        return table.after(self._select)

    def _select(self, table: Table) -> Table:
        names = fields_of(self.tea)
        if others := [repr(title(name)) for name in table.schema if name not in names]:
            table.note(f"{self.tea.__name__} leaves out the columns {', '.join(others)}")
        return table.select(name for name in names if name in table.schema)


def _validated(row: Any) -> Any:
    return row


class FunctionStep(Step):
    op = "steep"

    function: Callable[..., Any]
    args: dict[str, Any] = {}  # noqa: RUF012
    over: Any = None
    returns: Any = None
    tea: type | None = None
    source_tea: type | None = None
    """The source's Tea. The function gets rows of this class, as long as the columns still match its fields."""

    def plan(self, table: Table) -> Table:
        from brewery.plan.functions import call, prepare

        return call(table, prepare(self.function, self.args, self.over, self.tea, self.usual_tea(table)), self.returns)

    def usual_tea(self, table: Table) -> type | None:
        if self.source_tea is None:
            return None
        kinds = {name: field.kind for name, field in fields_of(self.source_tea).items() if field.is_input}
        is_same = kinds.keys() == table.schema.keys()
        is_same = is_same and all(kind in (None, table.schema[name].type.kind) for name, kind in kinds.items())
        return self.source_tea if is_same else None


class SkimByFunction(FunctionStep):
    op = "skim"

    keeps: bool

    def plan(self, table: Table) -> Table:
        from brewery.plan.functions import keep_rows, prepare

        return keep_rows(table, prepare(self.function, self.args, "row", None, self.usual_tea(table)), self.keeps)


class SkimWhere(Step):
    op = "skim"

    expr: Code

    def plan(self, table: Table) -> Table:
        from brewery.expr import Expression
        from brewery.steps.expressions import bind_condition

        table, condition = bind_condition(self.expr, table)
        met = f"{HIDDEN_MARK}met"
        table = table.adding(Compute(met, condition), {met: Column(BOOL)})
        return table.then(Keep(Expression(f"not `{met}`.fillna(False)", table.schema))).without_hidden()


class Write(Step):
    op = "pour"
    can_reject = False

    destination: InstanceOf[Destination]

    def plan(self, table: Table) -> Table:
        return table.pour(self.destination)


class Combine(Step):
    """A step whose second source first goes through steps of its own."""

    op = "transfuse"

    step: InstanceOf[Step]
    source: InstanceOf[Source]
    right_steps: SkipValidation[Any]

    def plan(self, table: Table) -> Table:
        right = plan_steps(table.other(self.source), self.right_steps)
        return table.other(right.after(lambda planned: self.step.model_copy(update={"right": planned}).plan(table)))
