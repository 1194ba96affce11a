"""Steps that choose and name columns."""

from __future__ import annotations

from collections import Counter

from pydantic import Field

from brewery.declarations.model import ByName, SomeNames
from brewery.errors import JobError
from brewery.plan.table import Table
from brewery.steps.base import Example, Step


class Select(Step):
    """Keep these columns, in this order."""

    op = "select"
    example = Example("tank,litres,style\nT1,200,ale\n", "- select: {columns: [style, tank]}", "style,tank\nale,T1\n")
    can_reject = False

    columns: SomeNames = Field(description="The columns to keep. A repeated name counts once.")

    def plan(self, table: Table) -> Table:
        return table.reading(self.columns).select(self.columns)


class Drop(Step):
    """Remove these columns."""

    op = "drop"
    example = Example("tank,litres,style\nT1,200,ale\n", "- drop: {columns: [litres]}", "tank,style\nT1,ale\n")
    can_reject = False

    columns: SomeNames = Field(description="The columns to remove.")

    def plan(self, table: Table) -> Table:
        table = table.reading(self.columns).without(self.columns)
        if not table.schema:
            raise JobError("no column would be left")
        return table


class Rename(Step):
    """Rename columns where they stand. All renames happen together, so two columns can swap names."""

    op = "rename"
    example = Example("tank,l\nT1,200\n", "- rename: {mapping: {l: litres}}", "tank,litres\nT1,200\n")
    can_reject = False

    mapping: ByName[str] = Field(description="Each old name, and the new one.")

    def plan(self, table: Table) -> Table:
        table = table.reading(self.mapping)
        names = [self.mapping.get(name, name) for name in table.schema]
        require_distinct(names, hint="Rename or drop the other one too.")
        return table.project(dict(zip(names, table.schema, strict=True)))


def require_distinct(names: list[str], hint: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise JobError(f"two columns would be named {name!r}", hint=hint)
