"""The step that computes values from neighbouring rows."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from brewery.declarations.model import ByName, Model, Names, Value
from brewery.errors import JobError, shorten
from brewery.expr.aggregates import RUNNING
from brewery.expr.quoted import with_offset
from brewery.ops.window.functions import RANKS, SHIFTS, WindowFunction
from brewery.plan.groups import window
from brewery.plan.table import Table
from brewery.schema import INT
from brewery.schema.casts import fits
from brewery.steps.base import Example, Step
from brewery.steps.order import order_of


class OrderKey(Model):
    col: str
    desc: bool = False


class WindowColumn(Model):
    func: Literal[
        "row_number", "rank", "dense_rank", "lag", "lead", "cumsum", "cumcount", "cummin", "cummax",
        "sum", "mean", "min", "max", "count", "first", "last",
    ]  # fmt: skip
    col: str | None = None
    offset: int = Field(1, ge=0, description="How many rows `lag` and `lead` look.")
    default: Value | None = Field(None, description="What they give where there is no such row.")

    @model_validator(mode="after")
    def _fits_func(self) -> Self:
        if self.col is None and self.func not in (*RANKS, "count", "cumcount"):
            raise ValueError(f"{self.func} needs `col`")
        if self.func not in SHIFTS and (self.offset != 1 or self.default is not None):
            raise ValueError(f"`offset` and `default` are for lag and lead, and not for {self.func}")
        return self


def _as_order(value: Any) -> Any:
    keys = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else [value]
    return [key if isinstance(key, dict | OrderKey) else {"col": str(key).strip()} for key in keys]


class Window(Step):
    """Add columns computed over each row's partition. The rows keep their order.

    | `func` | Needs `order_by` | Notes |
    |---|---|---|
    | `row_number`, `rank`, `dense_rank` | Yes | They need no `col` |
    | `lag`, `lead` | Yes | They look `offset` rows away (1), and give `default` if there is no such row |
    | `cumsum`, `cumcount`, `cummin`, `cummax` | Yes | At a missing value, they repeat their last result |
    | `sum`, `mean`, `min`, `max`, `count`, `first`, `last` | No | They cover the partition, and skip missing values |

    Without `col`, `count` and `cumcount` count rows.
    """

    op = "window"
    example = Example(
        "site,day,kegs\nN,2,5\nS,1,7\nN,1,4\n",
        "- cast: {mapping: {day: int, kegs: int}}\n- window:\n    partition_by: site\n    order_by: day\n"
        "    columns:\n      so_far: {func: cumsum, col: kegs}",
        "site,day,kegs,so_far\nN,2,5,9\nS,1,7,7\nN,1,4,4\n",
    )

    columns: ByName[WindowColumn] = Field(description="Each new column, as `name: {func, col, offset, default}`.")
    partition_by: Names = Field([], description="The columns that divide the rows; by default, none.")
    order_by: Annotated[
        list[OrderKey], BeforeValidator(_as_order, json_schema_input_type=str | list[str | OrderKey])
    ] = Field([], description="Names, or `{col, desc}`. Missing values come last, and ties keep their order.")

    @model_validator(mode="after")
    def _has_order(self) -> Self:
        for column in self.columns.values():
            if not self.order_by and column.func in (*RANKS, *RUNNING, *SHIFTS):
                raise ValueError(f"{column.func} needs `order_by`")
        return self

    def plan(self, table: Table) -> Table:
        read = [column.col for column in self.columns.values() if column.col is not None]
        table = table.reading([*self.partition_by, *(key.col for key in self.order_by), *read])
        order = order_of([(key.col, key.desc) for key in self.order_by])
        functions = [_function(name, column, table) for name, column in self.columns.items()]
        return window(table, list(dict.fromkeys(self.partition_by)), order, functions)


def _function(name: str, column: WindowColumn, table: Table) -> WindowFunction:
    if column.col is None:
        return WindowFunction(name, "size" if column.func == "count" else column.func, None, INT)
    type = table.schema[column.col].type
    default = with_offset(column.default, type) if column.default else None
    if default and not fits(default, type):
        raise JobError(f"the default {shorten(default)} does not fit column {column.col!r}, which is {type}")
    return WindowFunction(name, column.func, column.col, type, column.offset, default)
