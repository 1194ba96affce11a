# Written by docs/make_options.py. Edit the declarations, and run `make docs`.
"""The parameters of each step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, Required, Self, Unpack

from brewery.pot.declared import Ingredient, Named


class SelectParameters(Named, total=False):
    columns: Required[Sequence[str] | str]


class DropParameters(Named, total=False):
    columns: Required[Sequence[str] | str]


class RenameParameters(Named, total=False):
    mapping: Mapping[str, str] | None
    case: Literal["snake", "lower"] | None


class CastParameters(Named, total=False):
    mapping: Mapping[str, type | str | Mapping[str, Any]] | None
    auto: bool | None


class FilterParameters(Named, total=False):
    expr: Required[str]


class CalculateParameters(Named, total=False):
    column: str | None
    expr: str | None
    columns: Mapping[str, str] | None


class FillNullParameters(Named, total=False):
    value: str | float | bool | date | None
    columns: Mapping[str, str | float | bool | date] | None


class DropNullsParameters(Named, total=False):
    columns: Sequence[str] | str | None


class TrimParameters(Named, total=False):
    columns: Sequence[str] | str | None


class CleanParameters(Named, total=False):
    columns: Sequence[str] | str | None
    case: Literal["none", "lower", "upper"] | None


class TextToRowsParameters(Named, total=False):
    column: Required[str]
    sep: str | None
    regex: bool | None
    trim: bool | None
    keep_empty: bool | None
    index_column: str | None


class ExplodeParameters(Named, total=False):
    column: Required[str]


class FlattenParameters(Named, total=False):
    columns: Sequence[str] | str | None


class SampleParameters(Named, total=False):
    fraction: Required[float]
    seed: int | None


class CheckParameters(Named, total=False):
    not_null: Sequence[str] | str | None
    unique: str | Sequence[str | Sequence[str]] | None
    min: Mapping[str, str | float | bool | date] | None
    max: Mapping[str, str | float | bool | date] | None
    one_of: Mapping[str, Sequence[str | float | bool | date]] | None
    pattern: Mapping[str, str] | None
    expr: str | None
    min_rows: int | None
    max_rows: int | None


class SortParameters(Named, total=False):
    by: Required[Sequence[str] | str]
    ascending: bool | Sequence[bool] | None


class DeduplicateParameters(Named, total=False):
    columns: Sequence[str] | str | None
    keep: Literal["first", "last"] | None


class LimitParameters(Named, total=False):
    rows: Required[int]


class AggregateParameters(Named, total=False):
    by: Sequence[str] | str | None
    agg: Required[
        Mapping[
            str,
            Literal[
                "sum",
                "count",
                "mean",
                "min",
                "max",
                "first",
                "last",
                "median",
                "quantile",
                "std",
                "nunique",
                "size",
                "list",
                "join",
                "avg",
            ]
            | Mapping[str, Any],
        ]
    ]


class WindowParameters(Named, total=False):
    columns: Required[Mapping[str, Mapping[str, Any]]]
    partition_by: Sequence[str] | str | None
    order_by: str | Sequence[str | Mapping[str, Any]] | None


class JoinParameters(Named, total=False):
    key: Sequence[str] | str | None
    left_key: Sequence[str] | str | None
    right_key: Sequence[str] | str | None
    how: Literal["inner", "left", "right", "outer", "cross", "semi", "anti"] | None
    max_rows: int | None


class MergeParameters(Named, total=False):
    key: Required[Sequence[str] | str]
    delete_unmatched: bool | None


class UnionParameters(Named, total=False):
    distinct: bool | None


class PivotParameters(Named, total=False):
    index: Required[Sequence[str] | str]
    column: Required[str]
    values: Required[str]
    aggfunc: Literal["first", "last", "sum", "mean", "min", "max", "count"] | None


class UnpivotParameters(Named, total=False):
    id_vars: Required[Sequence[str] | str]
    value_vars: Sequence[str] | str | None
    var_name: str | None
    value_name: str | None


class TransposeParameters(Named, total=False):
    index_col: str | None
    header_name: str | None


class ScriptParameters(Named, total=False):
    code: Required[str]
    outputs: Required[Mapping[str, type | str]]
    inputs: Sequence[str] | str | None
    mode: Literal["vectorized", "row"] | None


class BuiltInSteps(Ingredient):
    def __init__(self, step: str, /, **parameters: Any) -> None:
        super().__init__(step, parameters)

    @classmethod
    def select(cls, **parameters: Unpack[SelectParameters]) -> Self:
        """Keep these columns, in this order."""
        return cls("select", **parameters)

    @classmethod
    def drop(cls, **parameters: Unpack[DropParameters]) -> Self:
        """Remove these columns."""
        return cls("drop", **parameters)

    @classmethod
    def rename(cls, **parameters: Unpack[RenameParameters]) -> Self:
        """Rename columns where they stand."""
        return cls("rename", **parameters)

    @classmethod
    def cast(cls, **parameters: Unpack[CastParameters]) -> Self:
        """Give columns a type."""
        return cls("cast", **parameters)

    @classmethod
    def filter(cls, **parameters: Unpack[FilterParameters]) -> Self:
        """Keep the rows for which an [expression](expressions.md) is true."""
        return cls("filter", **parameters)

    @classmethod
    def calculate(cls, **parameters: Unpack[CalculateParameters]) -> Self:
        """Compute columns from [expressions](expressions.md)."""
        return cls("calculate", **parameters)

    @classmethod
    def fill_null(cls, **parameters: Unpack[FillNullParameters]) -> Self:
        """Put a value where one is missing."""
        return cls("fill_null", **parameters)

    @classmethod
    def drop_nulls(cls, **parameters: Unpack[DropNullsParameters]) -> Self:
        """Drop the rows that have a missing value."""
        return cls("drop_nulls", **parameters)

    @classmethod
    def trim(cls, **parameters: Unpack[TrimParameters]) -> Self:
        """Strip white space from both ends of text."""
        return cls("trim", **parameters)

    @classmethod
    def clean(cls, **parameters: Unpack[CleanParameters]) -> Self:
        """Trim text, squeeze each run of white space to one space, and then set the letter case."""
        return cls("clean", **parameters)

    @classmethod
    def text_to_rows(cls, **parameters: Unpack[TextToRowsParameters]) -> Self:
        """Split a cell, and make a row for each piece."""
        return cls("text_to_rows", **parameters)

    @classmethod
    def explode(cls, **parameters: Unpack[ExplodeParameters]) -> Self:
        """Make a row for each item of a list or a JSON array."""
        return cls("explode", **parameters)

    @classmethod
    def flatten(cls, **parameters: Unpack[FlattenParameters]) -> Self:
        """Put `parent.key` columns in place of a struct or a JSON object, to any depth."""
        return cls("flatten", **parameters)

    @classmethod
    def sample(cls, **parameters: Unpack[SampleParameters]) -> Self:
        """Keep each row with a given chance, in its place."""
        return cls("sample", **parameters)

    @classmethod
    def check(cls, **parameters: Unpack[CheckParameters]) -> Self:
        """Check every row against rules."""
        return cls("check", **parameters)

    @classmethod
    def sort(cls, **parameters: Unpack[SortParameters]) -> Self:
        """Sort the rows."""
        return cls("sort", **parameters)

    @classmethod
    def deduplicate(cls, **parameters: Unpack[DeduplicateParameters]) -> Self:
        """Keep one of each set of equal rows, in its own place."""
        return cls("deduplicate", **parameters)

    @classmethod
    def limit(cls, **parameters: Unpack[LimitParameters]) -> Self:
        """Keep the first rows."""
        return cls("limit", **parameters)

    @classmethod
    def aggregate(cls, **parameters: Unpack[AggregateParameters]) -> Self:
        """Make one row for each group, sorted by key."""
        return cls("aggregate", **parameters)

    @classmethod
    def window(cls, **parameters: Unpack[WindowParameters]) -> Self:
        """Add columns computed over each row's partition."""
        return cls("window", **parameters)

    @classmethod
    def pivot(cls, **parameters: Unpack[PivotParameters]) -> Self:
        """Make one row for each `index`, and one column for each value of `column`, both sorted."""
        return cls("pivot", **parameters)

    @classmethod
    def unpivot(cls, **parameters: Unpack[UnpivotParameters]) -> Self:
        """Make a row for each cell of some columns: all rows for the first of them, then all for the second, and so
        on."""
        return cls("unpivot", **parameters)

    @classmethod
    def transpose(cls, **parameters: Unpack[TransposeParameters]) -> Self:
        """Turn rows into columns."""
        return cls("transpose", **parameters)

    @classmethod
    def script(cls, **parameters: Unpack[ScriptParameters]) -> Self:
        """Compute columns with Python code."""
        return cls("script", **parameters)
