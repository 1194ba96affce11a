"""Corrects the columns that Polars would misread, and finds the values that no type here can hold.

For some columns, Polars is given an edited schema and decodes plain numbers or bytes, which `convert` then finishes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from brewery.connectors.parquet.footer import ElementField, Physical, ThriftField
from brewery.connectors.parquet.logical_types import is_int96, logical_type, unannotated
from brewery.connectors.parquet.thrift import I32, Struct
from brewery.lazy import pl

Conversion = Literal["uuid", "json", "date", "timedelta", "int96"]

INT64_MAX = 2**63 - 1
"""What Polars gives for an INT96 timestamp that nanoseconds cannot reach, and what DuckDB stores for `infinity`."""
_BY_TYPE: dict[str, Conversion] = {"UUID": "uuid", "JSON": "json", "DATE": "date"}
_UTF8 = 0
_JULIAN_1970 = 2_440_588
_DAY_MS = 86_400_000
_MAX_DAYS = 95_000_000
"""About 260,000 years either side of 1970, which is as far as Polars' calendar goes."""
_LIMITS = {"ms": _MAX_DAYS * _DAY_MS, "us": _MAX_DAYS * _DAY_MS * 1000, "ns": INT64_MAX - 1}


def conversion_of(field: ThriftField, *, is_timedelta: bool, is_far: bool) -> Conversion | None:
    """`is_far` is whether the column has timestamps outside the years 1677 to 2262."""
    if not field.is_flat:
        return None
    type = logical_type(field.elements[0])
    if is_timedelta and type == "TIME(us)":
        return "timedelta"
    return "int96" if is_far and type == "INT96" else _BY_TYPE.get(type)


def for_polars(element: Struct, conversion: Conversion | None) -> Struct:
    """The element that Polars should decode."""
    if logical_type(element) in ("JSON", "ENUM"):
        return unannotated(element) | {ElementField.CONVERTED: (I32, _UTF8)}
    if conversion == "int96" and is_int96(element):
        return element | {ElementField.TYPE: (I32, Physical.FIXED_BYTES), ElementField.LENGTH: (I32, 12)}
    return unannotated(element) if conversion == "timedelta" else element


def convert(values: pl.Series, conversion: Conversion | None) -> pl.Series:
    """Raises ValueError if a value would be changed."""
    if conversion is None:
        return values
    values = values.alias("")  # Polars would take a name such as `^a$` for a pattern.
    if isinstance(values.dtype, pl.BaseExtension):
        values = values.ext.storage()
    match conversion:
        case "uuid":
            return values.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        case "date":  # Arrow's `date64` comes as a timestamp.
            return values.cast(pl.Date)
        case "timedelta":  # The least number is pandas' NaT.
            return values.replace(-INT64_MAX - 1, None).cast(pl.Duration("us"))
        case "int96":
            return _from_int96(values)
    return values


def leaves(values: pl.Series) -> Iterator[pl.Series]:
    """The plain values within lists, maps and structs."""
    values = values.alias("")
    if values.dtype == pl.Map:
        yield from leaves(values.map.entries())
    elif values.dtype == pl.Struct:
        for field in values.struct.unnest():
            yield from leaves(field)
    elif values.dtype in (pl.List, pl.Array):
        yield from leaves(values.explode(empty_as_null=False, keep_nulls=False))
    else:
        yield values


def first_outside_calendar(values: pl.Series) -> int | None:
    """The index of the first date or timestamp that is infinite, or too far off to be written as one."""
    if values.dtype != pl.Date and not isinstance(values.dtype, pl.Datetime):
        return None
    limit = _LIMITS[values.dtype.time_unit] if isinstance(values.dtype, pl.Datetime) else _MAX_DAYS
    numbers = values.to_physical()
    if all(abs(bound) <= limit for bound in (numbers.min(), numbers.max()) if isinstance(bound, int)):
        return None
    return (~numbers.is_between(-limit, limit)).arg_max()


def _from_int96(values: pl.Series) -> pl.Series:
    """Eight bytes count the nanoseconds of the day, and four give the Julian day."""
    nanoseconds = values.bin.slice(0, 8).bin.reinterpret(dtype=pl.Int64)
    days = values.bin.slice(8, 4).bin.reinterpret(dtype=pl.Int32).cast(pl.Int64) - _JULIAN_1970
    if (nanoseconds % 1000 != 0).any():
        raise ValueError("it has both nanoseconds and years outside 1677 to 2262, which no type holds together")
    if (days.abs() > _MAX_DAYS).any():
        raise ValueError("a timestamp is more than 260,000 years away")
    return (days * _DAY_MS * 1000 + nanoseconds // 1000).cast(pl.Datetime("us"))
