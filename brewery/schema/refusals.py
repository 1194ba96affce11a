"""Why a text does not cast, with a hint that names the key or step that settles it."""

from __future__ import annotations

import re

from brewery.errors import shorten
from brewery.native import Notation
from brewery.schema.layouts import COUNTS, count_fitting, plain_spaces
from brewery.schema.money import DEBIT_OR_CREDIT, bare_number, currency_of
from brewery.schema.notations import MISSING_WORDS, NO_DECIMAL_MARK, TWO_CURRENCIES, marks_of, places_in
from brewery.schema.types import MAX_DIGITS, Type

Cause = tuple[str | None, str | None]
"""What is wrong, and a hint."""

_PLAIN_NUMBER = re.compile(r"(\d+(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_MARKED_NUMBER = re.compile(r"[.,]?\d[\d.,'’ \xa0\u202f]*([eE][-+]?\d+)?", re.ASCII)
_BESIDE_NUMBER = re.compile(r"([<>≤≥~]=?) ?-?\d[\d.,]*|\W?\d[\d.,]*(\+| ?(?:°|[^\W\d])\D*)")
_ZONE_NAME = re.compile(
    r":\d\d.*?[ (\[]((?![AP]M\b|(?<![-+]\d{4} )(?:UTC|GMT)$)[A-Z]{2,5}\b(?:[-+]\d+)?|[A-Z]\w+/[\w/+-]+)"
)
_PAST_MICROSECONDS = re.compile(r"(:\d\d[.,]\d{6})\d+")
_UNITS = {"epoch_s": "seconds", "epoch_ms": "milliseconds", "epoch_us": "microseconds"}
_EPOCHS = {9: "epoch_s", 10: "epoch_s", 12: "epoch_ms", 13: "epoch_ms", 15: "epoch_us", 16: "epoch_us"}
"""By the count of digits, for the years 1973 to 2286."""

SPELLINGS = {
    "bool": "A bool is true, t, yes, y, on, oui, vrai, wahr or 1; or false, f, no, n, off, non, faux, falsch or 0.",
    "time": "Write a time of day like 09:30, 09:30:15.25 or 9:30 PM.",
    "duration": "Write a duration like 26:30:00, 1 day 02:30:00 or P1DT2H30M. Months and years have no fixed length. "
    "5:30 could be hours or minutes, so calculate x + ':00' or '0:' + x first.",
    "uuid": "A UUID has 32 hexadecimal digits, with or without dashes.",
    "bytes": "Write bytes as pairs of hexadecimal digits, such as 00ff.",
    "json": "Each value must be one whole JSON text, with any string in double quotes.",
}


def refusal(value: str, notation: Notation, *, is_blind: bool = False) -> tuple[str, str | None]:
    """Return why a value does not cast, and a hint. `is_blind` is as for `Reading`."""
    text, kind = plain_spaces(value), notation.kind
    target = Type("decimal", precision=notation.precision, scale=notation.scale) if kind == "decimal" else kind
    reason = f"cannot cast {shorten(value)} to {target}"
    if text.lower() in MISSING_WORDS:
        return reason, f"If it means a missing value, add {value!r} to the source's `connection.null_values`."
    if kind in SPELLINGS:
        return reason, SPELLINGS[kind]
    cause, hint = _moment_cause(text, notation, is_blind) if "date" in kind else _number_cause(value.strip(), notation)
    return f"{reason}: {cause}" if cause else reason, hint


def _number_cause(text: str, notation: Notation) -> Cause:
    hint: str | None
    if "%" in text and _MARKED_NUMBER.fullmatch(bare_number(text.replace("%", ""))):
        hint = "Remove it first, as with a calculate of x.str.replace('%', ''). Then divide by 100 if you want a share."
        return "it has a percent sign, so it could mean itself or a hundredth of that", hint
    unsided = re.sub(rf"^{DEBIT_OR_CREDIT} ?|(?<![^\W\d]) ?{DEBIT_OR_CREDIT}$", "", text).strip()
    if unsided != text and _MARKED_NUMBER.fullmatch(bare_number(unsided)):
        hint = (
            "Turn the marks into signs first. If debits are negative, calculate "
            "x.str.replace('DR', '-').str.replace('CR', ''), with the marks as the file spells them."
        )
        return "it is marked as a debit or a credit, and either may be the negative one", hint
    if (currency := currency_of(text)) not in ("", notation.currency):
        if notation.currency:
            return f"its currency is {currency}, but that of the first rows is {notation.currency}", TWO_CURRENCIES
        hint = f"Remove it first, as with a calculate of x.str.replace({currency!r}, '')."
        return "it has a currency, and the first rows have none", hint
    number = bare_number(text)
    if not _MARKED_NUMBER.fullmatch(number):
        if not (beside := _BESIDE_NUMBER.fullmatch(text)):
            return None, None
        hint = "Extract the number first, as with a calculate of x.str.extract('(-?[0-9.,]+)'). Mind other units."
        return f"it has {(beside[1] or beside[2]).strip()!r} beside the number", hint
    plain = number.replace(notation.thousands, "")
    if notation.decimal != ".":
        plain = plain.replace(".", "?").replace(notation.decimal, ".")
    is_number = count_fitting([text], notation._replace(kind="float"))
    if is_number and notation.kind == "decimal":
        return _digits_cause(number, notation)
    if _PLAIN_NUMBER.fullmatch(plain) and float(plain) >= 2**63:
        hint = "Cast it to decimal or float, or leave it as text." if notation.kind == "int" else None
        return "overflow, since it does not fit in 64 bits", hint
    if is_number and notation.kind == "int":
        return "it is not a whole number", "Cast it to float or decimal."
    if count_fitting([number], notation._replace(kind="float")):
        return "its signs do not make one number, or a dash in it may be no minus", None
    cause = "the first rows show no decimal mark" if notation.decimal == NO_DECIMAL_MARK else None
    if not cause and (marks := marks_of(number))[0] == marks[1] != "":
        cause = f"its {marks[0]!r} could be a decimal or a thousands mark"
    return cause, "Set the source's `connection.decimal` and `connection.thousands` to the marks that the file uses."


def _digits_cause(number: str, notation: Notation) -> Cause:
    scale = max(places_in(number, notation.decimal), notation.scale)
    cause = "it has too many digits" + (" after the point" if scale > notation.scale else "")
    for precision in range(min(notation.precision + scale - notation.scale, MAX_DIGITS), MAX_DIGITS + 1):
        if scale <= precision and count_fitting([number], notation._replace(precision=precision, scale=scale)):
            return cause, f"A cast never rounds. Cast it to decimal({precision},{scale}), and then round if you wish."
    return f"overflow, since a decimal holds {MAX_DIGITS} digits", "Cast it to float, or leave it as text."


def _moment_cause(text: str, notation: Notation, is_blind: bool) -> Cause:
    naive, aware = (notation._replace(kind="datetime", offset_min=offset, one_offset=False) for offset in (None, 0))

    def is_datetime(text: str) -> bool:
        return bool(count_fitting([text], naive) or count_fitting([text], aware))

    if notation.kind == "date" and is_datetime(text) and (":" in text or notation.layout in COUNTS):
        return "it has a time of day", "Cast it to datetime."
    if notation.layout in COUNTS:
        if notation.layout == "excel":
            return "it is no Excel serial number from March 1900 to the year 9999", None
        return (
            f"it is no count of {_UNITS[notation.layout]} since 1970, in whole microseconds up to the year 9999",
            None,
        )
    if notation.nanoseconds and count_fitting([text], notation._replace(nanoseconds=False)):
        return "nanoseconds reach only from the year 1677 to 2262", "Leave `unit` out."
    if _PAST_MICROSECONDS.search(text) and (notation.nanoseconds or not is_datetime(text)):
        if notation.nanoseconds:
            return "its fraction is finer than a nanosecond", None
        return "its fraction is finer than a microsecond", "To keep it, cast to {type: datetime, unit: ns}."
    if notation.kind == "datetime" and is_datetime(text):
        return _offset_cause(notation, has_offset=bool(count_fitting([text], aware)))
    if zone := _ZONE_NAME.search(text):
        hint = "Remove it first, and give the cast a `zone`, as in {type: datetime, zone: America/Los_Angeles}."
        return f"it names the time zone {zone[1]}, and only offsets such as -08:00 can be read", hint
    if count := _count_cause(text):
        return count
    if is_blind:
        return "the first rows show no date, so only ISO 8601 is read", "Give the cast a `format`, such as '%d/%m/%Y'."
    return f"it is not a valid {notation.layout}", "If the column has another layout, give the cast a `format`."


def _offset_cause(notation: Notation, *, has_offset: bool) -> Cause:
    if not has_offset:
        return "it has no UTC offset, unlike the first rows", None
    if notation.offset_min is None:
        return "it has a UTC offset, unlike the first rows", "If all have one, give the cast a `format` with %z."
    return "its UTC offset is not that of the first rows", "To move all to UTC, cast to {type: datetime, utc: true}."


def _count_cause(text: str) -> Cause | None:
    number = re.fullmatch(r"(\d+)(?:[.,]\d+)?", text, re.ASCII)
    digits = len(number[1]) if number else 0
    if digits == 5:
        return "it may be an Excel serial number, a count of days since 1900", "If so, give the cast `format: excel`."
    if format := _EPOCHS.get(digits):
        return (
            f"it may be a count of {_UNITS[format]} since 1970 (the epoch)",
            f"If so, give the cast `format: {format}`.",
        )
    return ("it may be a count of nanoseconds since 1970, which no format reads", None) if digits == 19 else None
