"""Steps that put the rows of a second source below the main ones."""

from __future__ import annotations

from pydantic import Field

from brewery.connectors.base import Source
from brewery.declarations.model import SomeNames
from brewery.plan import joins
from brewery.plan.exchange import distinct
from brewery.plan.nodes import DrainNode
from brewery.plan.table import Table
from brewery.schema import find_column
from brewery.steps.base import Example, Right, Step


class Union(Step):
    """Add the rows of a second source, matching columns by name. Its new columns go last, and gaps are missing.

    Its text columns are cast to the types of the main ones.
    """

    op = "union"
    example = Example(
        "sku,stock\nA,1\n",
        "- union: {right: other}",
        "sku,stock,bay\nA,1,\nB,2,north\n",
        right="stock,sku,bay\n2,B,north\n",
    )

    right: Right
    distinct: bool = Field(False, description="Keep only the first of equal rows.")

    @property
    def adds_rows(self) -> bool:
        return True

    def plan(self, table: Table) -> Table:
        both = joins.stack(*_aligned(table, self.right))
        return distinct(both, list(both.schema)) if self.distinct else both


class Merge(Step):
    """Update rows from a second source, by key, and add its new ones. Updated and new rows come last.

    Columns that `right` lacks keep their values. If it repeats a key, its last row counts. A missing key matches
    nothing.
    """

    op = "merge"
    example = Example(
        "sku,stock,bay\nA,1,north\nB,2,south\n",
        "- merge: {right: other, key: sku}",
        "sku,stock,bay\nB,2,south\nA,10,north\nC,3,\n",
        right="sku,stock\nA,10\nC,3\n",
    )

    right: Right
    key: SomeNames = Field(description="The columns that identify a row.")
    delete_unmatched: bool = Field(False, description="Drop the main rows whose key `right` lacks.")

    @property
    def adds_rows(self) -> bool:
        return True

    def plan(self, table: Table) -> Table:
        keys = list(dict.fromkeys(self.key))
        main, right = _aligned(table.reading(keys), self.right)
        right = joins.reading_right(right, keys)
        updates = distinct(right, keys, keep_last=True, missing_differ=True)
        if lacking := [name for name in main.schema if name not in right.schema]:
            old = distinct(main.select([*keys, *lacking]), keys, keep_last=True)
            updates = joins.join(updates, keys, old, keys, "left", lacking)
        if not self.delete_unmatched:
            return joins.stack(joins.join(main, keys, right, keys, "anti", []), updates)
        return (updates if lacking else updates.add(DrainNode, main)).select({**main.schema, **right.schema})


def _aligned(main: Table, source: Source) -> tuple[Table, Table]:
    """The main rows, and the second source with the spelling and types of their columns."""
    right = main.other(source)
    others = [name for name in right.schema if name not in main.schema]
    right = right.reading(name for name in main.schema if name not in right.schema and find_column(name, others))
    for name in [name for name in main.schema if name in right.schema]:
        main = joins.make_room(main, name, right.schema[name].type)
        right = joins.align(right, name, name, main.schema)
    return main, right
