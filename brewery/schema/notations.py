"""How a text column writes its numbers and dates, settled once from its sample; and why a value does not fit.

Each sampled value votes for the readings that fit it, and a reading is chosen only if it clearly wins. For example,
`1,250` alone could be a fraction or a whole number, which is an error; with `3,5` in the same column, the comma is
the decimal mark. Likewise `13/02/2024` settles that `01/02/2024` is in February. Values that fit no reading have no
vote, and become bad rows. The losing readings are kept as `rivals`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from brewery.errors import JobError, shorten
from brewery.native import Notation
from brewery.schema import BOOL, DATE, FLOAT, INT, Column, Sample, Type, layouts, own_text
from brewery.schema.layouts import ISO, MAJORITY, count_fitting
from brewery.schema.money import WITH_POINTS, bare_number, currency_of
from brewery.schema.types import MAX_DIGITS

NO_DECIMAL_MARK = "\0"
"""Means that the sample showed no decimal mark. A later value with either mark is then refused."""

DECLARE_MARKS = "Set the source's `connection.decimal` to ',' or '.', and `connection.thousands` if digits are grouped."

TWO_CURRENCIES = "Amounts in different currencies cannot be added. Move the currency to a column of its own first."

MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "\\n", "-", "--", "?", "."}
    | {"nd", "n.d.", "bdl", "tbd", "unknown", "missing", "absent", "refused", "don't know", "no answer", "no data"}
)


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
    is_blind: bool = False
    """The sample had no value to show a layout."""

    @property
    def is_plain(self) -> bool:
        """Whether the text is known to be written as Brewery writes it."""
        return self.notation[1:4] == (".", "", ISO) and not (self.rivals or self.notation.currency)

    def giving(self, type: Type, **changes: Any) -> Reading:
        """The same reading, with these changes to each of its notations."""
        notation, *rivals = (each._replace(**changes) for each in (self.notation, *self.rivals))
        return self._replace(type=type, notation=notation, rivals=tuple(rivals))


def settle_readings(
    name: str,
    sample: Sample | None,
    kind: str,
    format: str | None = None,
    *,
    utc: bool = False,
    like: Type | None = None,
) -> dict[object, list[Reading]]:
    """Settle how to read the text of each origin in a column. All the readings give one type.

    `like` may give what the kind leaves open: the digits of a decimal, or the unit of a datetime.
    """
    parts = sample.by_origin if sample else (own_text(),)
    readings = [settle_notation(name, part, kind, format) for part in parts]
    if kind == "datetime":
        shown = [each.type.offset_min for each, part in zip(readings, parts, strict=True) if part.values()]
        shown = shown or [0 if like and like.is_instant else readings[0].type.offset_min]
        offsets = {offset for offset in shown if offset is not None}
        offset_min = None if shown[0] is None else 0 if utc or len(offsets) > 1 else shown[0]
        note = f"column {name!r} read in UTC, since its offsets differ" if len(offsets) > 1 and not utc else None
        readings = [_at_offset(each._replace(note=note or each.note), offset_min) for each in readings]
        if like and like.unit == "ns":
            readings = [each.giving(each.type._replace(unit="ns"), nanoseconds=True) for each in readings]
    if kind == "decimal":
        if not (like and like.precision):
            scale = max(_find_scale(part.values(), each.notation) for part, each in zip(parts, readings, strict=True))
            like = Type("decimal", precision=MAX_DIGITS, scale=scale)
        readings = [each.giving(like, precision=like.precision, scale=like.scale) for each in readings]
    if len(currencies := sorted({each.notation.currency for each in readings} - {""})) > 1:
        raise JobError(f"column {name!r} has more than one currency: {' and '.join(currencies)}", hint=TWO_CURRENCIES)
    if currencies:
        readings = [each.giving(each.type, currency=currencies[0]) for each in readings]
    by_origin: dict[object, list[Reading]] = {}
    for part, reading in zip(parts, readings, strict=True):
        by_origin.setdefault(part.origin, []).append(reading)
    return by_origin


def _at_offset(reading: Reading, offset_min: int | None) -> Reading:
    # Moving a later row to the first rows' offset, as after a change of the clocks, could put it on another day.
    return reading.giving(Type("datetime", offset_min), offset_min=offset_min, one_offset=bool(offset_min))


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
    """Settle how to read text column `name` as a number, a bool, a date or a datetime."""
    if kind in ("date", "datetime"):
        return _settle_moment(name, sample, kind, format)
    if format is not None:
        raise JobError(f"column {name!r} is cast to {kind}, but `format` is only for dates and datetimes")
    if kind == "bool":
        return Reading(BOOL, Notation(kind))
    return _settle_number(name, sample or own_text(), kind)


# Numbers.

_OTHER_MARK = {".": ",", ",": "."}
_FRACTION = re.compile(r"[-+]?\d*(?P<decimal>[.,])\d+(?:[eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<thousands>[.,'’ \xa0\u2009\u202f])(?:\d{2,3}(?P=thousands))*\d{3}"
    r"(?:(?!(?P=thousands))(?P<decimal>[.,])\d+)?",
    re.ASCII,
)
_DIGITS, _EXPONENT = re.compile(r"\d+", re.ASCII), re.compile(r"[\d.,][eE]([-+]?\d{1,3})", re.ASCII)
_DECIMAL_COMMA = re.compile(r"^(?:0,\d+|\d{1,3}(?:\.\d{3})+,\d+|\d+,(?:\d\d?|\d{4,}))$", re.ASCII | re.MULTILINE)


def _settle_number(name: str, sample: Sample, kind: str) -> Reading:
    target = {"int": INT, "float": FLOAT}.get(kind) or Type("decimal", precision=MAX_DIGITS)
    values, decimal, thousands = sample.values(), sample.decimal, sample.thousands or ""
    # Most columns hold plain numbers, which the codec tells far sooner than patterns do.
    is_plain = decimal and count_fitting(values, Notation("float", decimal, thousands)) == len(values)
    currency = "" if is_plain else next(filter(None, map(currency_of, values)), "")
    has_rival = decimal is None
    if currency and not thousands and (decimal == "." or sample.neighbours):
        _refuse_unclear_points(name, list(map(bare_number, values)), currency)
    if decimal is None:
        decimal, thousands = _find_marks(name, sample)
    elif not (thousands or is_plain):
        marks = Counter(marks_of(bare_number(value)) for value in values)
        thousands = _find_grouping(marks, decimal, currency in WITH_POINTS or (kind == "int" and _has_fraction(values)))
        has_rival = thousands in _OTHER_MARK or any(own != grouping == decimal for own, grouping in marks)

    found = ["decimal commas"] if decimal == "," and not sample.decimal else []
    found += [f"{thousands!r} between thousands"] if thousands and not sample.thousands else []
    found += [f"the currency {currency}"] if currency else []
    note = f"column {name!r} read with {' and '.join(found)}" if found else None
    notation = Notation(kind, decimal, thousands, currency=currency)
    others = (
        (notation._replace(decimal=_OTHER_MARK[decimal], thousands=decimal),)
        if has_rival and decimal in _OTHER_MARK
        else ()
    )
    return Reading(target, notation, note, others, may_group=not (thousands or (sample.decimal and sample.is_own)))


def _refuse_unclear_points(name: str, numbers: Sequence[str], currency: str) -> None:
    """Money seldom has three places. `$1.200` beside `$350` is most likely in pesos."""
    if set(map(marks_of, numbers)) - {("", "")} != {(".", ".")}:
        return
    if currency not in WITH_POINTS or _pads_only_some(numbers):
        hint = "Set the source's `connection.thousands` to '.' if it groups digits, and to ',' if it does not."
        raise JobError(f"in column {name!r}, the point in amounts of {currency} could be a thousands mark", hint=hint)


def _find_grouping(marks: Counter[tuple[str, str]], decimal: str, has_few_places: bool) -> str:
    """The thousands mark of text whose decimal mark is known, if the `marks_of` its values leave no doubt of it.

    `1,250` alone might still be a fraction. It is not if another value has a decimal point, or if it is to be an int or
    an amount of dollars, neither of which has three places.
    """
    other = _OTHER_MARK.get(decimal, "")
    if any(own == other != thousands for own, thousands in marks):
        return ""
    if sure := [thousands for (own, thousands), _ in marks.most_common() if thousands not in ("", own, decimal)]:
        return sure[0]
    return other if marks[other, other] and (marks[decimal, ""] or has_few_places) else ""


def _has_fraction(values: Sequence[str]) -> bool:
    """Whether any value would have one, were its mark a decimal mark."""
    return any(marks_of(each)[0] and each[-3:] != "000" for each in map(bare_number, values))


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
    values = list(map(bare_number, sample.values()))
    for value in values:
        decimal, thousands = marks_of(value)
        if decimal and decimal == thousands:
            unclear = unclear or value.strip()
        elif decimal or thousands:
            decimals[decimal or _OTHER_MARK.get(thousands, "")] += 1
            if thousands:
                groupings[thousands] += 1

    decimal, rival = (".", ",") if decimals["."] >= decimals[","] else (",", ".")
    if decimals[decimal] < MAJORITY * decimals[rival]:
        raise JobError(f"column {name!r} has both decimal points and decimal commas", hint=DECLARE_MARKS)
    if not decimals[decimal] and sample.neighbours and not _doubts_points(values, sample.neighbours):
        decimal = "."
    elif not decimals[decimal]:
        if unclear and not sample.thousands:
            message = f"in column {name!r}, the mark in {shorten(unclear)} could be a decimal or a thousands mark"
            raise JobError(message, hint=DECLARE_MARKS)
        decimal = unclear[-4] if unclear else NO_DECIMAL_MARK
    thousands = next((mark for mark, _ in groupings.most_common() if mark != decimal), "")
    return decimal, sample.thousands or thousands


def _doubts_points(values: Sequence[str], neighbours: Callable[[], Sequence[str]]) -> bool:
    """Whether a point may stand between thousands, in a source where it is usually the decimal mark."""
    return _pads_only_some(values) or _show_commas(neighbours)


def _pads_only_some(values: Sequence[str]) -> bool:
    """No program writes both `88` and `1.000` for fractions: it would write `88.000`, or `1.0`."""
    has_padding = any(value[-4:-3] == "." and value[-1] == "0" for value in values)
    return has_padding and any(value.isdigit() and value != "0" for value in values)


@lru_cache(maxsize=1)
def _show_commas(cells: Callable[[], Sequence[str]]) -> bool:
    return bool(_DECIMAL_COMMA.search("\n".join(bare_number(cell) for cell in cells() if "," in cell)))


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


def numbers_among(markers: Iterable[str]) -> list[str]:
    """The markers of missing values that are numbers, such as -999. A code such as `00` is not the number 0."""
    return [each for each in markers if re.fullmatch(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?", each)]


def places_in(number: str, decimal: str) -> int:
    """The scale that a number is written with: 2 for `1.50`, and 4 for `1.5e-3`."""
    fraction = _DIGITS.match(number.partition(decimal)[2])
    exponent = _EXPONENT.search(number)
    return (len(fraction[0]) if fraction else 0) - (int(exponent[1]) if exponent else 0)


def _find_scale(values: Iterable[str], notation: Notation) -> int:
    """The most digits that any number has after its decimal mark."""
    texts: dict[int, list[str]] = {}
    for value in dict.fromkeys(values):
        texts.setdefault(places_in(bare_number(value), notation.decimal), []).append(value)
    as_floats = notation._replace(kind="float")
    scales = (places for places, own in texts.items() if places > 0 and count_fitting(own, as_floats))
    return min(max(scales, default=0), MAX_DIGITS)


# Dates.


def _settle_moment(name: str, sample: Sample | None, kind: str, format: str | None) -> Reading:
    layout = ISO if format is None else layouts.check_format(name, format)
    needs_values = format is None or (kind == "datetime" and format not in layouts.COUNTS)
    values = list(filter(None, map(layouts.plain_spaces, sample.values()))) if sample and needs_values else []
    note = None
    if format is None:
        layout = layouts.find_layout(name, kind, values)
        note = None if layout == ISO else f"column {name!r} read as {layout}"
    orders = layouts.rivals_of(layout) if format is None else ()
    notation, *rivals = (layouts.moment(each)._replace(kind=kind) for each in dict.fromkeys([layout, *orders]))
    if sample and layout in layouts.COUNTS:
        notation = notation._replace(decimal=_settle_number(name, sample, "float").notation.decimal)
    is_blind = bool(sample and not sample.is_own) and format is None and not values
    reading = Reading(DATE, notation, note, tuple(rivals), format is None and "%y" in layout, is_blind=is_blind)
    if kind == "date":
        return reading
    offsets = layouts.find_offsets(values, layout)
    if len(offsets or ()) > 1:  # This moves rows to other days, so a daily total would surprise.
        reading = reading._replace(note=f"{note or f'column {name!r} read'} in UTC, since its offsets differ")
    return _at_offset(reading, None if offsets is None else min(offsets) if len(offsets) == 1 else 0)
