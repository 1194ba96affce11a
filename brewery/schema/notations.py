"""How a text column writes its numbers and dates, settled once from its sample; and why a value does not fit.

Each sampled value votes for the readings that fit it, and a reading is chosen only if it clearly wins. For example,
`1,250` alone could be a fraction or a whole number, which is an error; with `3,5` in the same column, the comma is
the decimal mark. Likewise `13/02/2024` settles that `01/02/2024` is in February. Values that fit no reading have no
vote, and become bad rows. The losing readings are kept as `rivals`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from brewery import native
from brewery.errors import JobError, shorten
from brewery.native import Notation
from brewery.schema import BOOL, DATE, FLOAT, INT, Column, Sample, Type, own_text

NO_DECIMAL_MARK = "\0"
"""Means that the sample showed no decimal mark. A later value with either mark is then refused."""

DECLARE_MARKS = "Set the source's `connection.decimal` to ',' or '.', and `connection.thousands` if digits are grouped."

_MAJORITY = 3
"""A reading wins if this many values fit it alone for each one that fits only its rival."""


class Reading(NamedTuple):
    """How a cast reads the text of one origin."""

    type: Type
    notation: Notation
    note: str | None = None
    """What was detected, for the run's summary."""
    rivals: tuple[Notation, ...] = ()
    """Notations that the sample ruled out, and that would give some texts another value."""
    guesses_century: bool = False
    may_group: bool = False
    """The text is from a source that has named no thousands mark, but that may still use one."""

    @property
    def is_plain(self) -> bool:
        """Whether the text is known to be written as Brewery writes it."""
        return self.notation[1:4] == (".", "", _ISO) and not self.rivals


def settle_readings(
    name: str, sample: Sample | None, kind: str, format: str | None = None, *, utc: bool = False
) -> dict[object, list[Reading]]:
    """Settle how to read the text of each origin in a column. All the readings give one type."""
    parts = sample.by_origin if sample else (own_text(),)
    readings = [settle_notation(name, part, kind, format) for part in parts]
    if kind == "datetime":
        shown = [each.type.offset_min for each, part in zip(readings, parts, strict=True) if part.values()] or [None]
        offsets = {offset for offset in shown if offset is not None}
        offset_min = None if shown[0] is None else 0 if utc or len(offsets) > 1 else shown[0]
        note = f"column {name!r} read in UTC, since its offsets differ" if len(offsets) > 1 and not utc else None
        readings = [_at_offset(each._replace(note=note or each.note), offset_min) for each in readings]
    by_origin: dict[object, list[Reading]] = {}
    for part, reading in zip(parts, readings, strict=True):
        by_origin.setdefault(part.origin, []).append(reading)
    return by_origin


def _at_offset(reading: Reading, offset_min: int | None) -> Reading:
    # Moving a later row to the first rows' offset, as after a change of the clocks, could put it on another day.
    notation, *rivals = (
        each._replace(offset_min=offset_min, one_offset=bool(offset_min))
        for each in (reading.notation, *reading.rivals)
    )
    return reading._replace(type=Type("datetime", offset_min), notation=notation, rivals=tuple(rivals))


def possible_notations(readings: Sequence[Reading]) -> list[Notation]:
    """The notations that a text may be in, if it has any of these origins."""
    notations = list(dict.fromkeys(reading.notation for reading in readings))
    if len(notations) > 1 and any(notation.decimal == NO_DECIMAL_MARK for notation in notations):
        notations += [notations[0]._replace(decimal=mark, thousands=other) for mark, other in _OTHER_MARK.items()]
    elif len({notation.decimal for notation in notations}) > 1:
        # Otherwise one origin's `1.000`, which its own notation refuses, would pass for a fraction of the other's.
        ungrouped = (reading.notation for reading in readings if reading.may_group)
        notations += [each._replace(thousands=_OTHER_MARK.get(each.decimal, "")) for each in ungrouped]
    return list(dict.fromkeys(notations))


