"""The closed set of column types. A type is plain data, so the coordinator can plan without loading Polars."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from brewery.lazy import pl

MAX_DIGITS = 38
"""The most that a decimal holds."""

Kind = Literal[
    "int", "float", "decimal", "str", "bool", "date", "datetime", "time", "duration", "bytes", "uuid", "json", "list",
    "struct", "other",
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
    foreign: Any = None
    """For `other`, the Polars type of values that steps only pass on."""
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

    def __str__(self) -> str:
        match self.kind:
            case "decimal":
                return f"decimal({self.precision},{self.scale})"
            case "list":
                return f"list of {self.item}"
            case "struct":
                return f"struct({', '.join(f'{name}: {type}' for name, type in self.fields)})"
            case "other":
                return str(self.foreign).lower()
        if self.zone:
            return f"datetime in {self.zone}"
        return self.kind if self.offset_min is None else "datetime with offset"

    @property
    def is_number(self) -> bool:
        return self.kind in ("int", "float")

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "datetime")

    @property
    def is_basic(self) -> bool:
        """Whether the codec reads and prints such values itself."""
        return self.kind in ("int", "float", "str", "bool") or (self.is_time and self.unit == "us" and not self.zone)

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
        name = _DTYPE_NAMES.get(self.kind)
        dtype: pl.DataType = getattr(pl, name)() if name else self.foreign
        return dtype


INT, FLOAT, STR, BOOL = Type("int"), Type("float"), Type("str"), Type("bool")
DATE, DATETIME, TIME, DURATION = Type("date"), Type("datetime"), Type("time"), Type("duration")
BYTES, UUID, JSON = Type("bytes"), Type("uuid"), Type("json")


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", precision=precision, scale=scale)


def list_of(item: Type) -> Type:
    return Type("list", item=item)


def struct_of(fields: Mapping[str, Type]) -> Type:
    return Type("struct", fields=tuple(fields.items()))
