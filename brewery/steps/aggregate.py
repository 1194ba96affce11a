"""The step that sums up groups of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from brewery.declarations.model import ByName, Model, Names
from brewery.errors import MissingColumn, did_you_mean
from brewery.expr.aggregates import AGGREGATES
from brewery.ops.group.aggregate import Measure
from brewery.plan.groups import aggregate
from brewery.plan.table import Table
from brewery.schema import INT, find_column, title
from brewery.steps.base import Example, Step
from brewery.steps.columns import require_distinct

if TYPE_CHECKING:
    FuncName = str
else:
    FuncName = Literal[(*AGGREGATES, "avg")]


class Summary(Model):
    func: FuncName = "sum"
    col: str | None = Field(None, description="The column to sum up; by default, the one named like the result.")


def _as_summary(value: Any) -> Any:
    return value if isinstance(value, dict | Summary) else {"func": value}


class Aggregate(Step):
    """Make one row for each group, sorted by key. Rows with a missing key form a group, which comes last.

    The functions are `sum`, `count`, `mean` (or `avg`), `min`, `max`, `first`, `last`, `median`, `std` (of a sample),
    `nunique` and `size`. All but `size` skip missing values. Sums are exact: a float sum equals Python's `math.fsum`,
    and an int sum past 64 bits is an error.
    """

    op = "aggregate"
    example = Example(
        "style,kegs\npils,4\nale,2\npils,7\n",
        "- cast: {mapping: {kegs: int}}\n- aggregate:\n    by: style\n    agg:\n      kegs: sum\n"
        "      most: {func: max, col: kegs}",
        "style,kegs,most\nale,2,2\npils,11,7\n",
    )
    can_reject = False

    by: Names = Field([], description="The key columns. With none, the whole input is one group.")
    agg: ByName[Annotated[Summary, BeforeValidator(_as_summary, json_schema_input_type=FuncName | Summary)]] = Field(
        description="Each result, as `name: {func, col}` or `column: func`."
    )

    def plan(self, table: Table) -> Table:
        keys = list(dict.fromkeys(self.by))
        require_distinct([*keys, *self.agg], hint="Name the result otherwise: `name: {func: …, col: …}`.")
        columns = {name: each.col or (None if each.func == "size" else name) for name, each in self.agg.items()}
        for name, each in self.agg.items():
            if each.func == "count" and not each.col and find_column(name, table.schema) is None:
                hint = f"{did_you_mean(name, map(title, table.schema))} To count rows, write `{name}: size`."
                raise MissingColumn(name, hint)
        table = table.reading([*keys, *filter(None, columns.values())])
        return aggregate(
            table, keys, [measure(name, each.func, columns[name], table) for name, each in self.agg.items()]
        )


def measure(name: str, func: str, column: str | None, table: Table) -> Measure:
    if func == "size" or column is None:
        return Measure(name, "size", None, INT)
    return Measure(name, "mean" if func == "avg" else func, column, table.schema[column].type)
