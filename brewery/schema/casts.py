"""Conversions between column types. One that would change a value flags its row instead."""

from __future__ import annotations

import json
import math
from itertools import islice
from typing import Any

from brewery import native
from brewery.lazy import pl
from brewery.native import Notation
from brewery.schema import BOOL, BYTES, DATE, DATETIME, DURATION, FLOAT, INT, STR, TIME, Column, Schema, Type, decimal

Converted = tuple["pl.Series", "pl.Series | None"]
"""The new values, null where the old ones were bad; and which rows those are, if any."""

_NUMERIC = {"int", "float", "bool"}
_DAYS_IN_400_YEARS = 146_097


def notation_of(target: Type) -> Notation:
    """How Brewery itself writes a type."""
    return Notation(target.kind, offset_min=target.offset_min)


def can_convert(source: Type, target: Type) -> bool:
    kinds = {source.kind, target.kind}
    if source == target or not target.is_basic:
        return source == target
    if not source.is_basic:
        return target in (STR, in_microseconds(source)) or (target.is_number and source.dtype.is_numeric())
    if kinds == {"datetime"}:
        return (source.offset_min is None) == (target.offset_min is None)
    return "str" in kinds or kinds <= _NUMERIC or (source.is_time and target.is_time)


def convert(values: pl.Series, source: Type, target: Type, *, exact: bool = False) -> Converted:
    """Convert where `can_convert` allows it. An int becomes the nearest float, unless the result must be `exact`."""
    if source == target:
        return values, None
    if target == in_microseconds(source):
        return _flag(from_polars(values.dt.cast_time_unit("us")), (values.to_physical() % 1000 != 0).fill_null(False))
    if target == STR or not source.is_basic:
        return convert(to_text(values, source), STR, target)
    if source == STR:
        return unpack(native.parse_column(values.rechunk(), notation_of(target).native()))
    if source.kind == target.kind:
        assert source.offset_min is not None and target.offset_min is not None
        return _shift(values, target.offset_min - source.offset_min), None

    converted = values.cast(target.dtype, strict=False)
    if target == FLOAT:
        return _flag(converted, rounded(values)) if exact and may_be_rounded(converted) else (converted, None)
    return _flag(converted, converted.cast(source.dtype, strict=False).ne_missing(values))


def may_be_rounded(floats: pl.Series) -> bool:
    """Whether any value is so large that some integers near it have no exact float."""
    return any(isinstance(bound, float) and abs(bound) >= 2**53 for bound in (floats.min(), floats.max()))


def rounded(ints: pl.Series) -> pl.Series:
    """Flag the integers that no float holds exactly."""
    return ints.cast(pl.Float64).cast(pl.Int128).ne_missing(ints.cast(pl.Int128))


def with_far_years(texts: pl.Series, type: Type) -> pl.Series:
    """Read times that Brewery has printed, also outside the years 1 to 9999, which the codec refuses as mistakes."""
    assert type.is_time, "Brewery can read back whatever else it prints"
    years = texts.str.extract(r"^-?\d+", 0).cast(pl.Int64)
    cycles = years // 400 - 5  # The calendar repeats every 400 years.
    near = (years - cycles * 400).cast(pl.String) + texts.str.replace(r"^-?\d+", "")
    values, bad = convert(near, STR, type)
    assert bad is None
    cycle = _DAYS_IN_400_YEARS * (1 if type == DATE else 86_400_000_000)
    return (values.to_physical() + cycles * cycle).cast(values.dtype)


def _flag(converted: pl.Series, bad: pl.Series) -> Converted:
    return (converted.set(bad, None), bad) if bad.any() else (converted, None)


def in_microseconds(source: Type) -> Type | None:
    """For a timestamp in nanoseconds, the datetime that it casts to where no digit is lost."""
    is_timestamp = not source.is_basic and isinstance(source.dtype, pl.Datetime)
    return type_of(pl.Datetime("us", source.foreign.time_zone)) if is_timestamp else None


