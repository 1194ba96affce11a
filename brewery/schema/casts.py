"""Conversions between column types. One that would change a value flags its row instead."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from functools import reduce
from operator import or_

from brewery import native
from brewery.errors import DataError, JobError
from brewery.lazy import pl
from brewery.native import Notation
from brewery.schema import nested, times
from brewery.schema.types import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    DURATION,
    FLOAT,
    INT,
    JSON,
    MAX_DIGITS,
    STR,
    TIME,
    UNSIGNED,
    UUID,
    Type,
    decimal,
    in_zone,
    list_of,
    map_of,
    struct_of,
)

Converted = tuple["pl.Series", "pl.Series | None"]
"""The new values, null where the old ones were bad; and which rows those are, if any."""

_UUID = r"^(?:urn:uuid:)?\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"


def is_parsed(type: Type) -> bool:
    """Whether the codec reads such values from text, so that they can have a notation."""
    return type.is_number or type.is_time or type == BOOL


def is_native(type: Type) -> bool:
    """Whether the codec itself prints such values, and reads them back from a cell."""
    return type.is_string or (is_parsed(type) and type.unit == "us" and not type.zone)


def notation_of(target: Type) -> Notation:
    """How Brewery itself writes a type that `is_native`."""
    if target.kind == "decimal":
        return Notation("decimal", precision=target.precision, scale=target.scale)
    kind = "str" if target.is_string else target.kind
    return Notation(kind, offset_min=target.offset_min, nanoseconds=target.unit == "ns")


def can_convert(source: Type, target: Type) -> bool:
    if source == target or target in (STR, JSON):
        return True
    if source in (STR, JSON):
        return not target.is_nested
    if source.item and target.item:
        return can_convert(source.item, target.item)
    if source.kind == target.kind == "struct":
        own, wanted = dict(source.fields), dict(target.fields)
        return list(own) == list(wanted) and all(map(can_convert, own.values(), wanted.values()))
    if source.kind == target.kind == "datetime":
        return source.is_instant == target.is_instant
    families = ({"int", "float", "decimal", "bool"}, {"date", "datetime"}, {"duration"})
    return any({source.kind, target.kind} <= family for family in families)


def convert(values: pl.Series, source: Type, target: Type, *, exact: bool = False) -> Converted:
    """Convert where `can_convert` allows it. A number becomes the nearest float, unless the result must be `exact`."""
    if source == target:
        return values, None
    values = values.alias("")
    if target == STR:
        return to_text(values, source), None
    if source in (STR, JSON):
        return _parse(values if source == STR else _unquoted(values), target)
    if target == JSON:
        texts = to_json(values, source)
        return _missing_are_bad(_valid_json(texts), values) if texts.str.contains("Infinity").any() else (texts, None)
    if source.is_nested:
        return _convert_nested(values, source, target, exact)
    if source.is_time or source.kind == "duration":
        return _convert_time(values, source, target)
    if target == FLOAT:
        return _to_float(values, source, exact)
    if source == FLOAT and target.kind == "decimal":
        return _missing_are_bad(_floats_as_decimals(values, target), values)
    if "decimal" in (source.kind, target.kind) and BOOL in (source, target):
        return _missing_are_bad(convert(convert(values, source, INT)[0], INT, target)[0], values)
    return _cast_exactly(values, target)


def _cast_exactly(values: pl.Series, target: Type) -> Converted:
    converted = values.cast(target.dtype, strict=False)
    return _flag(converted, converted.cast(values.dtype, strict=False).ne_missing(values))


def _convert_nested(values: pl.Series, source: Type, target: Type, exact: bool) -> Converted:
    if source.item and target.item:
        items, bad_items = convert(nested.items_of(values), source.item, target.item, exact=exact)
        converted = nested.with_items(values, lambda _: items)
        flaws = [] if bad_items is None else [nested.with_items(values, lambda _: bad_items).list.any()]
    else:
        own, wanted = dict(source.fields), dict(target.fields)
        fields = {
            name: convert(field, own[name], wanted[name], exact=exact)
            for name, field in nested.fields_of(values).items()
        }
        converted = nested.with_fields(values, lambda name, _: fields[name][0])
        flaws = [bad for _, bad in fields.values() if bad is not None]
    return _flag(converted, reduce(or_, flaws).fill_null(False)) if flaws else (converted, None)


def _convert_time(values: pl.Series, source: Type, target: Type) -> Converted:
    if source.is_instant and target.is_instant:
        utc, bad = _cast_exactly(times.to_utc(values, source), DATETIME._replace(unit=target.unit))
        return times.from_utc(utc, target), bad
    clock, _ = _cast_exactly(times.wall_clock(values, source), target._replace(zone=None))
    return _missing_are_bad(times.localize(clock, target)[0], values)


def _to_float(values: pl.Series, source: Type, exact: bool) -> Converted:
    floats = values.cast(pl.Float64)
    if source.kind != "decimal":
        return _flag(floats, rounded(values)) if exact and may_be_rounded(floats) else (floats, None)
    digits = values.to_physical()
    if source.scale <= 22 and all(
        abs(bound) < 10**15 for bound in (digits.min(), digits.max()) if isinstance(bound, int)
    ):
        return floats, None  # Polars divides two numbers that floats hold exactly, so the result is the nearest.
    floats, _ = _parse(to_text(values, source), FLOAT)
    return _flag(floats, _parse(to_text(floats, FLOAT), source)[0].ne_missing(values)) if exact else (floats, None)


def _floats_as_decimals(floats: pl.Series, target: Type) -> pl.Series:
    """Take each float at 15 significant digits, as PostgreSQL does, so that `3 * 19.95` is 59.85."""
    places = min(target.scale, 6)
    scaled = floats * 10.0**places
    digits = scaled.round()
    # Half a unit in the fifteenth digit is at least 5e-16 of the value, so these are clear without printing them.
    is_clear = ((scaled - digits).abs() <= digits.abs() * 3e-16) & (digits.abs() < 1e15)
    texts = digits.cast(pl.Int64, strict=False).cast(pl.String) + f"e-{places}"
    if len(rows := (~is_clear).arg_true()):
        printed = [repr(x) if x.is_integer() and abs(x) < 2**53 else f"{x:.15g}" for x in floats.gather(rows)]
        texts = texts.scatter(rows, printed)
    return _parse(texts, target)[0]


def _parse(texts: pl.Series, target: Type) -> Converted:
    """Read text in Brewery's own notation. A blank text is a missing value, unless it can stand for no bytes."""
    if is_parsed(target) and not target.zone:
        return unpack(native.parse_column(texts.rechunk(), notation_of(target).native()))
    texts = texts.str.strip_chars() if target == BYTES else texts.str.strip_chars().replace("", None)
    if target.zone:
        values = times.from_utc(_parse(texts, in_zone("UTC", target.unit))[0], target)
    elif target == TIME:
        values = times.parse_times(texts)
    elif target.kind == "duration":
        values = times.parse_durations(texts, target)
    elif target == BYTES:
        values = texts.str.replace(r"^(0x|\\x)", "").str.decode("hex", strict=False)
    elif target == UUID:
        values = texts.str.to_lowercase().str.extract(_UUID, 0).str.replace(_UUID, "$1-$2-$3-$4-$5")
    else:
        values = _valid_json(texts)
    return _missing_are_bad(values.alias(""), texts)


