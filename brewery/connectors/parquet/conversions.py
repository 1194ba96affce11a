"""Turns the plain values that Polars decodes into those of our types, and finds the values that no type holds."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

from brewery.connectors.parquet.fields import INT64_MAX, MAX_DAYS, PER_DAY, Field
from brewery.lazy import pl
from brewery.schema import STR, casts, nested

JULIAN_1970 = 2_440_588
_AS_DECODED = ("BOOLEAN", "STRING", "ENUM", "JSON", "BYTES", "BSON", "GEOMETRY", "GEOGRAPHY")


class Unreadable(ValueError):
    def __init__(self, reason: str, index: int | None = None) -> None:
        super().__init__(reason)
        self.index = index
        """The place of the first such value among those of its leaf."""


def convert(values: pl.Series, field: Field, *, is_proved: bool = False) -> pl.Series:
    """`is_proved` is whether statistics show that the values are within the field's limits."""
    values = values.alias("")  # Polars would take a name such as `^a$` for a pattern.
    match field.kind:
        case _ if all(leaf.kind in _AS_DECODED for leaf in field.leaves()):
            return values
        case "LIST" | "STRUCT" if all(leaf.kind in (*_AS_DECODED, "INT") for leaf in field.leaves()):
            pass
        case "LIST":
            return nested.with_items(values, lambda items: convert(items, field.children[0]))
        case "STRUCT":
            children = {child.name: child for child in field.children}
            return nested.with_fields(values, lambda name, each: convert(each, children[name]))
        case "FLOAT" | "DOUBLE":
            return casts.from_polars(values)
        case "FLOAT16":
            wide = values.cast(pl.Float64).fill_nan(None)
            shortest = {each: _shortest_half(each) for each in wide.unique().drop_nulls() if each}
            return wide.replace(shortest) if shortest else wide
        case "UUID":
            return values.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        case "DECIMAL" if field.is_raw_decimal:
            texts = [None if each is None else _decimal_text(each, field.scale) for each in values]
            values = pl.Series(texts, dtype=pl.String)
        case "DATE" | "TIME" | "TIMESTAMP" | "DURATION":
            values = _counts(values, field, is_proved)
        case "INT96":
            values = _from_int96(values)
        case "INTERVAL":
            values = _from_intervals(values, field)
    return values if values.dtype == (dtype := field.type.dtype) else values.cast(dtype)


def needs_widening(values: pl.Series, field: Field) -> bool:
    """Whether a column has INT96 timestamps that nanoseconds cannot reach, or intervals that are no durations."""
    for leaf, own in zip(field.leaves(), _leaves(values), strict=True):
        if leaf.kind == "INT96" and own.to_physical().max() == INT64_MAX:
            return True
        if leaf.kind == "INTERVAL":
            months, days, _ = _interval_parts(own)
            if (months > 0).any() or (days > MAX_DAYS).any():
                return True
    return False


def _leaves(values: pl.Series) -> Iterator[pl.Series]:
    values = values.alias("")
    if values.dtype == pl.Struct:
        for field in values.struct.unnest():
            yield from _leaves(field)
    elif values.dtype == pl.List:
        yield from _leaves(values.explode(empty_as_null=False, keep_nulls=False))
    else:
        yield values


def _counts(counts: pl.Series, field: Field, is_proved: bool) -> pl.Series:
    """The counts in the unit of the field's type."""
    assert field.limits
    low, high = field.limits
    if not is_proved and not all(low <= end <= high for end in (counts.min(), counts.max()) if isinstance(end, int)):
        counts = counts.cast(pl.Int64)
        if field.kind == "DURATION":
            counts = counts.replace(-INT64_MAX - 1, None)  # That is pandas' NaT.
        if (outside := ~counts.is_between(low, high)).any():
            reason = f"a {field.type.kind} is infinite, or out of the range of its type"
            is_time = field.kind == "TIME"
            raise Unreadable("a time of day is negative, or 24 hours or more" if is_time else reason, outside.arg_max())
    if field.kind == "DATE":
        return counts if field.unit == "d" else counts // PER_DAY[field.unit]
    factor = PER_DAY["ns" if field.kind == "TIME" else field.type.unit] // PER_DAY[field.unit]
    return counts if factor == 1 else counts.cast(pl.Int64) * factor


def _from_int96(values: pl.Series) -> pl.Series:
    """Polars gives nanoseconds, or else the bytes: eight count the nanoseconds of the day, and four the Julian day."""
    if values.dtype != pl.Binary:
        counts = values.to_physical()
        if counts.max() == INT64_MAX:
            raise Unreadable("a datetime is out of the range of nanoseconds", counts.arg_max())
        return counts
    nanoseconds = values.bin.slice(0, 8).bin.reinterpret(dtype=pl.Int64)
    days = values.bin.slice(8, 4).bin.reinterpret(dtype=pl.Int32).cast(pl.Int64) - JULIAN_1970
    if (finer := nanoseconds % 1000 != 0).any():
        reason = "it has both nanoseconds and years outside 1677 to 2262, which no type holds together"
        raise Unreadable(reason, finer.arg_max())
    if (far := days.abs() > MAX_DAYS).any():
        raise Unreadable("a datetime is more than 260,000 years away", far.arg_max())
    return days * PER_DAY["us"] + nanoseconds // 1000


def _interval_parts(values: pl.Series) -> list[pl.Series]:
    """The months, days and milliseconds."""
    return [values.bin.slice(start, 4).bin.reinterpret(dtype=pl.UInt32).cast(pl.Int64) for start in (0, 4, 8)]


def _from_intervals(values: pl.Series, field: Field) -> pl.Series:
    months, days, milliseconds = _interval_parts(values)
    if field.type != STR:
        return days * PER_DAY["us"] + milliseconds * 1000
    fraction = ("." + (milliseconds % 1000).cast(pl.String).str.zfill(3)).str.strip_chars_end("0").str.strip_suffix(".")
    seconds = (milliseconds // 1000).cast(pl.String) + fraction
    return "P" + months.cast(pl.String) + "M" + days.cast(pl.String) + "DT" + seconds + "S"


def _decimal_text(data: bytes, scale: int) -> str:
    return f"{Decimal(f'{int.from_bytes(data, signed=True)}e-{scale}'):f}"


def _shortest_half(value: float) -> float:
    """The number with the fewest digits that a 16-bit float would store as this value."""
    for digits in range(1, 6) if math.isfinite(value) and not value.is_integer() else ():
        with suppress(OverflowError):
            if struct.pack("e", short := float(f"{value:.{digits}g}")) == struct.pack("e", value):
                return short
    return value
