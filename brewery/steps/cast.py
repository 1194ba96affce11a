"""The step that gives columns their types."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from brewery.declarations.model import ByName, Model
from brewery.plan.table import Table
from brewery.schema import Type
from brewery.steps.base import Example, Step

TypeName = Literal["int", "float", "str", "bool", "date", "datetime"]


class CastTarget(Model):
    type: Annotated[TypeName, BeforeValidator(lambda name: name.lower() if isinstance(name, str) else name)]
    format: str | None = Field(None, description="How dates are written, as for `strptime`: `%d/%m/%Y`.")
    utc: bool = Field(False, description="Move datetimes that have a UTC offset to UTC.")


def _as_target(value: Any) -> Any:
    return value if isinstance(value, dict | CastTarget) else {"type": value}


class Cast(Step):
    """Give columns a type. A value that does not fit exactly is a bad row; an empty cell is missing.

    | Type | Takes | Refuses |
    |---|---|---|
    | `int` | `007`, ` 3 `, `2.0`, `1e3`, up to 64 bits | `2.5`, words |
    | `float` | decimals, exponents, `inf` | `NA`, `nan` |
    | `str` | anything | |
    | `bool` | `true 1 yes oui on` and `false 0 no non off`, in any case | anything else |
    | `date`, `datetime` | ISO 8601, or one usual layout for the whole column | a layout that reads two ways |
    """

    op = "cast"
    example = Example(
        "kegs,brewed\n007,01/02/2031\n",
        "- cast:\n    mapping:\n      kegs: int\n      brewed: {type: date, format: '%d/%m/%Y'}",
        "kegs,brewed\n7,2031-02-01\n",
    )

    mapping: ByName[
        Annotated[CastTarget, BeforeValidator(_as_target, json_schema_input_type=TypeName | CastTarget)]
    ] = Field(description="Each column, and its type or `{type, format, utc}`.")

    def plan(self, table: Table) -> Table:
        table = table.reading(self.mapping)
        for name, target in self.mapping.items():
            table = table.cast(name, Type(target.type), target.format, utc=target.utc)
        return table