def settle_notation(name: str, sample: Sample | None, kind: str, format: str | None = None) -> Reading:
    """Settle how to read text column `name` as an int, float, bool, date or datetime."""
    if kind in ("date", "datetime"):
        return _settle_moment(name, sample, kind, format)
    if format is not None:
        raise JobError(f"column {name!r} is cast to {kind}, but `format` is only for dates and datetimes")
    if kind == "bool":
        return Reading(BOOL, Notation(kind))
    target = {"int": INT, "float": FLOAT}[kind]
    if sample is None:
        return Reading(target, Notation(kind))
    if sample.decimal:
        notation = Notation(kind, sample.decimal, sample.thousands or "")
        return Reading(target, notation, may_group=not (sample.thousands or sample.is_own))

    decimal, thousands = _find_marks(name, sample)
    found = ["decimal commas"] if decimal == "," else []
    if thousands and not sample.thousands:
        found.append(f"{thousands!r} between thousands")
    note = f"column {name!r} read with {' and '.join(found)}" if found else None
    rivals = (Notation(kind, _OTHER_MARK[decimal], decimal),) if decimal in _OTHER_MARK else ()
    return Reading(target, Notation(kind, decimal, thousands), note, rivals, may_group=not thousands)


# Numbers.

_OTHER_MARK = {".": ",", ",": "."}
_FRACTION = re.compile(r"[-+]?\d*(?P<decimal>[.,])\d+(?:[eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<thousands>[.,'’ \xa0\u202f])(?:\d{2,3}(?P=thousands))*\d{3}"
    r"(?:(?!(?P=thousands))(?P<decimal>[.,])\d+)?",
    re.ASCII,
)


def marks_of(value: str) -> tuple[str, str]:
    """Return the decimal and thousands marks of one number, or "" for each that it lacks.

    `1.250,5` gives (",", "."). `1,250` reads both ways, so it gives its comma as both.
    """
    value = value.strip()
    fraction, grouped = _FRACTION.fullmatch(value), _GROUPED.fullmatch(value)
    number = fraction or grouped
    return (number and number["decimal"]) or "", grouped["thousands"] if grouped else ""


def _find_marks(name: str, sample: Sample) -> tuple[str, str]:
    """Return the decimal and thousands marks that most values of the sample show."""
    decimals: Counter[str] = Counter()
    groupings: Counter[str] = Counter()
    unclear = None
    for value in sample.values():
        decimal, thousands = marks_of(value)
        if decimal and decimal == thousands:
            unclear = unclear or value.strip()
        elif decimal or thousands:
            decimals[decimal or _OTHER_MARK.get(thousands, "")] += 1
            if thousands:
                groupings[thousands] += 1

    decimal, rival = (".", ",") if decimals["."] >= decimals[","] else (",", ".")
    if decimals[decimal] < _MAJORITY * decimals[rival]:
        raise JobError(f"column {name!r} has both decimal points and decimal commas", hint=DECLARE_MARKS)
    if not decimals[decimal]:
        if unclear and not sample.thousands:
            message = f"in column {name!r}, the mark in {shorten(unclear)} could be a decimal or a thousands mark"
            raise JobError(message, hint=DECLARE_MARKS)
        decimal = unclear[-4] if unclear else NO_DECIMAL_MARK
    thousands = next((mark for mark, _ in groupings.most_common() if mark != decimal), "")
    return decimal, sample.thousands or thousands


def has_decimal_commas(columns: Iterable[Column]) -> bool:
    """Whether any of these has text in which a point may stand between thousands."""
    parts = (part for column in columns if column.sample for part in column.sample.by_origin)
    try:
        return any((part.decimal or _find_marks("", part)[0]) == "," for part in parts)
    except JobError:
        return True


def in_marks_of(sample: Sample, number: str) -> str | None:
    """Spell a number as the sampled text does, if it has one origin whose decimal mark is known."""
    try:
        decimal = None if sample.parts else sample.decimal or _find_marks("", sample)[0]
    except JobError:
        return None
    return number.replace(".", decimal) if decimal in _OTHER_MARK else None


# Dates.

