"""The `.dt` members. A time with a UTC offset is read on its own wall clock."""

from __future__ import annotations

import re
from datetime import time, timedelta, timezone

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.operands import common, moment, widen
from brewery.expr.signatures import Setting, function, rule
from brewery.expr.tree import Node
from brewery.lazy import pl
from brewery.schema import DATE, DATETIME, INT, STR

_MICROSECONDS_A_DAY = 86_400_000_000
_DIRECTIVES = "aAbBCdDeFGHIjmMpRSTuUVwWyY%"
"""The `strftime` codes that Polars and Python print alike."""


def _time(x: Node) -> Node:
    return widen(x, DATETIME) if x.type == DATE else moment(x)


@function(".dt.dayofweek", ".dt.day_of_week", ".dt.weekday", takes=[_time], gives=INT, method="weekday", first=1)
@function(".dt.dayofyear", ".dt.day_of_year", takes=[_time], gives=INT, method="ordinal_day", first=0)
def _part(x: pl.Series, *, method: str, first: int) -> pl.Series:
    """`first` is the number that Polars gives to what counts as 0 here."""
    part: pl.Series = getattr(x.dt, method)().cast(pl.Int64)
    return part - first if first else part


for _name in ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "microsecond", "days_in_month"):
    function(f".dt.{_name}", takes=[_time], gives=INT, method=_name, first=0)(_part)


@function(".dt.date", takes=[_time], gives=DATE)
def date(x: pl.Series) -> pl.Series:
    return x.dt.date()


@rule("(a - b).dt.days")
def days_between(end: Node, start: Node) -> Node:
    return call(INT, _days_between, *map(_time, common([end, start])))


def _days_between(end: pl.Series, start: pl.Series) -> pl.Series:
    return (end.to_physical() - start.to_physical()) // _MICROSECONDS_A_DAY


@rule(".dt.strftime()")
def strftime(x: Node, date_format: Node) -> Node:
    return _format(x, layout=Setting(STR, "the format")(date_format))


@rule(".dt.day_name()", layout="%A")
@rule(".dt.month_name()", layout="%B")
def _format(x: Node, *, layout: str) -> Node:
    x = _time(x)

    def translate(match: re.Match[str]) -> str:
        code, offset_min = match[1], x.type.offset_min
        if code == "f":
            return "%6f"
        if code == "z":
            return "" if offset_min is None else f"{time(tzinfo=timezone(timedelta(minutes=offset_min))):%z}"
        if code not in (*_DIRECTIVES, "-d", "-m", "-H", "-I", "-j"):
            raise JobError(f"unknown code {match[0]!r} in the format", hint=f"After %, use one of fz{_DIRECTIVES}.")
        return match[0]

    return call(STR, _formatted, x, options={"layout": re.sub(r"(?s)%(-?.?)", translate, layout)})


def _formatted(x: pl.Series, layout: str) -> pl.Series:
    # The leading mark keeps a format from being empty, or a word that Polars reserves, such as `iso`.
    return x.dt.to_string(f"_{layout}").str.slice(1)
