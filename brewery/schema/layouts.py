"""The layouts in which text writes dates, and how a sample settles one. `notations` explains the votes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from brewery import native
from brewery.errors import JobError, shorten
from brewery.native import Notation

MAJORITY = 3
"""A reading wins if this many values fit it alone for each one that fits only its rival."""

COUNTS = ("epoch_s", "epoch_ms", "epoch_us", "excel")
"""The formats that read a number. All but the last count from 1970 in UTC."""

ISO = "%Y-%m-%d"
_MARKS = ("/", ".", "-", ". ", " ", " / ", " - ")
_YEAR_FIRST = tuple(f"%y{mark}%m{mark}%d" for mark in "/.-")
"""These layouts are too rare to be chosen from a sample, but values that fit them put the other orders in doubt."""
_RIVALS = (
    *((f"%d{mark}%m{mark}%Y", f"%m{mark}%d{mark}%Y") for mark in _MARKS),
    ("%d.%m.%Y.", "%m.%d.%Y."),
    ("%d. %m. %Y.", "%m. %d. %Y."),
    *((f"%d{mark}%m{mark}%y", f"%m{mark}%d{mark}%y", f"%y{mark}%m{mark}%d") for mark in "/.-"),
)
"""Layouts that can read the same text as different days."""
_LAYOUTS = (
    *(f"%Y{mark}%m{mark}%d" for mark in dict.fromkeys(["-", *_MARKS])),
    *("%Y.%m.%d.", "%Y. %m. %d.", "%Y年%m月%d日", "%Y년 %m월 %d일", "%Y-%b-%d", "%Y %b %d"),
    *(layout for rivals in _RIVALS for layout in rivals),
    *(f"%d{mark}%b{mark}{year}" for mark in (" ", "-", "/", ".", "") for year in ("%Y", "%y")),
    *("%b %d, %Y", "%b %d %Y", "%b. %d, %Y", "%b-%d-%Y", "%d. %b %Y", "%d %b, %Y", "%d %b. %Y"),
    *("%a, %d %b %Y", "%a %d %b %Y", "%a, %b %d, %Y", "%a %b %d %Y"),
    *("%d/%b/%Y:%H:%M:%S %z", "[%d/%b/%Y:%H:%M:%S %z]"),  # Apache's logs.
    *("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y"),  # C's asctime, and the date command.
    *("%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z"),
)
CLEAR_LAYOUTS = tuple(each for each in _LAYOUTS if "%Y" in each and each not in ("%Y%m%d", "%Y%m%d%H%M%S"))
"""Those by which text that nobody has called a date can be known as one: it shows its century, and is no number."""
_FIELDS = {
    **dict.fromkeys("Yy", "year"),
    **dict.fromkeys("mbB", "month"),
    **dict.fromkeys("aA", "weekday"),
    **dict.fromkeys("HI", "hour"),
    "d": "day",
    "M": "minute",
    "S": "second",
    "f": "fraction",
    "p": "half of the day",
    "z": "offset",
}
"""The directives of the native parser, and what each reads."""
_SHORTHANDS = {"%F": ISO, "%T": "%H:%M:%S", "%e": "%d", **{f"%-{letter}": f"%{letter}" for letter in "dmHIMS"}}
_DIRECTIVE = re.compile(r"%-?.?", re.DOTALL)
_NO_WIDTH = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?$")
_SHORT_YEAR = re.compile(r"\d+\D+?(?:\d+\D|\D)(\d\d)(?!\d)")
UNCLEAR_YEARS = range(2040, 2069)
"""The parser puts the years 40 to 68 here, but they are as likely to be years of birth."""


def rivals_of(layout: str) -> Sequence[str]:
    """The layouts that can read the same text as another day, with this one among them; or none."""
    return next((rivals for rivals in _RIVALS if layout in rivals), ())


def plain_spaces(text: str) -> str:
    """The text as the codec sees a date: with one kind of space, and without marks that have no width."""
    return (text if text.isascii() else _NO_WIDTH.sub("", re.sub(r"\s", " ", text))).strip()


def moment(layout: str, offset_min: int | None = None) -> Notation:
    has_time = not {"%H", "%I"}.isdisjoint(_DIRECTIVE.findall(layout))
    return Notation("datetime", layout=layout, any_time=not has_time, offset_min=offset_min)


def count_fitting(values: Sequence[str], notation: Notation) -> int:
    return len(values) - native.parse_strings(values, notation.native()).values.null_count


def _count_moments(values: Sequence[str], layout: str) -> int:
    """Count the values that have this layout, with or without a time and an offset."""
    count = count_fitting(values, moment(layout))
    return count if count == len(values) else count + count_fitting(values, moment(layout, 0))


def _readable(values: Sequence[str], layout: str, offsets: Sequence[int | None] = (None, 0)) -> set[str]:
    parsers = [moment(layout, offset_min).native() for offset_min in offsets]
    return {value for value in values for parser in parsers if native.parse_strings([value], parser).bad is None}


def find_layout(name: str, kind: str, values: list[str]) -> str:
    if 2 * _count_moments(values, ISO) >= len(values):
        return ISO
    values = list(dict.fromkeys(values))
    layout = max(_LAYOUTS, key=lambda layout: _count_moments(values, layout))
    if rivals := rivals_of(layout):
        _require_one_order(name, kind, values, layout, rivals)
    if "%y" in layout:
        for value in sorted(_readable(values, layout)):
            if (year := _SHORT_YEAR.match(value)) and 2000 + int(year[1]) in UNCLEAR_YEARS:
                reason, hint = unclear_century(value, layout)
                raise JobError(f"in column {name!r}, {reason}", hint=hint)
    return layout


def unclear_century(value: str, layout: str) -> tuple[str, str]:
    hint = f"Write the years in full or, if 00 to 68 mean 2000 to 2068, cast with `format`: '{layout}'."
    return f"the century of {shorten(value)} is unclear", hint


def _require_one_order(name: str, kind: str, values: list[str], best: str, rivals: Sequence[str]) -> None:
    fits = {layout: _readable(values, layout) for layout in rivals}

    def is_beaten(rival: str) -> bool:
        return len(fits[best] - fits[rival]) >= max(MAJORITY * len(fits[rival] - fits[best]), 1)

    if best not in _YEAR_FIRST and all(is_beaten(rival) for rival in rivals if rival != best):
        return
    standing = [layout for layout in rivals if not is_beaten(layout) or (best in _YEAR_FIRST and fits[layout])]
    example = min(fits[best], key=lambda value: (-sum(value in fits[layout] for layout in standing), value))
    parts = "day and month" if set(standing).isdisjoint(_YEAR_FIRST) else "day, month and year"
    choices = " or ".join(f"'{layout}'" for layout in standing)
    hint = f"Give the cast a `format`, {choices}, as in {name}: {{type: {kind}, format: '{standing[0]}'}}."
    raise JobError(f"in column {name!r}, the order of {parts} is unclear, as in {shorten(example)}", hint=hint)


def find_offsets(values: list[str], layout: str) -> set[int] | None:
    """Return the UTC offsets of the values, in minutes, or None if most have none."""
    if layout in COUNTS:
        return None if layout == "excel" else {0}
    if "%z" not in layout and count_fitting(values, moment(layout, 0)) <= count_fitting(values, moment(layout)):
        return None
    if "%z" in layout[:-3]:
        return {0}
    offsets = set()
    for value in _readable(values, layout, [0]):
        match = _OFFSET.search(value.removesuffix("]"))
        offsets.add(int(f"{match[1]}1") * (60 * int(match[2]) + int(match[3] or 0)) if match else 0)
    return offsets


def check_format(name: str, format: str) -> str:
    """Return the format as the native parser takes it, or refuse one that would make up or lose part of a value."""
    if format in COUNTS:
        return format
    layout = _DIRECTIVE.sub(lambda match: _SHORTHANDS.get(match[0], match[0]), plain_spaces(format))
    directives = [directive for directive in _DIRECTIVE.findall(layout) if directive != "%%"]
    fields = [_FIELDS.get(directive[1:]) for directive in directives]
    if None in fields:
        problem = f"has the unknown directive {directives[fields.index(None)]!r}"
    elif twice := [field for field, count in Counter(fields).items() if count > 1]:
        problem = f"has the {twice[0]} twice"
    elif "year" not in fields:
        problem = "has no year"
    elif "day" in fields and "month" not in fields:
        problem = "has a day but no month"
    elif "minute" in fields and "hour" not in fields:
        problem = "has minutes but no hour"
    elif "%I" in directives and "%p" not in directives:
        problem = "has %I but no %p for AM or PM"
    else:
        return layout
    known = " ".join(f"%{letter}" for letter in _FIELDS)
    hint = f"Write it like '%d/%m/%Y %H:%M:%S', from these directives: {known}. For a number: {', '.join(COUNTS)}."
    raise JobError(f"the `format` {shorten(format)} of column {name!r} {problem}", hint=hint)
