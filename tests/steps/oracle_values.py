"""The oracle's values: how each kind is read, printed and summed up, by Python's own `decimal` and `zoneinfo`.

A kind is a type's name, such as `decimal(20,2)` or `list of int`; `zoned` is a datetime in `ZONE`.
"""

import json
import math
import re
import statistics
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

BAD = object()
"""In place of a value that cannot be had. It makes its row a bad one."""
BOOLS = dict.fromkeys(["true", "1", "yes", "on"], True) | dict.fromkeys(["false", "0", "no", "off"], False)
COUNTS = ("count", "size", "nunique", "cumcount", "row_number", "rank", "dense_rank")
ZONE = "Europe/Berlin"
MICROSECOND = timedelta(microseconds=1)


class Hopeless(Exception):
    """The run must fail, even if it keeps rejects."""


class Json(str):
    __slots__ = ()


def family(kind):
    return re.match("[a-z]+", kind)[0]


def is_ordered(kind):
    return family(kind) not in ("bytes", "json", "list")


def scale_of(kind):
    return int(kind[:-1].partition(",")[2]) if family(kind) == "decimal" else 0


def decimal_kind(scale):
    return f"decimal(38,{scale})"


def half_up(number):
    return math.floor(abs(number) + Fraction(1, 2)) * (1 if number > 0 else -1)


def at_scale(number, scale):
    """Round an exact number to a decimal, with halves away from zero."""
    digits = half_up(Fraction(number) * 10**scale)
    return Decimal(f"{digits}e-{scale}") if abs(digits) < 10**38 else BAD


def printed(value):
    match value:
        case None:
            return ""
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case time():
            return value.isoformat("milliseconds" if value.microsecond and not value.microsecond % 1000 else "auto")
        case timedelta():
            return _iso(value)
        case tuple():
            return f"[{', '.join(map(_as_json, value))}]"
    return str(value)


def _iso(duration):
    size = abs(duration)
    seconds = f"{size.seconds % 60}.{size.microseconds:06}".rstrip("0").rstrip(".")
    parts = zip((size.seconds // 3600, size.seconds // 60 % 60, seconds), "HMS", strict=True)
    clock = "".join(f"{count}{unit}" for count, unit in parts if str(count) != "0") or ("" if size.days else "0S")
    return f"{'-' * (size != duration)}P{f'{size.days}D' if size.days else ''}{clock and 'T'}{clock}"


def _as_json(value):
    if isinstance(value, tuple | Json):
        return printed(value)
    return json.dumps(value if isinstance(value, int | float | None) else printed(value), ensure_ascii=False)


def checked(value):
    """A computed value as a column holds it."""
    if type(value) is int and not -(2**63) <= value < 2**63:
        return BAD
    return None if value == "" or value != value else value


def in_zone(moment):
    """The result has a fixed offset, since Python compares times within one zone by their clocks."""
    local = moment.astimezone(ZoneInfo(ZONE)) if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(ZONE))
    if not moment.tzinfo and local.utcoffset() != local.replace(fold=1).utcoffset():
        return BAD  # The clocks skip it or repeat it.
    return local.replace(tzinfo=timezone(local.utcoffset()))


def _duration(text):
    match = re.fullmatch(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?", text)
    if not match:
        raise ValueError(text)
    days, hours, minutes, seconds = (Fraction(part or 0) for part in match.groups()[1:])
    return int((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**6) * MICROSECOND * (-1 if match[1] else 1)


def _json(text):
    json.loads(text)
    return Json(text)


_READERS = {
    "int": int,
    "float": float,
    "bool": lambda text: BOOLS[text.lower()],
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "zoned": lambda text: in_zone(datetime.fromisoformat(text).astimezone(UTC)),
    "time": time.fromisoformat,
    "duration": _duration,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "json": _json,
}


def converted(value, kind):
    if value is None or kind == "str":
        return str(printed(value)) or None
    try:
        if family(kind) == "decimal":
            is_cut = type(value) is float and not (value.is_integer() and abs(value) < 2**53)
            number = Fraction(f"{value:.15g}" if is_cut else value)
            held = at_scale(number, scale_of(kind))
            return held if held == number else BAD
        if isinstance(value, str):
            return checked(_READERS[kind](value))
        if kind == "int":
            return checked(int(value)) if value == int(value) else BAD
        return {"float": float, "zoned": in_zone}[kind](value)
    except (KeyError, ValueError, OverflowError):
        return BAD


def plain_zero(value):
    return value + 0.0 if type(value) is float else value


def _exact(value):
    return value // MICROSECOND if isinstance(value, timedelta) else Fraction(value)


def _inexact(number, kind):
    return half_up(number) * MICROSECOND if kind == "duration" else at_scale(number, scale_of(kind))


def total(values, kind):
    if family(kind) in ("decimal", "duration"):
        return _inexact(sum(map(_exact, values)), kind)
    if kind != "float":
        return sum(values)
    if any(1e280 < abs(value) < math.inf for value in values):
        raise Hopeless
    return math.nan if {math.inf, -math.inf} <= set(values) else math.fsum(values)


def summary(func, values, kind):
    known = [value for value in values if value is not None]
    if func in ("size", "count", "nunique"):
        return len({"size": values, "count": known, "nunique": set(known)}[func])
    if func == "sum":
        return checked(plain_zero(total(known, kind)))
    if func == "list":
        return tuple(known)
    if not known:
        return None
    if func == "join":
        return ",".join(map(printed, known))
    if func in ("first", "last"):
        return known[0 if func == "first" else -1]
    if func in ("mean", "median") and family(kind) in ("decimal", "duration"):
        return _inexact(getattr(statistics, func)([Fraction(_exact(each)) for each in known]), result_kind(func, kind))
    if func == "mean":
        return checked(plain_zero(float(total(known, kind)) / len(known)))
    if func == "median":
        return checked(plain_zero(statistics.median(map(float, known))))
    return plain_zero({"min": min, "max": max}[func](known))


def running(func, values, kind):
    """At a missing value, the last result is repeated."""
    result, known = 0 if func == "cumcount" else None, []
    for value in values:
        if value is not None:
            known.append(value)
            if func == "cumsum" and kind == "float":
                result = (result or 0) + value
            else:
                result = summary(func.removeprefix("cum"), known, kind)
        yield checked(plain_zero(result))


def result_kind(func, kind):
    if func in COUNTS or (func.endswith("sum") and kind == "bool"):
        return "int"
    if family(kind) == "decimal" and func in ("sum", "cumsum", "mean", "median"):
        return decimal_kind(scale_of(kind) + (0 if "sum" in func else 6))
    if func in ("mean", "median") and kind != "duration":
        return "float"
    return {"list": f"list of {kind}", "join": "str"}.get(func, kind)
