"""Dates and times in a workbook. They are numbers of days, and only a cell's number format shows that."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from typing import Literal
from xml.etree.ElementTree import Element

Shown = Literal["date", "datetime", "duration"]

EPOCH_1900 = datetime(1899, 12, 30)
EPOCH_1904 = datetime(1904, 1, 1)
_FALSE_LEAP_DAY = 60
"""Excel counts a 29 February 1900, so earlier days lie one day off."""
_BUILT_IN: dict[int, Shown] = {
    **dict.fromkeys([*range(14, 18), *range(27, 37), *range(50, 59)], "date"),
    **dict.fromkeys([*range(18, 23), 45, 47], "datetime"),
    46: "duration",
}
_DURATION = r"PT(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?"


def time_styles(styles: Element) -> dict[int, Shown]:
    """The cell styles in which a number stands for a time."""
    own = {
        int(each.get("numFmtId", 0)): _shown(each.get("formatCode", ""))
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = _BUILT_IN | own
    codes = (int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {style: shown for style, code in enumerate(codes) if (shown := formats.get(code))}


def _shown(layout: str) -> Shown | None:
    layout = re.sub(r'"[^"]*"|[\\_*].', "", layout.lower()).partition(";")[0]
    if re.search(r"\[(h+|m+|s+)\]", layout):
        return "duration"
    layout = re.sub(r"\[[^\]]*\]|(?<=s)[.,]0+|standard", "", layout)
    if re.search("[0#]", layout) or not re.search("[dmyhs]", layout):
        return None
    return "datetime" if re.search("[hs]", layout) else "date"


def from_days(number: float, epoch: datetime, shown: Shown) -> datetime | time | timedelta:
    """Times are kept to the millisecond, since the digits beyond are a float's noise."""
    days, fraction = divmod(number, 1)
    clock = timedelta(milliseconds=round(fraction * 86400 * 1000))
    if shown == "duration":
        return timedelta(days) + clock
    if not days and not clock.days:
        return (datetime.min + clock).time()
    return epoch + timedelta(days + (epoch == EPOCH_1900 and 0 < number < _FALSE_LEAP_DAY)) + clock


def from_iso(text: str) -> date | time | timedelta:
    """Read a time as the strict format writes it."""
    if duration := re.fullmatch(_DURATION, text):
        hours, minutes, seconds = (float(part or 0) for part in duration.groups())
        return timedelta(hours=hours, minutes=minutes, seconds=round(seconds, 3))
    text = text.removesuffix("Z")
    has_day = "-" in text[:5]
    moment = datetime.fromisoformat(text if has_day else f"2000-01-01T{text.removeprefix('T')}")
    moment += timedelta(microseconds=round(moment.microsecond, -3) - moment.microsecond)
    return moment if has_day else moment.time()
