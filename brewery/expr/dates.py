"""The `.dt` members. A time with a UTC offset is read on its own wall clock."""

from __future__ import annotations

import re
from datetime import time, timedelta, timezone
from functools import partial

from brewery.errors import JobError
from brewery.expr.node import OPERATIONS, Node, apply, operation
from brewery.expr.operands import common, moment, setting, widen
from brewery.lazy import pl
from brewery.schema import DATE, DATETIME, INT, STR

_MICROSECONDS_A_DAY = 86_400_000_000
_DIRECTIVES = "aAbBCdDeFGHIjmMpRSTuUVwWyY%"
"""The `strftime` codes that Polars and Python print alike."""


def _time(x: Node) -> Node:
    return widen(x, DATETIME) if x.type == DATE else moment(x)


def _part(method: str, less: int, x: Node) -> Node:
    return apply(INT, lambda values: getattr(values.dt, method)().cast(pl.Int64) - less, _time(x))


for _name in ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "microsecond", "days_in_month"):
    OPERATIONS[f".dt.{_name}"] = partial(_part, _name, 0)
for _name in ("dayofweek", "day_of_week", "weekday"):
    OPERATIONS[f".dt.{_name}"] = partial(_part, "weekday", 1)
for _name in ("dayofyear", "day_of_year"):
    OPERATIONS[f".dt.{_name}"] = partial(_part, "ordinal_day", 0)


@operation(".dt.date")
def date(x: Node) -> Node:
    return apply(DATE, lambda values: values.dt.date(), _time(x))


@operation("(a - b).dt.days")
def days_between(end: Node, start: Node) -> Node:
    def kernel(a: pl.Series, b: pl.Series) -> pl.Series:
        return (a.to_physical() - b.to_physical()) // _MICROSECONDS_A_DAY

    return apply(INT, kernel, *map(_time, common([end, start])))


@operation(".dt.strftime()")
def strftime(x: Node, date_format: Node) -> Node:
    return _format(setting(date_format, STR, "the format"), x)


def _format(layout: str, x: Node) -> Node:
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

    # The leading mark keeps a format from being empty, or a word that Polars reserves, such as `iso`.
    translated = "_" + re.sub(r"(?s)%(-?.?)", translate, layout)
    return apply(STR, lambda values: values.dt.to_string(translated).str.slice(1), x)


OPERATIONS[".dt.day_name()"] = partial(_format, "%A")
OPERATIONS[".dt.month_name()"] = partial(_format, "%B")