def _valid_json(texts: pl.Series) -> pl.Series:
    """The texts that are JSON, each on one line."""

    def is_valid(text: str) -> bool:
        try:
            json.loads(text, parse_int=str, parse_constant=int)  # `int` refuses NaN and Infinity.
        except (ValueError, RecursionError):
            return False
        return True

    # Polars finds nothing in `null` and in numbers beyond a float, so Python judges what is left.
    doubted = texts.filter(texts.str.json_path_match("$").is_null()).drop_nulls().unique()
    invalid = [text for text in doubted if not is_valid(text)]
    return (texts.set(texts.is_in(invalid).fill_null(False), None) if invalid else texts).str.replace_all(
        r"[\r\n]", " "
    )


def _unquoted(texts: pl.Series) -> pl.Series:
    """JSON values as plain text: a string without its quotes, and `null` as a missing value."""
    texts = texts.str.strip_chars().replace("null", None)
    is_string = texts.str.starts_with('"').fill_null(False)
    return texts.str.json_path_match("$").fill_null(texts).zip_with(is_string, texts) if is_string.any() else texts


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
    cycle = times.DAYS_IN_400_YEARS * (1 if type == DATE else 86_400_000_000)
    return (values.to_physical() + cycles * cycle).cast(values.dtype)


def _flag(converted: pl.Series, bad: pl.Series) -> Converted:
    return (converted.zip_with(~bad, converted.clear(1)), bad) if bad.any() else (converted, None)


