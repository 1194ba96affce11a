"""The closed set of column types. A type is plain data, so the coordinator can plan without loading Polars."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from brewery.errors import did_you_mean
from brewery.lazy import pl

MAX_DIGITS = 38
"""The most that a decimal holds."""

Kind = Literal[
    "int", "float", "decimal", "str", "bool", "date", "datetime", "time", "duration", "bytes", "uuid", "json", "list",
    "struct",
]  # fmt: skip

_DTYPE_NAMES = {
    "int": "Int64",
    "float": "Float64",
    "str": "String",
    "bool": "Boolean",
    "date": "Date",
    "time": "Time",
    "bytes": "Binary",
    "uuid": "String",  # In lower case, with dashes.
    "json": "String",  # Each value is one JSON text.
}


class Type(NamedTuple):
    """A column's type. In every type a missing value is null; a float is never NaN."""

    kind: Kind
    offset_min: int | None = None
    """For a datetime that knows its UTC offset. The values are wall-clock times at this offset."""
    zone: str | None = None
    """For a datetime in a named zone. The values are instants, in a Polars column that has this zone."""
    unit: Literal["us", "ns"] = "us"
    """The finest part of a datetime or duration. Only a source that has nanoseconds gives them."""
    precision: int = 0
    """How many digits a decimal has, of which `scale` follow the point."""
    scale: int = 0
    item: Type | None = None
    """What a list holds."""
    fields: tuple[tuple[str, Type], ...] = ()
    """What a struct holds."""
    is_map: bool = False
    """For a list of `key` and `value` structs that was a map in its source. It is written as a map again."""

    @classmethod
    def from_message(cls, packed: tuple[Any, ...]) -> Type:
        """Restore a type from the plain tuple that `read_message` gives for it."""
        type = cls(*packed)
        fields = tuple((name, cls.from_message(field)) for name, field in type.fields)
        return type._replace(item=type.item and cls.from_message(type.item), fields=fields)

    def __str__(self) -> str:
        match self.kind:
            case "decimal":
                return f"decimal({self.precision},{self.scale})"
            case "list":
                return f"list of {self.item}"
            case "struct":
                return f"struct({', '.join(f'{name}: {type}' for name, type in self.fields)})"
        place = f" in {self.zone}" if self.zone else "" if self.offset_min is None else " with offset"
        return self.kind + ("(ns)" if self.unit == "ns" else "") + place

    @property
    def is_number(self) -> bool:
        return self.kind in ("int", "float", "decimal")

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "datetime")

    @property
    def is_instant(self) -> bool:
        """Whether it is a datetime with an offset or a zone."""
        return self.offset_min is not None or self.zone is not None

    @property
    def is_nested(self) -> bool:
        return self.kind in ("list", "struct")

    @property
    def is_ordered(self) -> bool:
        return self.kind not in ("bytes", "json", "list", "struct")

    @property
    def is_string(self) -> bool:
        """Whether Polars holds the values as strings."""
        return self.kind in ("str", "uuid", "json")

    @property
    def dtype(self) -> pl.DataType:
        """The Polars type that holds such values."""
        match self.kind:
            case "decimal":
                return pl.Decimal(self.precision, self.scale)
            case "datetime":
                return pl.Datetime(self.unit, self.zone)
            case "duration":
                return pl.Duration(self.unit)
            case "list":
                assert self.item
                return pl.List(self.item.dtype)
            case "struct":
                return pl.Struct({name: type.dtype for name, type in self.fields})
        dtype: pl.DataType = getattr(pl, _DTYPE_NAMES[self.kind])()
        return dtype


INT, FLOAT, STR, BOOL = Type("int"), Type("float"), Type("str"), Type("bool")
DATE, DATETIME, TIME, DURATION = Type("date"), Type("datetime"), Type("time"), Type("duration")
UTC_DATETIME = Type("datetime", 0)
BYTES, UUID, JSON = Type("bytes"), Type("uuid"), Type("json")


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", precision=precision, scale=scale)


UNSIGNED = decimal(20, 0)
"""Holds unsigned 64-bit integers. JSON has these as numbers, and other decimals as strings."""


def list_of(item: Type) -> Type:
    return Type("list", item=item)


def struct_of(fields: Mapping[str, Type]) -> Type:
    return Type("struct", fields=tuple(fields.items()))


def map_of(key: Type, value: Type) -> Type:
    return Type("list", item=struct_of({"key": key, "value": value}), is_map=True)


def in_zone(zone: str, unit: Literal["us", "ns"] = "us") -> Type:
    """The type of datetimes in a named zone. UTC never changes its clocks, so it is held as an offset."""
    return Type("datetime", 0, unit=unit) if zone == "UTC" else Type("datetime", zone=zone, unit=unit)


def as_decimal(type: Type) -> Type:
    """The decimal type that holds every value of an int or a decimal."""
    return decimal(19, 0) if type == INT else type


def common_type(types: Iterable[Type]) -> Type | None:
    """The type in which values of all these can meet, other than text."""
    first, *others = every = list(dict.fromkeys(types))
    if not others:
        return first
    kinds = {type.kind for type in every}
    if kinds <= {"int", "decimal"}:
        scale = max(type.scale for type in every)
        whole = max(type.precision - type.scale for type in map(as_decimal, every))
        return decimal(min(whole + scale, MAX_DIGITS), scale)
    if all(type.is_number for type in every):
        return FLOAT
    if all(type._replace(unit=first.unit) == first for type in others):
        return first._replace(unit="ns")
    if all(type.is_instant for type in every) and any(type.zone for type in every):
        return in_zone("UTC", "ns" if any(type.unit == "ns" for type in every) else "us")
    return None


NAMES = ("int", "float", "decimal", "str", "bool", "date", "datetime", "time", "duration", "bytes", "uuid", "json")
"""The types that a job can ask for by name."""
ALIASES = {
    "integer": "int",
    "double": "float",
    "number": "float",
    "numeric": "decimal",
    "string": "str",
    "text": "str",
    "boolean": "bool",
    "timestamp": "datetime",
}
ANY_DECIMAL = Type("decimal")
"""What a bare `decimal` names. A cast settles its digits from the column."""


def parse_type(text: str) -> Type:
    """Read a type as a job names it, such as `int` or `decimal(18,2)`. Raises ValueError if it names none."""
    name = text.strip().lower()
    if digits := re.fullmatch(r"(?:decimal|numeric) *\( *(\d+) *(?:, *(\d+) *)?\)", name, re.ASCII):
        precision, scale = int(digits[1]), int(digits[2] or 0)
        if not max(scale, 1) <= precision <= MAX_DIGITS:
            raise ValueError(f"{text!r} must have 1 to {MAX_DIGITS} digits, and no more than that after the point")
        return decimal(precision, scale)
    if re.fullmatch(r"(?:decimal|numeric) *\( *\d+", name):
        raise ValueError(f"{text!r} is cut short. Within braces, YAML needs quotes around 'decimal(18,2)'")
    kind: Any = ALIASES.get(name, name)
    if kind not in NAMES:
        raise ValueError(f"{text!r} is not a type. {did_you_mean(name, NAMES)}")
    return Type(kind)
