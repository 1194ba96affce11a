"""Fits a table to a Tea."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from brewery.errors import JobError
from brewery.functions.tea import KINDS, REQUIRED, SIMPLE, fields_of, is_model
from brewery.functions.values import type_for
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
        type = table.schema[name].type
        if field.kind and (field.kind in SIMPLE.values() or not is_model(tea)):
            table = table.cast(name, Type(field.kind))
        elif type == STR and field.annotation not in (Any, object) and not is_model(tea):
            hint = f"Use {', '.join(cls.__name__ for cls in KINDS)}; or Any, to take the column as it is."
            raise JobError(f"text cannot be cast to {field.annotation}, the type of {tea.__name__}.{name}", hint=hint)
    if not names:
        raise JobError(f"no field of {tea.__name__} is a column")
    return table, names


def with_defaults(table: Table, tea: Any) -> Table:
    """Add a column for each field that has none."""
    for name, field in fields_of(tea).items():
        if field.is_input and name not in table.schema and (field.default is None or type(field.default) in KINDS):
            column = Column(type_for([field.default], field.kind))
            default = str(field.default) if isinstance(field.default, UUID) else field.default
            table = table.adding(AddConstant(name, column.type, default), {name: column})
            table.note(f"there is no column {name!r}, so {tea.__name__} gave it the value {field.default!r}")
    return table