def unpack(cast: native.Cast) -> Converted:
    return pl.Series(cast.values), None if cast.bad is None else pl.Series(cast.bad)


def to_text(values: pl.Series, source: Type) -> pl.Series:
    """Values as a CSV file holds them. Lists and objects become JSON, and bytes become hexadecimal."""
    if source == STR:
        return values
    if source.is_basic:
        return pl.Series(native.print_column(values.rechunk(), source.offset_min))
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype.is_nested():
        encode = json.JSONEncoder(ensure_ascii=False).encode
        return pl.Series([None if value is None else encode(value) for value in _for_json(values)], dtype=pl.String)
    if values.dtype == pl.Duration:
        return values.dt.to_string("iso")
    if values.dtype == pl.Time:
        return values.dt.to_string("%T%.f")
    return values.cast(pl.String)


def _for_json(values: pl.Series) -> list[Any]:
    """Python's lists and dicts, in which a value that JSON lacks is the text that it would be in a column."""
    values = values.alias("")
    if values.dtype == pl.Map:
        maps = _for_json(values.map.entries())
        return [None if pairs is None else {_key(pair["key"]): pair["value"] for pair in pairs} for pairs in maps]
    if values.dtype == pl.Struct:
        fields = {field.name: _for_json(field) for field in values.struct.unnest()}
        missing = enumerate(values.is_null())
        return [None if absent else {name: field[row] for name, field in fields.items()} for row, absent in missing]
    if values.dtype in (pl.List, pl.Array):
        lists = values.arr.to_list() if values.dtype == pl.Array else values
        items = iter(_for_json(lists.explode(empty_as_null=False, keep_nulls=False)))
        return [None if length is None else list(islice(items, length)) for length in lists.list.len()]
    type, values = type_of(values.dtype), from_polars(values)
    return (values if values.dtype.is_integer() or type in (FLOAT, BOOL) else to_text(values, type)).to_list()


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key, ensure_ascii=False)


def type_of(dtype: pl.DataType) -> Type:
    """The type that holds every value of a Polars type exactly."""
    if isinstance(dtype, pl.Datetime) and dtype.time_unit != "ns":
        return Type("datetime", 0) if dtype.time_zone else DATETIME
    if dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32):
        return INT
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return STR
    if dtype.is_float():
        return FLOAT
    if isinstance(dtype, pl.Decimal):
        return decimal(dtype.precision, dtype.scale)
    named = (type for type in (BOOL, DATE, TIME, DURATION, BYTES) if type.dtype == dtype)
    return next(named, Type("other", foreign=dtype))


def schema_of(dtypes: pl.Schema) -> Schema:
    return {name: Column(type_of(dtype)) for name, dtype in dtypes.items()}


def from_polars(values: pl.Series) -> pl.Series:
    """Bring a column from outside into the form that `type_of` names."""
    values = values.alias("")  # Polars would read a name such as `^a$` as a pattern.
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone and values.dtype.time_unit != "ns":
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    values = values.cast(type_of(values.dtype).dtype)
    # Any NaN shows in the sum, and summing is far quicker than replacing NaNs.
    return values.fill_nan(None) if values.dtype == pl.Float64 and math.isnan(values.sum()) else values


def to_polars(values: pl.Series, source: Type) -> pl.Series:
    """A column as the world outside expects it: a datetime with an offset becomes an instant in UTC."""
    if source.offset_min is None:
        return values
    return _shift(values, -source.offset_min).dt.replace_time_zone("UTC")


def _shift(values: pl.Series, minutes: int) -> pl.Series:
    return (values.to_physical() + minutes * 60_000_000).cast(values.dtype)


def fits(text: str, target: Type) -> bool:
    """Whether a value from a manifest casts to this type. It does not load Polars."""
    if target == STR or not target.is_basic:
        return target == STR
    cast = native.parse_strings([text], notation_of(target).native())
    return cast.values.null_count == 0
