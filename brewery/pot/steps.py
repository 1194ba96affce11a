"""The steps that only a pot can ask for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from pydantic import InstanceOf, SkipValidation

from brewery.connectors.base import Destination, Source
from brewery.declarations.model import Code
from brewery.functions.tea import fields_of, has_rules
from brewery.plan.job import PlacedStep
from brewery.plan.planner import plan_steps, read
from brewery.plan.table import Table
from brewery.schema import title
from brewery.steps.base import Step


class Shape(Step):
    """Give a source the columns and types of its Tea."""

    op = "fill"
    is_numbered = False

    tea: type
    name: str | None

    def plan(self, table: Table) -> Table:
        from brewery.plan.teas import fit, with_defaults

        table = with_defaults(fit(replace(table, step=self.name or "Fill"), self.tea)[0], self.tea)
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
        from brewery.steps.pour import keep_marked, mark

        return keep_marked(mark(self.expr, table), False)


class Nesting(Step):
    """A step that holds steps of its own."""

    steps: SkipValidation[Any]

    @property
    def infers_types(self) -> bool:
        return any(step.infers_types for step, _ in self.steps)

    def destinations(self) -> Sequence[Destination]:
        return [each for step, _ in self.steps for each in step.destinations()]

    def plan_inner(self, table: Table) -> Table:
        """Messages call the first of them `1 (filter) of 3 (side)`."""
        numbers = accumulate(int(step.is_numbered) for step, _ in self.steps)
        steps = [
            PlacedStep(step, place._replace(step=place.step or f"{number} ({step.op}) of {table.step}"))
            for number, (step, place) in zip(numbers, self.steps, strict=True)
        ]
        return plan_steps(table, steps)


class Side(Nesting):
    op = "side"

    def plan(self, table: Table) -> Table:
        from brewery.steps.pour import add_side

        return add_side(table, self.plan_inner)


class Combine(Nesting):
    """A step whose second source first goes through steps of its own."""

    op = "transfuse"

    step: InstanceOf[Step]
    source: InstanceOf[Source]
    source_name: str | None

    def plan(self, table: Table) -> Table:
        right = self.plan_inner(table.other(read(table.context, self.source, self.source_name)))
        return table.other(right.after(lambda planned: self.step.model_copy(update={"right": planned}).plan(table)))


class Follow(Combine):
    """Adds the rows of a further source that no `Transfuse` takes."""

    op = "fill"
    is_numbered = False