def _missing_are_bad(converted: pl.Series, given: pl.Series) -> Converted:
    bad = converted.is_null() & given.is_not_null()
    return converted, bad if bad.any() else None


def unpack(cast: native.Cast) -> Converted:
    return pl.Series(cast.values), None if cast.bad is None else pl.Series(cast.bad)


def to_text(values: pl.Series, source: Type) -> pl.Series:
    """Values as a CSV file holds them. Lists and structs become JSON, and bytes become hexadecimal."""
    if source.is_string:
        return values
    if is_native(source):
        return pl.Series(native.print_column(values.rechunk(), source.offset_min))
    values = values.alias("")
    match source.kind:
        case "datetime":
            return times.print_datetimes(values, source)
        case "time":
            return values.dt.to_string("%T%.f")
        case "duration":
            return values.dt.to_string("iso")
        case "bytes":
            return values.bin.encode("hex")
    return to_json(values, source)


def to_json(values: pl.Series, source: Type) -> pl.Series:
    """Each value as a JSON text. A value that JSON lacks is a string, of the text that it has in a column."""
    values = values.alias("")
    if item := source.item:
        items = nested.with_items(values, lambda items: (_members if source.is_map else _or_null)(items, item))
        opening, closing = "{}" if source.is_map else "[]"
        return opening + items.list.join(", ") + closing
    if source.kind == "struct":
        fields = nested.fields_of(values)
        members = [
            f"{json.dumps(name, ensure_ascii=False)}: " + _or_null(fields[name], type) for name, type in source.fields
        ]
        inner = pl.concat_str(members, separator=", ") if members else pl.lit("")
        return pl.select(pl.when(values.is_not_null()).then("{" + inner + "}")).to_series().alias("")
    if source == BOOL:
        return values.cast(pl.String)
    texts = to_text(values, source)
    if source == FLOAT:
        return texts.str.replace("inf", "Infinity", literal=True)
    return texts if source in (INT, UNSIGNED, JSON) else _quoted(texts)


def _or_null(values: pl.Series, type: Type) -> pl.Series:
    return to_json(values, type).fill_null("null")


def _members(entries: pl.Series, type: Type) -> pl.Series:
    """The entries of maps, as members of JSON objects."""
    fields = nested.fields_of(entries)
    keys, values = (_or_null(fields[name], field) for name, field in type.fields)
    return keys.zip_with(keys.str.starts_with('"'), _quoted(keys)) + ": " + values


def _quoted(texts: pl.Series) -> pl.Series:
    members = texts.to_frame("v").to_struct().struct.json_encode()
    return members.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)


