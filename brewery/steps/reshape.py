"""Steps that turn rows into columns, and columns into rows."""

from __future__ import annotations

from functools import cache, partial
from typing import Literal

from pydantic import Field

from brewery.declarations.model import Names, SomeNames
from brewery.errors import DataError, JobError, Place, shorten
from brewery.ops.combine.reshape import MELTED, Melt, PivotRows, RequireOneValue, TransposeRows
from brewery.ops.rows.columns import AddConstant
from brewery.ops.rows.text import BlankAsMissing
from brewery.ops.shuffle.blocks import Block
from brewery.ops.shuffle.flow import Renumber
from brewery.plan import exchange
from brewery.plan.groups import aggregate, aggregate_unchecked
from brewery.plan.nodes import GroupByPositionNode, UnionNode, ValuesNode
from brewery.plan.table import Table
from brewery.schema import HIDDEN_MARK, INT, STR, Column, Schema, blend, distinct_names, is_reserved, title
from brewery.steps.aggregate import measure
from brewery.steps.base import Example, Step
from brewery.steps.columns import require_distinct

_VALUE, _LEAST, _GREATEST = (HIDDEN_MARK + name for name in ("value", "least", "greatest"))
_SAMPLED_COLUMNS = 100
_REREAD_COLUMNS = 3
"""Up to this many columns, `unpivot` reads the input once for each, which is faster than storing the result."""
_NAMES = Column(STR, from_cells=True)


class Pivot(Step):
    """Make one row for each `index`, and one column for each value of `column`, both sorted. Gaps are missing."""

    op = "pivot"
    example = Example(
        "site,month,kegs\nS,mar,1\nS,feb,2\nS,feb,5\nN,mar,3\n",
        "- cast: {mapping: {kegs: int}}\n- pivot: {index: site, column: month, values: kegs, aggfunc: sum}",
        "site,feb,mar\nN,,3\nS,7,1\n",
    )
    can_reject = False

    index: SomeNames = Field(description="The columns that identify a row of the result.")
    column: str = Field(description="The column whose values become headings.")
    values: str = Field(description="The column that fills the cells.")
    aggfunc: Literal["first", "last", "sum", "mean", "min", "max", "count"] | None = Field(
        None, description="How to combine several values for one cell. Without it, two that differ are an error."
    )

    def plan(self, table: Table) -> Table:
        keys = [*self.index, self.column]
        require_distinct(keys, hint="`index` and `column` must not share a column.")
        table = table.reading([*keys, self.values])
        if table.schema[self.column].type == STR and not table.schema[self.column].from_cells:
            table = _blank_as_missing(table, self.column)
        cells = self._cells(table, keys)
        index, value = {key: cells.schema[key] for key in self.index}, cells.schema[_VALUE]

        def spread(cells: Table, found: Block) -> Table:
            headings = list(dict.fromkeys(_headings(found, self.column)))
            require_distinct([*self.index, *headings], hint=f"Rename the index: {self.column!r} has that as a value.")
            op = PivotRows(self.index, self.column, _VALUE, headings, value._replace(sample=None))
            return exchange.map_groups(cells, self.index, op, index | dict.fromkeys(headings, value))

        return exchange.collect(
            cells, aggregate(cells, [self.column], []), f"values of {self.column!r}", spread, index, value
        )

    def _cells(self, table: Table, keys: list[str]) -> Table:
        if self.aggfunc:
            return aggregate(table, keys, [measure(_VALUE, self.aggfunc, self.values, table)])
        # The least and greatest values are only compared for equality, so uncast numbers need no guard here, and
        # values without an order can be compared as text.
        table = table.project({name: name for name in table.schema} | {_LEAST: self.values})
        table = table if table.schema[_LEAST].type.is_ordered else table.convert(_LEAST, STR)
        ends = [measure(_LEAST, "min", _LEAST, table), measure(_GREATEST, "max", _LEAST, table)]
        return (
            aggregate_unchecked(table, keys, [measure(_VALUE, "first", self.values, table), *ends])
            .then(RequireOneValue(keys, _LEAST, _GREATEST))
            .without([_LEAST, _GREATEST])
        )


