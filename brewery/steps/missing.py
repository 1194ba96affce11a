"""Steps that deal with missing values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from brewery.declarations.model import ByName, SomeNames, Value
from brewery.expr.quoted import with_offset
from brewery.ops.rows.text import DropMissing, FillMissing
from brewery.plan.table import Table
from brewery.schema import FLOAT, INT, STR, Type, decimal, find_column, mix, own_text
from brewery.schema.casts import fits
from brewery.schema.notations import in_marks_of
from brewery.schema.types import MAX_DIGITS
from brewery.steps.base import Example, Step


class FillNull(Step):
    """Put a value where one is missing. A column that cannot hold it becomes float, a wider decimal, or else text.

    In uncast text, a number is written with the decimal mark of the column's source.
    """

    op = "fill_null"
    example = Example(
        "style,kegs\n,3\nale,\n",
        "- cast: {mapping: {kegs: int}}\n- fill_null:\n    columns: {style: unknown, kegs: 0}",
        "style,kegs\nunknown,3\nale,0\n",
    )

    value: Value | None = Field(None, description="The value for all columns.")
    columns: ByName[Value] | None = Field(None, description="A value for each column. It overrides `value` whole.")

    @model_validator(mode="after")
    def _has_value(self) -> Self:
        if self.value is None and self.columns is None:
            raise ValueError("fill_null needs `value` or `columns`")
        return self

    def plan(self, table: Table) -> Table:
        values = self.columns or dict.fromkeys(table.schema, self.value or "")
        for name, text in values.items():
            if find_column(name, table.schema) is None:  # Hydra allows this, so it cannot be an error.
                table.note(f"step {table.step} found no column {name!r} to fill")
            elif text:
                table = _fill(table.reading([name]), name, text)
        return table


def _fill(table: Table, name: str, text: str) -> Table:
    type = table.schema[name].type
    if not fits(text := with_offset(text, type), type):
        table = table.convert(name, next(wider for wider in _wider(type, text) if fits(text, wider)), exact=True)
    column = table.schema[name]
    if column.sample and any(map(str.isdigit, text)) and not text.lstrip("-").isdigit():
        is_float = fits(text, FLOAT) and repr(float(text)) == text
        if spelled := is_float and in_marks_of(column.sample, text):
            text = spelled
        else:
            column = column._replace(sample=mix([column.sample, own_text(text)]))
    return table.adding(FillMissing(name, text), {name: column})


def _wider(type: Type, text: str) -> Iterator[Type]:
    if type == INT:
        yield FLOAT
    if type.kind == "decimal":
        yield decimal(MAX_DIGITS, min(max(type.scale, len(text.partition(".")[2])), MAX_DIGITS))
    yield STR


class DropNulls(Step):
    """Drop the rows that have a missing value."""

    op = "drop_nulls"
    example = Example("lot,kegs\nA,3\nB,\n", "- drop_nulls: {}", "lot,kegs\nA,3\n")
    can_reject = False

    columns: SomeNames | None = Field(None, description="The columns to look at; by default, all.")

    def plan(self, table: Table) -> Table:
        table = table.reading(self.columns or ())
        return table.then(DropMissing(self.columns or list(table.schema)))
