"""A Tea: a user's dataclass, pydantic model or named tuple, read as columns and types.

Brewers load this module and must not import pydantic, so a model is recognised by its attributes.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import repeat
from operator import attrgetter, itemgetter
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from brewery.errors import JobError
from brewery.schema import Kind

SIMPLE: dict[type, Kind] = {bool: "bool", int: "int", float: "float", str: "str", datetime: "datetime", date: "date"}
"""The fields of a pydantic model that Brewery casts text to. The model reads the text of any other field itself."""
KINDS: dict[type, Kind] = SIMPLE | {
    Decimal: "decimal",
    time: "time",
    timedelta: "duration",
    bytes: "bytes",
    UUID: "uuid",
}
"""The kind of column for each Python type. Lookups use `isinstance`, so a subclass comes before its base."""

REQUIRED: Any = dataclasses.MISSING
_FROM_FACTORY = object()
"""Marks a default that comes from a factory. It may differ for each row, so each row has to be constructed."""


class TeaField(NamedTuple):
    annotation: Any
    default: Any = REQUIRED
    alias: str | None = None
    """The name of its column in a source, if that differs."""
    is_input: bool = True
    """False for a field that the class computes itself."""

    @property
    def kind(self) -> Kind | None:
        return kind_of(self.annotation)


class Row(dict[str, Any]):
    """The row that a function gets if no Tea applies. A value is both `row["price"]` and `row.price`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no column {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class Misfit(Exception):
    """Raised for a row that cannot be split into the wanted columns."""

    def __init__(self, position: int, reason: str) -> None:
        self.position = position
        self.reason = reason


def is_model(cls: Any) -> bool:
    return hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_validate")


def is_tea(cls: Any) -> bool:
    if not isinstance(cls, type):
        return False
    return dataclasses.is_dataclass(cls) or is_model(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))


def has_rules(tea: Any) -> bool:
    """Whether every row must be constructed, to run a default factory or a model's validators and constraints."""
    if any(field.kind and field.default is _FROM_FACTORY for field in fields_of(tea).values()):
        return True
    if not is_model(tea):
        return False
    declared = tea.__pydantic_decorators__
    return bool(
        declared.field_validators
        or declared.model_validators
        or any(key.startswith("str_") for key in tea.model_config)
        or any(field.metadata or not _is_bare(field.annotation) for field in tea.model_fields.values())
    )


def fields_of(tea: Any) -> dict[str, TeaField]:
    if is_model(tea):
        return {
            name: TeaField(field.annotation, _model_default(field), _model_alias(field))
            for name, field in tea.model_fields.items()
        }
    hints = {
        name: hint for base in reversed(tea.__mro__) for name, hint in getattr(base, "__annotations__", {}).items()
    }
    with suppress(NameError):  # A quoted annotation may name a local that is gone. `kind_of` reads the text.
        hints = get_type_hints(tea)
    if not dataclasses.is_dataclass(tea):
        return {name: TeaField(hints.get(name, Any), tea._field_defaults.get(name, REQUIRED)) for name in tea._fields}
    return {
        field.name: TeaField(
            hints[field.name],
            _FROM_FACTORY if callable(field.default_factory) else field.default,
            None,
            field.init,
        )
        for field in dataclasses.fields(tea)
    }


def kind_of(annotation: Any) -> Kind | None:
    """The kind of column for an annotation such as `int` or `date | None`, if there is one."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, str):
        name = re.sub(r"\w+\.|\bOptional\[|\]$|\bNone\b|[ |]", "", annotation)
        return next((kind for cls, kind in KINDS.items() if cls.__name__ == name), None)
    if origin is Annotated:
        return kind_of(arguments[0])
    if origin not in (Union, UnionType, Literal):
        return KINDS.get(annotation) if isinstance(annotation, type) else None
    members = map(type, arguments) if origin is Literal else arguments
    kinds = {kind_of(member) for member in members if member is not NoneType}
    return kinds.pop() if len(kinds) == 1 else "float" if kinds == {"int", "float"} else None


def make_rows(tea: Any, columns: Mapping[str, Sequence[Any]]) -> Iterator[Any]:
    """Make a Tea, or else a `Row`, of each row. It is a `map`, which is fast and can go on after an exception."""
    pairs = map(zip, repeat(tuple(columns)), zip(*columns.values(), strict=True))
    if tea is None:
        return map(Row, pairs)
    if is_model(tea):
        return map(partial(tea.model_validate, by_name=True, by_alias=False), map(dict, pairs))
    if getattr(tea, "__match_args__", None) == tuple(columns):
        return map(tea, *columns.values())
    return map(lambda row: tea(**dict(row)), pairs)  # noqa: C417


def values_of(row: Any) -> Mapping[Any, Any] | None:
    """A row's values by column, or None if it is neither a Tea nor a mapping."""
    cls = type(row)
    if isinstance(row, Mapping):
        return row
    if not is_tea(cls):
        return None
    if is_model(cls):
        return dict(row)
    names = [field.name for field in dataclasses.fields(row)] if dataclasses.is_dataclass(cls) else cls._fields
    added = [name for name in getattr(row, "__dict__", ()) if not (name.startswith("_") or hasattr(cls, name))]
    return {name: getattr(row, name, None) for name in (*names, *added)}


def take_apart(rows: Sequence[Any], names: Sequence[str] | None = None) -> dict[str, list[Any]]:
    """Turn rows into columns: those in `names`, or else all that any row has. An absent value becomes None."""
    if names is not None and _are_alike(rows) and set(values_of(rows[0]) or ()) == set(names):
        getter = itemgetter if isinstance(rows[0], Mapping) else attrgetter
        with suppress(KeyError, AttributeError):
            return {name: list(map(getter(name), rows)) for name in names}

    known = dict.fromkeys(names or ())
    mappings = []
    for position, row in enumerate(rows):
        if (values := values_of(row)) is None:
            found = "None" if row is None else f"of type {type(row).__name__}"
            raise Misfit(position, f"is {found}, not a Tea or a dict")
        for name in [name for name in values if name not in known]:
            if names is not None or not isinstance(name, str):
                raise Misfit(position, f"has the unexpected column {name!r}")
            known[name] = None
        mappings.append(values)
    return {name: [values.get(name) for values in mappings] for name in known}


def kinds_in(rows: Sequence[Any]) -> dict[str, Kind | None]:
    """The kind of each column, as the Teas among these rows declare it."""
    teas = filter(is_tea, dict.fromkeys(map(type, rows)))
    return {name: field.kind for tea in teas for name, field in fields_of(tea).items()}


def _are_alike(rows: Sequence[Any]) -> bool:
    """Whether all are of one class, and none has a key or an attribute more than the others."""
    if len(set(map(type, rows))) != 1:
        return False
    if isinstance(rows[0], Mapping):
        return len(set(map(len, rows))) == 1
    return not hasattr(rows[0], "__dict__") or len(set(map(len, map(attrgetter("__dict__"), rows)))) == 1


def _model_default(field: Any) -> Any:
    return REQUIRED if field.is_required() else _FROM_FACTORY if field.default_factory else field.default


def _model_alias(field: Any) -> str | None:
    """Pydantic copies a plain `alias` to `validation_alias`, which is the one for input."""
    alias: object = field.validation_alias
    if alias is None or isinstance(alias, str):
        return alias
    raise JobError(f"a Tea cannot use {type(alias).__name__}", hint="Give the field one alias, or rename the column.")


def _is_bare(annotation: Any) -> bool:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return all(member in (*SIMPLE, NoneType, Any) for member in members)
