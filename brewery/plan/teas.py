"""Fits a table to a Tea."""

from __future__ import annotations

from typing import Any

from brewery.errors import JobError
from brewery.functions.tea import KINDS, REQUIRED, fields_of, is_model
from brewery.ops.rows.columns import AddConstant
from brewery.plan.table import Table
from brewery.schema import STR, Column, Type, find_column


def fit(table: Table, tea: Any) -> tuple[Table, list[str]]:
    """Cast the columns that a Tea is made of, and name them. One with a default need not be there."""
    names = []
    for name, field in fields_of(tea).items():
        if not field.is_input:
            continue
        if field.alias and name not in table.schema and (found := find_column(field.alias, table.schema)):
            table = table.project({name if each == found else each: each for each in table.schema})
        if field.default is not REQUIRED and not find_column(name, table.schema):
            continue
        table = table.reading([name])
        names.append(name)
        if field.kind:
            table = table.cast(name, Type(field.kind))
        elif table.schema[name].type == STR and field.annotation not in (Any, object) and not is_model(tea):
            hint = "Use int, float, str, bool, date or datetime; or Any, to take the column as it is."
            raise JobError(f"text cannot be cast to {field.annotation}, the type of {tea.__name__}.{name}", hint=hint)
    if not names:
        raise JobError(f"no field of {tea.__name__} is a column")
    return table, names


def with_defaults(table: Table, tea: Any) -> Table:
    """Add a column for each field that has none."""
    for name, field in fields_of(tea).items():
        if field.is_input and name not in table.schema and (field.default is None or type(field.default) in KINDS):
            column = Column(Type(field.kind or KINDS.get(type(field.default), "str")))
            table = table.adding(AddConstant(name, column.type, field.default), {name: column})
            table.note(f"there is no column {name!r}, so {tea.__name__} gave it the value {field.default!r}")
    return table