class Unpivot(Step):
    """Make a row for each cell of some columns: all rows for the first of them, then all for the second, and so on.

    If their types differ, the values become decimals or floats where all are numbers, and otherwise text.
    """

    op = "unpivot"
    example = Example(
        "site,feb,mar\nS,7,1\nN,,3\n",
        "- unpivot: {id_vars: site, var_name: month, value_name: kegs}",
        "site,month,kegs\nS,feb,7\nN,feb,\nS,mar,1\nN,mar,3\n",
    )

    id_vars: SomeNames = Field(description="The columns to repeat in each row.")
    value_vars: Names = Field([], description="The columns to turn into rows; by default, all others.")
    var_name: str = Field("variable", description="The name of the column that holds their names.")
    value_name: str = Field("value", description="The name of the column that holds their values.")

    def plan(self, table: Table) -> Table:
        table = table.reading([*self.id_vars, *self.value_vars])
        names = list(dict.fromkeys(self.value_vars)) or [name for name in table.schema if name not in self.id_vars]
        if not names:
            raise JobError("there is no column to unpivot", hint="Leave some out of `id_vars`.")
        require_distinct([*self.id_vars, self.var_name, self.value_name], hint="Set `var_name` or `value_name`.")

        copies = {f"{HIDDEN_MARK}{name}": name for name in names}  # An id column must keep its own type.
        table, values = _blended(table.project({name: name for name in self.id_vars} | copies), list(copies))
        schema = {name: table.schema[name] for name in self.id_vars} | {self.var_name: _NAMES, self.value_name: values}
        if len(names) <= _REREAD_COLUMNS:
            return self._column_by_column(table, copies, schema)
        melt = Melt(self.id_vars, list(copies), list(map(title, names)), self.var_name, self.value_name)
        long = table.then(melt, {**schema, MELTED: Column(INT)})
        return long.add(GroupByPositionNode, name=MELTED, count=len(names), keeps_origins=table.needs_origins)

    def _column_by_column(self, table: Table, copies: dict[str, str], schema: Schema) -> Table:
        parts = []
        for copy, name in copies.items():
            part = table.project({**{key: key for key in self.id_vars}, self.value_name: copy})
            parts.append(
                part.adding(AddConstant(self.var_name, STR, title(name)), {self.var_name: _NAMES}).select(schema)
            )
        return parts[0].add(UnionNode, *parts[1:], columns=schema, other_origins=[frozenset()] * len(parts))


class Transpose(Step):
    """Turn rows into columns. The first column of the result holds the old names. The table must fit in memory."""

    op = "transpose"
    example = Example(
        "measure,owl,fox\nibu,40,22\nabv,7.5,4.5\n",
        "- transpose: {index_col: measure, header_name: beer}",
        "beer,ibu,abv\nowl,40,7.5\nfox,22,4.5\n",
    )

    index_col: str | None = Field(None, description="The column whose values name the new columns; else `0`, `1`, …")
    header_name: str = Field("column", description="The name of the column that holds the old names.")

    def plan(self, table: Table) -> Table:
        table = table.reading(filter(None, [self.index_col]))
        names = [name for name in table.schema if name != self.index_col]
        if not names:
            raise JobError("there is no column to transpose besides `index_col`")
        table, values = _blended(table, names)
        known, others = {self.header_name: _NAMES}, values._replace(sample=None)
        return exchange.collect(table, table, "rows to transpose", partial(self._flip, names, values), known, others)

    def _flip(self, names: list[str], values: Column, table: Table, block: Block) -> Table:
        headings = _headings(block, self.index_col) if self.index_col else list(map(str, range(block.height)))
        first, *new_names = distinct_names([self.header_name, *headings])

        schema = {first: _NAMES} | dict.fromkeys(new_names, values)
        if (sample := values.sample) and not sample.parts:
            old_columns = cache(lambda: [block.texts(name) for name in names[:_SAMPLED_COLUMNS]])

            def old_row(row: int) -> list[str]:
                return [texts[row] for texts in old_columns() if texts[row]]

            for row, name in enumerate(new_names):
                schema[name] = values._replace(sample=sample._replace(values=partial(old_row, row)))
        rows = table.at(ValuesNode(block=block, columns=table.schema, step=table.step, original=table.node))
        return rows.then(TransposeRows(names, list(map(title, names)), first, new_names), schema).then(Renumber())


def _blank_as_missing(table: Table, name: str) -> Table:
    """An empty text and a missing value have one heading, so their rows must be one group."""
    return table.adding(BlankAsMissing(name), {name: table.schema[name]._replace(from_cells=True)})


def _headings(block: Block, name: str) -> list[str]:
    texts = block.texts(name)
    for text in filter(is_reserved, texts):
        raise DataError(f"{shorten(text)} cannot name a column, since it holds a control character", Place(column=name))
    return texts


def _blended(table: Table, names: list[str]) -> tuple[Table, Column]:
    column = blend([table.schema[name] for name in names])
    for name in names:
        table = table if table.schema[name].type == column.type else table.convert(name, column.type, exact=True)
    return table, column