def type_of(dtype: pl.DataType | pl.datatypes.DataTypeClass) -> Type:
    """The type that holds every value of a Polars type exactly."""
    match dtype:
        case pl.Datetime():
            naive = DATETIME._replace(unit="ns" if dtype.time_unit == "ns" else "us")
            return in_zone(dtype.time_zone, naive.unit) if dtype.time_zone else naive
        case pl.Duration():
            return DURATION._replace(unit="ns" if dtype.time_unit == "ns" else "us")
        case pl.Decimal():
            return decimal(dtype.precision, dtype.scale)
        case pl.List() | pl.Array():
            return list_of(type_of(dtype.inner))
        case pl.Map():
            return map_of(type_of(dtype.key), type_of(dtype.value))
        case pl.Struct():
            return struct_of({field.name: type_of(field.dtype) for field in dtype.fields})
        case pl.BaseExtension():
            return type_of(dtype.ext_storage())
    if dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        return UNSIGNED if dtype == pl.UInt64 else decimal(MAX_DIGITS, 0)
    if dtype.is_numeric():
        return INT if dtype.is_integer() else FLOAT
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return STR
    for type in (BOOL, DATE, TIME, BYTES):
        if type.dtype == dtype:
            return type
    raise JobError(f"no type holds values of Polars' type {dtype}", hint="Convert them to text first.")


def from_polars(values: pl.Series) -> pl.Series:
    """Bring a column from outside into the form that `type_of` names."""
    values = values.alias("")  # Polars would read a name such as `^a$` as a pattern.
    dtype, held = values.dtype, type_of(values.dtype).dtype
    if dtype == held and "Float" not in repr(dtype):
        return values
    match dtype:
        case pl.BaseExtension():
            return from_polars(values.ext.storage())
        case pl.Map():
            return from_polars(values.map.entries())
        case pl.Array():
            return from_polars(values.arr.to_list())
        case pl.List():
            return nested.with_items(values, from_polars)
        case pl.Struct():
            return nested.with_fields(values, lambda _, field: from_polars(field))
        case pl.Datetime(time_zone="UTC"):
            values = values.dt.replace_time_zone(None)
        case pl.Float32():  # Its shortest text is what was meant: 19.99, and not 19.989999771118164.
            values = values.cast(pl.String)
    converted = values.cast(held, strict=False)
    if dtype != pl.Null and converted.null_count() > values.null_count():
        lost = values.filter(converted.is_null()).drop_nulls().to_physical()[0]
        raise DataError(f"the {str(dtype).lower()} value {lost} does not fit in {type_of(dtype)}")
    # Any NaN shows in the sum, and summing is far quicker than replacing NaNs.
    return converted.fill_nan(None) if held == pl.Float64 and math.isnan(converted.sum()) else converted


def to_polars(values: pl.Series, source: Type) -> pl.Series:
    """A column as the world outside expects it: a datetime with an offset becomes an instant in UTC."""
    if source.offset_min is not None:
        return times.to_utc(values, source).alias("").dt.replace_time_zone("UTC")
    if not _holds(source, lambda type: type.offset_min is not None or type.is_map):
        return values
    if item := source.item:
        lists = nested.with_items(values, lambda items: to_polars(items, item))
        if not source.is_map:
            return lists
        key, value = (outside_dtype(type) for _, type in item.fields)
        return lists.cast(pl.Map(key, value))
    types = dict(source.fields)
    return nested.with_fields(values, lambda name, field: to_polars(field, types[name]))


def outside_dtype(type: Type) -> pl.DataType:
    """The Polars type that `to_polars` gives."""
    return to_polars(pl.Series(dtype=type.dtype), type).dtype


def _holds(type: Type, test: Callable[[Type], bool]) -> bool:
    inner = [type.item] if type.item else [field for _, field in type.fields]
    return test(type) or any(_holds(each, test) for each in inner)


def fits(text: str, target: Type) -> bool:
    """Whether a value from a manifest casts to this type. For the usual types, it does not load Polars."""
    if target == STR or target.is_nested:
        return target == STR
    if is_native(target) and not target.is_string:
        return native.parse_strings([text], notation_of(target).native()).values.null_count == 0
    return not _parse(pl.Series([text]), target)[0].has_nulls()
