"""Quoted literals beside values that have no literal of their own, as in `ordered >= '2024-01-31'`."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone

from brewery.errors import JobError, shorten
from brewery.expr.tree import INT_MAX, Value, constant, ticks_of
from brewery.schema import DATE, DATETIME, TIME, Type

_FORMS = {
    "date": "'2024-01-31' or '2024-01-31 08:30:00'",
    "time": "'08:30' or '08:30:15'",
    "uuid": "its 32 hexadecimal digits",
    "bytes": "two hexadecimal digits for each byte",
}
KINDS = (*_FORMS, "datetime")


def read(text: str, beside: Type) -> Value:
    kind = "date" if beside.is_time else beside.kind
    try:
        if kind == "date":
            return _moment(text, beside)
        if kind == "time":
            return _time_of_day(text)
        if kind == "bytes":
            return constant(bytes.fromhex(text), beside)
        from uuid import UUID

        return constant(str(UUID(text)), beside)
    except (ValueError, OverflowError):
        noun = kind if kind == "bytes" else f"a {kind}"
        raise JobError(f"{shorten(text)} is not {noun}", hint=f"Write {_FORMS[kind]}.") from None


def with_offset(text: str, beside: Type) -> str:
    """A step's value for a column. As in an expression, an ISO time without an offset takes the column's."""
    if beside.is_instant and re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:]+(\.\d{1,6})?)?", text):
        with suppress(ValueError, OverflowError):
            local = _moment(text, beside)
            return str(local.value.replace(tzinfo=timezone(timedelta(minutes=local.type.offset_min or 0))))
    return text


def _time_of_day(text: str) -> Value:
    if not re.fullmatch(r"\d\d:\d\d(:\d\d([.,]\d{1,9})?)?", text):
        raise ValueError
    clock = constant(datetime.combine(datetime(1970, 1, 1), time.fromisoformat(text)), DATETIME)
    return constant(ticks_of(clock.value) * 1000 + _nanoseconds(text), TIME)


def _moment(text: str, beside: Type) -> Value:
    """An ISO date. Without an offset of its own, it takes the offset or zone of the value beside it."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ].+)?", text):
        raise ValueError
    when, is_date = datetime.fromisoformat(text), len(text) == len("2024-01-31")
    if is_date and not beside.is_instant:
        return constant(when.date(), DATE)
    if beside.zone and not when.tzinfo:
        when = _in_zone(when, beside.zone, is_date)
    own = when.utcoffset()
    offset_min = beside.offset_min if own is None else own // timedelta(minutes=1)
    value = constant(when.replace(tzinfo=None), DATETIME._replace(offset_min=offset_min))
    if (finer := _nanoseconds(text)) and abs(ticks := ticks_of(value.value) * 1000 + finer) <= INT_MAX:
        return constant(ticks, value.type._replace(unit="ns"))
    return value


def _in_zone(when: datetime, zone: str, is_date: bool) -> datetime:
    """A date alone stands for the start of that day, also where the clocks change at midnight."""
    from zoneinfo import ZoneInfo

    local = when.replace(tzinfo=ZoneInfo(zone))
    if not is_date and local.utcoffset() != local.replace(fold=1).utcoffset():
        raise JobError(f"the clocks in {zone} skip or repeat {when}", hint="Write the time with its UTC offset.")
    return local.astimezone(UTC)


def _nanoseconds(text: str) -> int:
    """The seventh to ninth digits of a second, which Python drops."""
    found = re.search(r"[.,]\d{6}(\d{1,3})", text)
    return int(found[1].ljust(3, "0")) if found else 0