_ISO = "%Y-%m-%d"
_YEAR_FIRST = tuple(f"%y{mark}%m{mark}%d" for mark in "/.-")
"""These layouts are too rare to be chosen from a sample, but values that fit them put the other orders in doubt."""
_RIVALS = (
    *((f"%d{mark}%m{mark}%Y", f"%m{mark}%d{mark}%Y") for mark in "/.-"),
    *((f"%d{mark}%m{mark}%y", f"%m{mark}%d{mark}%y", f"%y{mark}%m{mark}%d") for mark in "/.-"),
)
"""Layouts that can read the same text as different days."""
_LAYOUTS = (
    *(_ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y-%b-%d"),
    *(layout for rivals in _RIVALS for layout in rivals),
    *(f"%d{mark}%b{mark}{year}" for mark in (" ", "-", "/", "") for year in ("%Y", "%y")),
    *("%b %d, %Y", "%b %d %Y", "%b. %d, %Y", "%b-%d-%Y", "%d. %b %Y", "%d %b, %Y"),
    *("%a, %d %b %Y", "%a %d %b %Y", "%a, %b %d, %Y", "%a %b %d %Y"),
    *("%d/%b/%Y:%H:%M:%S %z", "[%d/%b/%Y:%H:%M:%S %z]"),  # Apache's logs.
    *("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y"),  # C's asctime, and the date command.
    *("%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z"),
)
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
_SHORTHANDS = {"%F": _ISO, "%T": "%H:%M:%S", "%e": "%d", **{f"%-{letter}": f"%{letter}" for letter in "dmHIMS"}}
_DIRECTIVE = re.compile(r"%-?.?", re.DOTALL)
_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?$")
_SHORT_YEAR = re.compile(r"\d+\D+?(?:\d+\D|\D)(\d\d)(?!\d)")
UNCLEAR_YEARS = range(2040, 2069)
"""The parser puts the years 40 to 68 here, but they are as likely to be years of birth."""


def _settle_moment(name: str, sample: Sample | None, kind: str, format: str | None) -> Reading:
    layout = _ISO if format is None else _check_format(name, format)
    needs_values = format is None or kind == "datetime"
    values = [value for value in map(str.strip, sample.values()) if value] if sample and needs_values else []
    note = None
    if format is None:
        layout = _find_layout(name, kind, values)
        note = None if layout == _ISO else f"column {name!r} read as {layout}"
    orders = next((orders for orders in _RIVALS if layout in orders), ()) if format is None else ()
    notation, *rivals = (_moment(each)._replace(kind=kind) for each in dict.fromkeys([layout, *orders]))
    reading = Reading(DATE, notation, note, tuple(rivals), format is None and "%y" in layout)
    if kind == "date":
        return reading
    offsets = _find_offsets(values, layout)
    if len(offsets or ()) > 1:  # This moves rows to other days, so a daily total would surprise.
        reading = reading._replace(note=f"{note or f'column {name!r} read'} in UTC, since its offsets differ")
    return _at_offset(reading, None if offsets is None else min(offsets) if len(offsets) == 1 else 0)


def _moment(layout: str, offset_min: int | None = None) -> Notation:
    has_time = not {"%H", "%I"}.isdisjoint(_DIRECTIVE.findall(layout))
    return Notation("datetime", layout=layout, any_time=not has_time, offset_min=offset_min)


def _count(values: Sequence[str], notation: Notation) -> int:
    return len(values) - native.parse_strings(values, notation.native()).values.null_count


def _count_moments(values: Sequence[str], layout: str) -> int:
    """Count the values that have this layout, with or without a time and an offset."""
    count = _count(values, _moment(layout))
    return count if count == len(values) else count + _count(values, _moment(layout, 0))


def _readable(values: Sequence[str], layout: str, offsets: Sequence[int | None] = (None, 0)) -> set[str]:
    parsers = [_moment(layout, offset_min).native() for offset_min in offsets]
    return {value for value in values for parser in parsers if native.parse_strings([value], parser).bad is None}


def _find_layout(name: str, kind: str, values: list[str]) -> str:
    if 2 * _count_moments(values, _ISO) >= len(values):
        return _ISO
    values = list(dict.fromkeys(values))
    layout = max(_LAYOUTS, key=lambda layout: _count_moments(values, layout))
    rivals = next((rivals for rivals in _RIVALS if layout in rivals), None)
    if rivals:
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
        return len(fits[best] - fits[rival]) >= max(_MAJORITY * len(fits[rival] - fits[best]), 1)

    if best not in _YEAR_FIRST and all(is_beaten(rival) for rival in rivals if rival != best):
        return
    standing = [layout for layout in rivals if not is_beaten(layout) or (best in _YEAR_FIRST and fits[layout])]
    example = min(fits[best], key=lambda value: (-sum(value in fits[layout] for layout in standing), value))
    parts = "day and month" if set(standing).isdisjoint(_YEAR_FIRST) else "day, month and year"
    choices = " or ".join(f"'{layout}'" for layout in standing)
    hint = f"Give the cast a `format`, {choices}, as in {name}: {{type: {kind}, format: '{standing[0]}'}}."
    raise JobError(f"in column {name!r}, the order of {parts} is unclear, as in {shorten(example)}", hint=hint)


def _find_offsets(values: list[str], layout: str) -> set[int] | None:
    """Return the UTC offsets of the values, in minutes, or None if most have none."""
    if "%z" not in layout and _count(values, _moment(layout, 0)) <= _count(values, _moment(layout)):
        return None
    if "%z" in layout[:-3]:
        return {0}
    offsets = set()
    for value in _readable(values, layout, [0]):
        match = _OFFSET.search(value.removesuffix("]"))
        offsets.add(int(f"{match[1]}1") * (60 * int(match[2]) + int(match[3] or 0)) if match else 0)
    return offsets


def _check_format(name: str, format: str) -> str:
    """Return the format as the native parser takes it, or refuse one that would make up or lose part of a value."""
    layout = _DIRECTIVE.sub(lambda match: _SHORTHANDS.get(match[0], match[0]), format.strip())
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
    hint = f"Write it like '%d/%m/%Y %H:%M:%S', from these directives: {known}."
    raise JobError(f"the `format` {shorten(format)} of column {name!r} {problem}", hint=hint)


# Refusals.

MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "\\n", "-", "--", "?", "."}
)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_MARKED_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,'’ \xa0\u202f]*([eE][-+]?\d+)?", re.ASCII)


