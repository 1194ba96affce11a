"""The step that sums up groups of rows."""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from brewery.declarations.model import ByName, Model, Names
from brewery.errors import MissingColumn, did_you_mean
from brewery.expr.aggregates import AGGREGATES, Option
from brewery.ops.group.aggregate import Measure
from brewery.plan.groups import aggregate
from brewery.plan.table import Table
from brewery.schema import HIDDEN_MARK, INT, JSON, find_column, title
from brewery.steps.base import Example, Step
from brewery.steps.columns import require_distinct

if TYPE_CHECKING:
    FuncName = str
else:
    FuncName = Literal[(*AGGREGATES, "avg")]


class Summary(Model):
    func: FuncName = "sum"
    col: str | None = Field(None, description="The column to sum up; by default, the one named like the result.")
    q: float | None = Field(None, ge=0, le=1, description="For `quantile`: the fraction, such as 0.95.")
    sep: str | None = Field(None, description="For `join`: what goes between the values; by default, a comma.")

    @model_validator(mode="after")
    def _fits_func(self) -> Self:
        if (self.q is None) == (self.func == "quantile"):
            raise ValueError("`quantile` needs `q`, and no other function takes it")
        if self.sep is not None and self.func != "join":
            raise ValueError(f"`sep` is for join, and not for {self.func}")
        return self

    @property
    def option(self) -> Option:
        return self.sep if self.q is None else Fraction(self.q).limit_denominator(10**9)


def _as_summary(value: Any) -> Any:
    return value if isinstance(value, dict | Summary) else {"func": value}


class Aggregate(Step):
    """Make one row for each group, sorted by key. Rows with a missing key form a group, which comes last.

    The functions are `sum`, `count`, `mean` (or `avg`), `min`, `max`, `first`, `last`, `median`, `quantile`, `std` (of
    a sample), `nunique`, `size`, `list` and `join`. All but `size` skip missing values, and a sum of no values is zero.

    `col` is by default the column named like the result. `quantile` needs `q`, such as 0.95, and interpolates between
    the two nearest values. `list` and `join` keep the order of the rows, and `join` takes a `sep` other than a comma.

    Sums are exact: a float sum equals Python's `math.fsum`, and an int sum past 64 bits is an error. The mean or a
    quantile of decimals is a decimal with six more places.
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
        description="Each result, as `name: {func, col, q, sep}` or `column: func`."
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
        for name, each in self.agg.items():
            if each.func == "list" and (column := columns[name]) and table.schema[column].is_json:
                columns[name] = typed = f"{HIDDEN_MARK}items of {name}"
                table = table.project({own: own for own in table.schema} | {typed: column}).convert(typed, JSON)
        measures = [measure(name, each.func, columns[name], table, each.option) for name, each in self.agg.items()]
        return aggregate(table, keys, measures)


def measure(name: str, func: str, column: str | None, table: Table, option: Option = None) -> Measure:
    if func == "size" or column is None:
        return Measure(name, "size", None, INT)
    return Measure(name, "mean" if func == "avg" else func, column, table.schema[column].type, option)
