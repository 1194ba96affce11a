"""The reverse of `conversions`: turns our values into the plain ones that a field stores, if it can hold them."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from brewery.connectors.parquet import arrow_schema as arrow
from brewery.connectors.parquet.conversions import JULIAN_1970, convert
from brewery.connectors.parquet.fields import INT64_MAX, PER_DAY, Field, Physical
from brewery.errors import shorten
from brewery.lazy import pl
from brewery.ops.series import as_int64
from brewery.schema import Type, casts, nested, times

_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_INTERVAL = r"P(?:(\d+)M)?(?:(\d+)D)?(?:T(\d+(?:\.\d{1,3})?)S)?"
_ENUM_KEYS = (b"_PL_ENUM_VALUES", b"_PL_ENUM_VALUES2")


def can_store(type: Type, field: Field) -> bool:
    """Whether such values mean the same as the field's. Each must still be checked."""
    own = field.type
    if type.kind == own.kind == "list":
        assert type.item
        return can_store(type.item, field.children[0])
    if type.kind == own.kind == "struct":
        types = dict(type.fields)
        return list(types) == list(dict(own.fields)) and all(
            can_store(types[each.name], each) for each in field.children
        )
    if type.kind == own.kind:
        return type.is_instant == own.is_instant or field.kind == "INT96"
    is_text = type.is_string and (own.is_string or field.kind == "INTERVAL")
    return is_text or (type.is_number and (own.is_number or field.kind == "DECIMAL"))


def store(values: pl.Series, type: Type, field: Field) -> pl.Series:
    """Raises ValueError, with the rest of a sentence, for a value that would be changed."""
    values = values.alias("")
    if type == field.type and all(map(is_stored_as_held, field.leaves())):
        return values
    if item := type.item:
        return nested.with_items(values, lambda items: store(items, item, field.children[0]))
    if type.kind == "struct":
        types, children = dict(type.fields), {child.name: child for child in field.children}
        return nested.with_fields(values, lambda name, each: store(each, types[name], children[name]))
    stored = _stored(values, type, field)
    if stored.null_count() > values.null_count() and len(lost := _lost(values, type, stored)):
        raise ValueError(f"{_describe(field)}, which cannot hold {shorten(lost[0])}")
    return stored


def no_values(field: Field, rows: int) -> pl.Series:
    return store(pl.Series(dtype=field.type.dtype).clear(rows), field.type, field)


def with_maps(values: pl.Series, field: Field) -> pl.Series:
    """Polars lays out a map otherwise than a list of structs."""

    def dtype_of(dtype: Any, field: Field) -> pl.DataType:
        if field.kind == "STRUCT":
            pairs = zip(dtype.fields, field.children, strict=True)
            return pl.Struct({each.name: dtype_of(each.dtype, child) for each, child in pairs})
        if field.kind != "LIST":
            return dtype  # type: ignore[no-any-return]
        item: Any = dtype_of(dtype.inner, field.children[0])
        return pl.Map(*(each.dtype for each in item.fields)) if field.type.is_map else pl.List(item)

    return values.cast(dtype_of(values.dtype, field)) if field.children else values


def is_stored_as_held(leaf: Field) -> bool:
    if leaf.kind in ("STRING", "JSON", "ENUM"):
        return _categories(leaf) is None
    return leaf.kind in ("BOOLEAN", "DOUBLE") or (leaf.kind, leaf.bits) == ("INT", 64)


def _lost(values: pl.Series, type: Type, stored: pl.Series) -> pl.Series:
    """Blank text is a missing value in any other type."""
    texts = casts.to_text(values.filter(stored.is_null()).drop_nulls(), type)
    return texts if stored.dtype == pl.String else texts.filter(texts != "")


