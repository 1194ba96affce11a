"""Finds the values that a field would index as something else. Brewers use this, so it must stay free of pydantic."""

from __future__ import annotations

import re
from ipaddress import ip_address

from brewery.connectors.elasticsearch.mapping import DATES, Json
from brewery.lazy import pl

_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_ISO = r"^\d{4}-\d\d-\d\d(T([01]\d|2[0-3])(:[0-5]\d){1,2}(\.\d{1,9})?(Z|[-+](0\d|1[0-7]):?([0-5]\d)?)?)?$"
_LAYOUT_CODES = {
    "basic_date": "yyyyMMdd",
    "yyyy": "%Y",
    "uuuu": "%Y",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
}
_DEFAULT_FORMAT = "strict_date_optional_time||epoch_millis"


def reads_iso(field: Json) -> bool:
    """Whether it is a date field with no layout of its own."""
    formats = field.get("format", _DEFAULT_FORMAT).split("||")
    named = [each for each in formats if not each.startswith("epoch_")]
    return field.get("type") in DATES and bool(named) and all("date_optional_time" in each for each in named)


def drops_silently(field: Json) -> bool:
    """Whether the server silently drops bad values of this field, and Brewery cannot tell which values are bad."""
    type = field.get("type", "")
    is_opaque = type.endswith(("point", "shape")) or (type in DATES and not reads_iso(field))
    return is_opaque and bool(field.get("ignore_malformed"))


def changed_by(field: Json, values: pl.Series) -> pl.Series:
    """The values that the field would round, misread or, under `ignore_malformed`, leave out."""
    type = field.get("type", "")
    if reads_iso(field):
        if values.dtype.is_temporal():
            return values.clear()
        # The server takes 20240131 for milliseconds since 1970. Only a count of the usual length is meant as one.
        digits = 10 if "epoch_second" in field.get("format", "") else 13
        texts = values.cast(pl.String)
        unfit = texts.str.contains(r"^-?[\d.]+$")
        if field.get("ignore_malformed"):
            unfit |= ~texts.str.contains(_ISO) | texts.str.head(10).str.to_date("%F", strict=False).is_null()
        return values.filter(unfit & ~texts.str.contains(rf"^\d{{{digits}}}$"))
    if type in DATES:
        return _misread_dates(field.get("format", "").split("||"), values)
    if type == "ip" and field.get("ignore_malformed"):
        return pl.Series([text for text in values.drop_nulls().unique().cast(pl.String) if not _is_address(text)])
    if type == "binary" and values.dtype == pl.String:  # Files hold bytes as hexadecimal, but the field takes base64.
        return values.filter(values.str.contains("^([0-9a-f]{2})+$"))
    if not values.dtype.is_numeric():
        return values.clear()
    numbers = values.cast(pl.Float64)
    if type in _BITS or type == "unsigned_long":
        limit = 1 << (_BITS.get(type, 65) - 1)
        low = -limit if type in _BITS else 0
        fits = values.cast(pl.Int128, strict=False).is_between(low, limit - 1).fill_null(False) & (numbers % 1 == 0)
    elif type == "scaled_float":
        scaled = numbers * float(field["scaling_factor"])
        fits = ((scaled - scaled.round()).abs() <= scaled.abs() * 1e-15) & (scaled.abs() < 2.0**63)
    elif type in ("float", "half_float"):
        held = numbers.cast(pl.Float32 if type == "float" else pl.Float16).cast(pl.Float64)
        fits = held == numbers
        for digits in range(1, 10):  # A fraction such as 0.1 fits if the field keeps all the digits that it has.
            fits |= (numbers % 1 != 0) & ((held.round_sig_figs(digits) - numbers).abs() <= numbers.abs() * 1e-15)
    elif type == "double" and values.dtype.is_integer():
        fits = numbers.cast(pl.Int128) == values.cast(pl.Int128)
    else:
        return values.clear()
    return values.filter(~fits & values.is_not_null())


def _misread_dates(formats: list[str], values: pl.Series) -> pl.Series:
    """The values that a date field with its own formats would take for another moment."""
    if values.dtype.is_temporal():  # These are sent with the month before the day.
        return values.drop_nulls() if any(re.match("[yu]+-d", each) for each in formats) else values.clear()
    epoch = next((each for each in formats if each.startswith("epoch_")), None)
    if not epoch:
        return values.clear()
    texts, digits = values.cast(pl.String), 10 if epoch == "epoch_second" else 13
    fewest = 1 if all(each.startswith("epoch_") for each in formats) else digits
    unfit = texts.str.contains(r"^-?[\d.]+$") & ~texts.str.contains(rf"^-?\d{{{fewest},{digits}}}(\.\d+)?$")
    for layout in formats[: formats.index(epoch)]:  # The server tries these first.
        for letters, code in _LAYOUT_CODES.items():
            layout = layout.replace(letters, code)
        if re.fullmatch(r"(%\w|\.)+", layout):
            unfit &= texts.str.to_date(layout, strict=False).is_null()
    return values.filter(unfit)


def _is_address(text: str) -> bool:
    try:
        return bool(ip_address(text))
    except ValueError:
        return False