def refusal(value: str, notation: Notation) -> tuple[str, str | None]:
    """Return why a value does not cast, and a hint that names the key to set."""
    text = value.strip()
    reason = f"cannot cast {shorten(value)} to {notation.kind}"
    if text.lower() in MISSING_WORDS:
        return reason, f"If it means a missing value, add {value!r} to the source's `connection.null_values`."
    if notation.kind == "bool":
        return reason, "A bool is true, yes, on, oui or 1; or false, no, off, non or 0."
    cause, hint = _number_cause(text, notation) if notation.kind in ("int", "float") else _moment_cause(text, notation)
    return f"{reason}: {cause}" if cause else reason, hint


def _number_cause(text: str, notation: Notation) -> tuple[str | None, str | None]:
    if not _MARKED_NUMBER.fullmatch(text):
        return None, None
    plain = text.replace(notation.thousands, "")
    if notation.decimal != ".":
        plain = plain.replace(".", "?").replace(notation.decimal, ".")
    is_plain = _PLAIN_NUMBER.fullmatch(plain)
    if is_plain and abs(float(plain)) >= 2**63:
        hint = "Cast it to float, or leave it as text." if notation.kind == "int" else None
        return "overflow, since it does not fit in 64 bits", hint
    if is_plain and notation.kind == "int" and _count([text], notation._replace(kind="float")):
        return "it is not a whole number", "Cast it to float."
    cause = "the first rows show no decimal mark" if notation.decimal == NO_DECIMAL_MARK else None
    return cause, "Set the source's `connection.decimal` and `connection.thousands` to the marks that the file uses."


def _moment_cause(text: str, notation: Notation) -> tuple[str | None, str | None]:
    naive, aware = (notation._replace(kind="datetime", offset_min=offset, one_offset=False) for offset in (None, 0))
    if notation.kind == "date":
        if ":" in text and (_count([text], naive) or _count([text], aware)):
            return "it has a time of day", "Cast it to datetime."
    elif notation.offset_min is None:
        if _count([text], aware):
            return "it has a UTC offset, unlike the first rows", "If all have one, give the cast a `format` with %z."
    elif _count([text], naive):
        return "it has no UTC offset, unlike the first rows", None
    elif _count([text], aware):
        return (
            "its UTC offset is not that of the first rows",
            "To move all to UTC, cast to {type: datetime, utc: true}.",
        )
    return f"it is not a valid {notation.layout}", "If the column has another layout, give the cast a `format`."