def _stored(values: pl.Series, type: Type, field: Field) -> pl.Series:
    """A value that does not fit becomes null."""
    if field.kind == "INTERVAL":
        return _packed(values if type.is_string else values.to_physical(), lambda each: _interval(each, type))
    if field.kind == "INT96":
        return _packed(times.to_utc(values, type).to_physical(), lambda count: _int96(count, type))
    if field.unit:
        return _counts(values, type, field)
    if field.is_raw_decimal:
        return _packed(casts.to_text(values, type), lambda text: _decimal(text, field))
    values, _ = casts.convert(values, type, field.type, exact=True)
    match field.kind:
        case "INT" | "UINT":
            return values.cast(getattr(pl, f"{'U' * (field.kind == 'UINT')}Int{field.bits}"), strict=False)
        case "FLOAT" | "FLOAT16":
            narrow = values.cast(pl.Float32 if field.kind == "FLOAT" else pl.Float16)
            return _where(narrow, (narrow.cast(pl.Float64) == values) | (convert(narrow, field) == values))
        case "UUID":
            return values.str.replace_all("-", "", literal=True).str.decode("hex", strict=False)
        case "NULL":
            return pl.Series(dtype=pl.Int32).extend_constant(None, len(values))
    if values.dtype == pl.Binary and field.length:
        return _where(values, values.bin.size() == field.length)
    categories = _categories(field)
    return values if categories is None else _where(values, values.is_in(categories))


def _where(values: pl.Series, fits: pl.Series) -> pl.Series:
    return values if fits.all() else values.zip_with(fits.fill_null(True), values.clear(1))


def _counts(values: pl.Series, type: Type, field: Field) -> pl.Series:
    counts = as_int64(times.to_utc(values, type) if type.offset_min else values)
    held = PER_DAY[{"date": "d", "time": "ns"}.get(type.kind, type.unit)]
    if (step := held // PER_DAY[_finest_unit(field)]) > 1:
        counts = _where(counts, counts % step == 0)
    if (factor := PER_DAY[field.unit] // held) > 1:
        counts = _where(counts, counts.abs() <= INT64_MAX // factor) * factor
    elif not factor:
        counts //= held // PER_DAY[field.unit]
    return counts.cast(pl.Int32 if field.physical == Physical.INT32 else pl.Int64, strict=False)


def _finest_unit(field: Field) -> str:
    """Parquet has no seconds, so Arrow stores them as milliseconds."""
    hint = field.arrow
    return "s" if hint and hint.id in (arrow.TIME, arrow.TIMESTAMP) and hint.parameters[0] == 0 else field.unit


def _packed(values: pl.Series, pack: Callable[[Any], bytes]) -> pl.Series:
    """These types are rare, so each value is packed by itself."""

    def packed() -> Iterator[bytes | None]:
        for value in values:
            try:
                yield None if value is None else pack(value)
            except (ValueError, OverflowError, struct.error):
                yield None

    return pl.Series(list(packed()), dtype=pl.Binary)


def _whole(number: Fraction) -> int:
    if number.denominator > 1:
        raise ValueError(number)
    return int(number)


def _interval(value: str | int, type: Type) -> bytes:
    if isinstance(value, int):
        milliseconds = _whole(Fraction(value * PER_DAY["ms"], PER_DAY[type.unit]))
        return struct.pack("<3I", 0, *divmod(milliseconds, PER_DAY["ms"]))
    if not (found := re.fullmatch(_INTERVAL, value)):
        raise ValueError(value)
    months, days, seconds = found.groups("0")
    return struct.pack("<3I", int(months), int(days), _whole(Fraction(seconds) * 1000))


def _int96(count: int, type: Type) -> bytes:
    days, rest = divmod(count, PER_DAY[type.unit])
    return struct.pack("<qi", rest * PER_DAY["ns"] // PER_DAY[type.unit], days + JULIAN_1970)


def _decimal(text: str, field: Field) -> bytes:
    digits = _whole(Fraction(text) * 10**field.scale)
    if field.type.precision and abs(digits) >= 10**field.type.precision:
        raise ValueError(text)
    return digits.to_bytes(field.length or digits.bit_length() // 8 + 1, signed=True)


def _categories(field: Field) -> list[str] | None:
    """The values of one of Polars' enums, which it lists as in `3;ale5;stout`."""
    listed = next((value for key, value in field.arrow.metadata if key in _ENUM_KEYS), None) if field.arrow else None
    if listed is None:
        return None
    categories, at = [], 0
    while at < len(listed):
        start = listed.index(b";", at) + 1
        at = start + int(listed[at : start - 1])
        categories.append(listed[start:at].decode())
    return categories


def _describe(field: Field) -> str:
    if field.unit in _UNIT_NAMES:
        return f"whole {_UNIT_NAMES[_finest_unit(field)]}"
    if _categories(field) is not None:
        return "an enum"
    if field.kind == "BYTES":
        return f"{field.length} bytes"
    return str(field.type) if field.type.precision and field.kind == "DECIMAL" else f"{field.kind}{field.bits or ''}"
