"""The base of everything that users declare, and the field types that declarations share."""

from __future__ import annotations

import json
from datetime import date, datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator

from brewery.declarations.template import Template

T = TypeVar("T")


class Model(BaseModel):
    # Building a validator takes a millisecond, so only the models that a job uses pay for it.
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True, populate_by_name=True
    )


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def _from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | date | datetime) else value


def _keep_template(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, Template) else validate(value)


def _keep_raw_bytes(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    has_raw_bytes = isinstance(value, str) and any("\udc80" <= each <= "\udcff" for each in value)
    return str(value) if has_raw_bytes else validate(value)


FileName = Annotated[str, WrapValidator(_keep_raw_bytes)]
"""Unlike other text, it need not be valid UTF-8."""

Names = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
"""Column names: a list, or one string with commas."""

SomeNames = Annotated[list[str], Field(min_length=1), BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]

ByName = Annotated[dict[str, T], Field(min_length=1), BeforeValidator(_from_json)]
"""A mapping from column names, which may also be written as a string of JSON."""

Value = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
"""A value for a column whose type is not known yet, as text that a cast can read."""

KEEPS_TEMPLATE = WrapValidator(_keep_template)
Code = Annotated[str, KEEPS_TEMPLATE]
"""Text that will be run. It keeps the places of pasted values; see `brewery.declarations.template`."""
