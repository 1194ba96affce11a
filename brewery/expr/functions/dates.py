"""The `.dt` members that read a time. One with a UTC offset or a zone is read on its own wall clock."""

from __future__ import annotations

import re
from datetime import UTC, datetime, time, timedelta, timezone
from functools import reduce
from operator import add

from brewery.errors import JobError, did_you_mean
from brewery.expr import days
from brewery.expr.calls import call
from brewery.expr.functions.zones import localized, wall_clock
from brewery.expr.operands import moment, widen
from brewery.expr.signatures import Setting, function, rule
from brewery.expr.tree import Node, constant
from brewery.lazy import pl
from brewery.schema import DATE, DATETIME, INT, STR, TIME, Type, times
from brewery.schema.types import UTC_DATETIME

_DIRECTIVES = "aAbBCdDeFGHIjmMpRSTuUVwWyY%"
"""The `strftime` codes that Polars and Python print alike."""
_CLOCK_DIRECTIVES = "fHIMpRST%"
_CLOCK_UNITS = {"second": 1, "minute": 60, "hour": 3600}
_CALENDAR_UNITS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_PANDAS_UNITS = {"s": "second", "min": "minute", "h": "hour", "H": "hour", "D": "day", "d": "day"}


def _day(x: Node) -> Node:
    return wall_clock(moment(x))


def _clock(x: Node) -> Node:
    return x if x.type == TIME else widen(x, DATETIME) if x.type == DATE else _day(x)


@function(".dt.dayofweek", ".dt.day_of_week", ".dt.weekday", takes=[_day], gives=INT, method="weekday", first=1)
@function(".dt.dayofyear", ".dt.day_of_year", takes=[_day], gives=INT, method="ordinal_day", first=0)
def _part(x: pl.Series, *, method: str, first: int) -> pl.Series:
    """`first` is the number that Polars gives to what counts as 0 here."""
    part: pl.Series = getattr(x.dt, method)().cast(pl.Int64)
    return part - first if first else part


for _name in ("year", "quarter", "month", "week", "day", "days_in_month"):
    function(f".dt.{_name}", takes=[_day], gives=INT, method=_name, first=0)(_part)
for _name in ("hour", "minute", "second", "microsecond"):
    function(f".dt.{_name}", takes=[_clock], gives=INT, method=_name, first=0)(_part)


@function(".dt.date", takes=[_day], gives=DATE)
def date(x: pl.Series) -> pl.Series:
    return x.dt.date()


@function(".dt.time", takes=[_clock], gives=TIME)
def time_of_day(x: pl.Series) -> pl.Series:
    return x.dt.time()


@rule(".dt.floor()")
def floor(x: Node, freq: Node) -> Node:
    """The start of the unit that a time lies in. It always exists, whatever the clocks do."""
    unit = Setting(STR, "the unit")(freq)
    if (unit := _PANDAS_UNITS.get(unit, unit)) in _CLOCK_UNITS:
        options = {"type": x.type, "seconds": _CLOCK_UNITS[unit]}
        x = x if x.type == TIME else moment(x)
        return x if x.type == DATE else call(x.type, _floored_on_clock, x, options=options)
    if unit not in _CALENDAR_UNITS:
        raise JobError(f"there is no unit {unit!r}", hint=did_you_mean(unit, [*_CLOCK_UNITS, *_CALENDAR_UNITS]))
    local = _day(x)
    start = call(local.type, _truncated, local, options={"every": _CALENDAR_UNITS[unit]})
    return localized(start, x.type, ambiguous="earliest", nonexistent="shift_forward") if x.type.is_instant else start


def _floored_on_clock(x: pl.Series, type: Type, seconds: int) -> pl.Series:
    ticks = seconds * times.PER_SECOND["ns" if type == TIME else type.unit]
    return (x.to_physical() - days.wall_clock(x, type).to_physical() % ticks).cast(x.dtype)


def _truncated(x: pl.Series, every: str) -> pl.Series:
    return days.by_day(lambda dates: dates.dt.truncate(every).cast(x.dtype), x.cast(pl.Date))


@rule(".dt.strftime()")
def strftime(x: Node, date_format: Node) -> Node:
    layout = Setting(STR, "the format")(date_format)
    if "%" not in layout:
        raise JobError(f"the format {layout!r} gives the same text for any time", hint="Write it like '%Y-%m-%d'.")
    return _format(x, layout=layout)


@rule(".dt.day_name()", layout="%A")
@rule(".dt.month_name()", layout="%B")
def _format(x: Node, *, layout: str) -> Node:
    x = x if x.type.is_instant else _clock(x)
    codes = _CLOCK_DIRECTIVES if x.type == TIME else f"fz{'Z' * bool(x.type.zone)}{_DIRECTIVES}"

    def translate(match: re.Match[str]) -> str:
        code, offset_min = match[1], x.type.offset_min
        if code not in (*codes, *(f"-{each}" for each in "dmHIj" if each in codes)):
            raise JobError(f"the format cannot have {match[0]!r} for {x}", hint=f"After %, use one of {codes}.")
        if code == "z" and not x.type.zone:
            return "" if offset_min is None else f"{time(tzinfo=timezone(timedelta(minutes=offset_min))):%z}"
        return "%6f" if code == "f" else match[0]

    return call(STR, _formatted, x, options={"layout": re.sub(r"(?s)%(-?.?)", translate, layout), "type": x.type})


def _formatted(x: pl.Series, layout: str, type: Type) -> pl.Series:
    near, ahead = times.in_known_years(x, type) if type.zone else (x, None)
    if ahead is None:
        return _printed(x, layout)
    clock, parts = times.wall_clock(x, type), re.split(r"(%[%zZ])", layout)
    return reduce(add, (_printed(near if part in ("%z", "%Z") else clock, part) for part in parts))


def _printed(x: pl.Series, layout: str) -> pl.Series:
    # The leading mark keeps a format from being empty, or a word that Polars reserves, such as `iso`.
    return x.dt.to_string(f"_{layout}").str.slice(1)


@rule("now()", run_time=None)
def now(*, run_time: datetime) -> Node:
    return constant(run_time.astimezone(UTC).replace(tzinfo=None), UTC_DATETIME)


@rule("today()", run_time=None)
def today(*, run_time: datetime) -> Node:
    return constant(run_time.date(), DATE)
