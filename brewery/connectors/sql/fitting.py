"""Brings values into the form of the column that they go to, and refuses those that it would change.

Databases round numbers, cut text and guess at dates without a word. Some values that they would refuse are found here
too, because only a brewer knows the line that a row came from.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from brewery.connectors.sql import literals
from brewery.connectors.sql.targets import NUMBERS, TIMES, Holds, Target, describe, holds_of
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.schema import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    FLOAT,
    INT,
    JSON,
    STR,
    UTC_DATETIME,
    UUID,
    Type,
    casts,
    decimal,
    nested,
)
from brewery.schema.types import MAX_DIGITS

_SAFE_DIGITS = 15
"""A float keeps any number that has at most this many significant digits."""
WITH_OFFSET = r":\d\d[\d.:]* ?([Zz]|[-+]\d[\d:]*)\s*$"
"""Finds the UTC offset at the end of a time."""

Fitted = tuple["pl.Series", Type, "pl.Series | None"]
"""The values in a new type, and which rows could not be converted, if any."""


class Fit(NamedTuple):
    """One column of a load."""

    name: str
    """The column's name in the plan."""
    column: str
    """The column's name in the table."""
    target: Target
    type: Type = STR
    """That of the plan's values."""
    is_key: bool = False
    counts_days: bool = True
    """Whether a duration of 36 hours is written as a day and 12 hours."""
    is_newer_by: bool = False
    narrow: Target | None = None
    """With `load.evolve`: what the column holds now, if `target` is what it may be widened to."""
    hint: str = ""
    """What else can be done about a value that does not fit."""

    def apply(self, batch: Batch, table: str) -> Batch:
        """Convert the column to text, bytes, numbers, booleans or dates, and refuse a value that would change."""
        type, target, place = self.type, self.target, Place(table, column=self.column)
        if self.is_key and batch[self.name].has_nulls():
            hint = "A row without a key would be added again by every run. Drop or fill such rows first."
            raise UnfitValue("a key is missing", place, hint)
        if self.is_newer_by and batch[self.name].has_nulls():
            raise UnfitValue("a value is missing, so `newer_by` cannot compare its row", place, "Fill it in a step.")
        if target.required and batch[self.name].has_nulls():
            message = "a value is missing, and the database would refuse that or make one up"
            raise UnfitValue(message, place, "Fill it in a step, or let the column be NULL.")
        if _always_fits(type, target):
            return batch
        given = batch[self.name]
        values, new_type = self.fitted(given, type, target, place)
        return batch if values is given and new_type == type else batch.with_values(self.name, values, new_type)

    def fitted(self, given: pl.Series, type: Type, target: Target, place: Place) -> tuple[pl.Series, Type]:
        if target.container == "array":
            values, new_type, bad = self._arrays(given, type, target.parts[0], place)
        elif type.kind == "duration" and target.holds in ("duration", "time"):
            with_days = self.counts_days and target.holds == "duration"
            values, new_type, bad = literals.intervals(given, type, with_days), STR, None
        else:
            values, new_type, bad = _convert(given, type, target)
        flaws = [bad, *_beyond_limits(values, new_type, target)]
        if firsts := [flaw.arg_true()[0] for flaw in flaws if flaw is not None and flaw.any()]:
            text = casts.to_text(given.slice(min(firsts), 1), type)[0]
            message = f"{shorten(text)} would not be stored as it is: the column holds {describe(target)}"
            hint = f"Cast, round or cut the values in a step, or change the column. {self.hint}"
            raise UnfitValue(message, place, hint.strip())
        return values, new_type

    def _arrays(self, values: pl.Series, type: Type, item_target: Target, place: Place) -> Fitted:
        """Lists become PostgreSQL's literals, and so do JSON arrays, which is how files hold lists."""

        def printed(lists: pl.Series, item: Type) -> pl.Series:
            def texts(items: pl.Series) -> pl.Series:
                return literals.texts(*self.fitted(items, item, item_target, place))

            return literals.arrays(nested.with_items(lists, texts))

        if type.item:
            return printed(values, type.item), STR, None
        is_json = values.str.contains(r"(?s)^\s*\[.*\]\s*$").fill_null(False)
        if not is_json.any():
            return values, STR, None
        arrays = printed(literals.items_of_json(values.set(~is_json, None), item_target.holds == "json"), STR)
        return arrays.zip_with(is_json, values), STR, is_json & arrays.is_null()


def _always_fits(type: Type, target: Target) -> bool:
    if type.kind == "decimal" and target.holds == "decimal" and not (target.bounds or target.unsigned):
        if target.precision is None or target.scale is None:
            return target.scale is None
        return type.scale <= target.scale and type.precision - type.scale <= target.precision - target.scale
    is_plain = type.is_string or type in (INT, FLOAT, BOOL, DATE, DATETIME, UTC_DATETIME, BYTES)
    return is_plain and target == Target(holds_of(type))


def _convert(values: pl.Series, type: Type, target: Target) -> Fitted:
    holds = target.holds
    if type == BYTES:
        return values, type, None
    if holds == "bytes" or (target.text_is_hex and type == STR):
        digits = values.str.replace_all("-", "", literal=True) if type == UUID else values
        decoded = digits.str.strip_prefix("\\x").str.decode("hex", strict=False)
        return decoded, BYTES, decoded.is_null() & values.is_not_null()
    if holds == "any" and type.is_instant:
        return _cast(values, type, UTC_DATETIME._replace(unit=type.unit))
    if holds == "any" and (type in (INT, FLOAT, BOOL) or type.is_time):
        return values, type, None
    if holds == "json" and not type.is_string:
        return _cast(values, type, JSON)
    if holds == "json" and type == STR:  # The text goes in as it is, with its line breaks.
        return values, STR, casts.convert(values, STR, JSON)[1]
    if holds in TIMES and type.is_time:
        return _convert_time(values, type, holds)
    if holds == "decimal" and type in (FLOAT, BOOL) and not target.bounds:
        if target.precision and 0 <= (target.scale or 0) <= target.precision <= MAX_DIGITS:
            return _cast(values, type, decimal(target.precision, target.scale or 0))
        return (_at_safe_digits(values), STR, None) if type == FLOAT else _cast(values, type, INT)
    if type == BOOL and holds in ("float", "decimal"):
        values, type = values.cast(pl.Int64), INT
    if type not in (INT, FLOAT, BOOL):
        values, type = casts.to_text(values, type), STR

    if holds == "flag":
        numbers, bad = casts.convert(values, type, INT)
        if bad is not None and type == STR:
            numbers = numbers.fill_null(_to_bool(values, STR)[0].cast(pl.Int64))
            bad &= numbers.is_null()
        return numbers, INT, bad
    if holds == "int":
        return _cast(values, type, INT)
    if holds == "bool":
        flags, bad = _to_bool(values, type)
        return flags, BOOL, bad
    if holds == "float":
        floats, bad = casts.convert(values, type, FLOAT)
        return floats, FLOAT, None if type == FLOAT else _either(bad, _lost_digits(casts.to_text(values, type), floats))
    if holds in TIMES:
        return _convert_time(values, type, holds)
    texts = casts.to_text(values, type)
    return texts.replace("", None) if holds in ("decimal", "time") else texts, STR, None


def _cast(values: pl.Series, source: Type, target: Type) -> Fitted:
    converted, bad = casts.convert(values, source, target)
    return converted, target, bad


def _to_bool(values: pl.Series, type: Type) -> casts.Converted:
    """PostgreSQL writes its booleans as `t` and `f`."""
    flags, bad = casts.convert(values, type, BOOL)
    if bad is not None and type == STR:
        return casts.convert(values.replace({"t": "true", "T": "true", "f": "false", "F": "false"}), STR, BOOL)
    return flags, bad


def _at_safe_digits(floats: pl.Series) -> pl.Series:
    """Print floats without the noise of binary arithmetic, as a cast does, for a column wider than any decimal."""
    texts = casts.to_text(floats, FLOAT)
    rows = (texts.str.len_bytes() > _SAFE_DIGITS + 1).arg_true()
    return texts.scatter(rows, [f"{each:.{_SAFE_DIGITS}g}" for each in floats.gather(rows)]) if len(rows) else texts


def _convert_time(values: pl.Series, type: Type, holds: Holds) -> Fitted:
    if type.is_instant:
        return _cast(values, type, UTC_DATETIME)
    if type == DATE and holds == "date":
        return values, DATE, None
    times, bad = casts.convert(values, type, DATETIME)
    if holds == "date":
        dates, timed = casts.convert(times, DATETIME, DATE)
        return dates, DATE, _either(bad, timed)
    if holds == "instant" and bad is not None and type == STR:
        times = times.fill_null(casts.convert(values, STR, UTC_DATETIME)[0])
        bad &= times.is_null()
    return times, UTC_DATETIME if holds == "instant" else DATETIME, bad


def _beyond_limits(values: pl.Series, type: Type, target: Target) -> list[pl.Series]:
    flaws = []
    if type.kind == "datetime" and target.scale is not None:
        flaws.append(values.to_physical() % 10 ** (6 - target.scale) != 0)
    elif target.holds == "time" and target.scale is not None:
        flaws.append(values.str.contains(rf"\.\d{{{target.scale}}}0*[1-9]"))
    elif target.scale is not None and target.holds in NUMBERS and type.kind != "decimal":
        flaws.append(_beyond_digits(casts.to_text(values, type), target.scale, target))
    if target.bounds and type == INT:
        flaws.append((values < target.bounds[0]) | (values > target.bounds[1]))
    if target.length is not None:
        flaws.append(values.str.len_chars() > target.length if type == STR else values.bin.size() != target.length)
    if target.max_bytes:
        flaws.append(values.str.len_bytes() > target.max_bytes)
    if target.padded:
        flaws.append(values.str.ends_with(" ") & (values.str.len_chars() != target.length))
    if target.single:
        single = values.cast(pl.Float32)
        flaws.append((single.cast(pl.Float64) != values) & (single.cast(pl.String).cast(pl.Float64) != values))
    if target.unsigned:
        flaws.append(casts.to_text(values, type).str.contains(r"^\s*-[0.]*[1-9]"))
    if target.finite:
        flaws.append(values.is_infinite())
    if target.changes and (type == STR or target.holds == "int"):
        flaws.append(casts.to_text(values, type).str.contains(target.changes))
    if target.choices:
        flaws.append(~values.is_in(target.choices))
    if target.shape and type == STR:
        flaws.append(~values.str.contains(target.shape))
    if target.unique_keys:
        flaws.append(_repeats_keys(values))
    return flaws


def _beyond_digits(texts: pl.Series, scale: int, target: Target) -> pl.Series:
    whole_digits = None if target.precision is None else target.precision - scale

    def is_unfit(number: Decimal) -> bool:
        _, digits, exponent = number.as_tuple()
        if not isinstance(exponent, int) or (exponent < -scale and any(digits[exponent + scale :])):
            return True
        if target.bounds:
            return not target.bounds[0] <= number <= target.bounds[1]
        return whole_digits is not None and number != 0 and number.adjusted() >= whole_digits

    if whole_digits is None:
        whole = "-?[0-9]+"
    elif target.bounds:
        whole = f"[0-9]{{1,{whole_digits - 1}}}"
    else:
        whole = f"-?[0-9]{{1,{whole_digits}}}" if whole_digits > 0 else "-?0"
    is_usual = scale >= 0 and (whole_digits or 0) >= 0
    plain = texts.str.contains(rf"^{whole}(\.[0-9]{{0,{scale}}}0*)?$" if is_usual else "^0$")
    return _among(texts, ~plain, is_unfit)


def _repeats_keys(texts: pl.Series) -> pl.Series:
    """Find the JSON texts that repeat a key. Only those with a key twice anywhere, or an escaped one, are parsed."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError

    def is_unfit(text: str) -> bool:
        try:
            json.loads(text, object_pairs_hook=check, parse_int=str)
        except (ValueError, RecursionError):
            return True
        return False

    strings = texts.str.extract_all(r'"(?:[^"\\]|\\.)*"\s*:?')
    keys = strings.list.eval(pl.element().filter(pl.element().str.ends_with(":")).str.strip_chars_end(": \t\r\n"))
    suspects = (keys.list.n_unique() < keys.list.len()) | keys.list.join("").str.contains("\\", literal=True)
    return texts.is_in(list(filter(is_unfit, texts.filter(suspects).unique()))) if suspects.any() else suspects


def is_rounded(number: Decimal) -> bool:
    """Whether the nearest float loses some of the number's digits."""
    nearest = float(number)
    digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0"))
    return number not in (Decimal(repr(nearest)), Decimal(f"{nearest:.{max(digits - 1, 0)}e}"))


def _lost_digits(texts: pl.Series, floats: pl.Series) -> pl.Series:
    suspects = texts.str.len_bytes() > _SAFE_DIGITS
    if (extreme := ~floats.abs().is_between(1e-307, 1e308)).any():  # Near its limits, a float keeps fewer digits.
        suspects |= extreme & texts.str.contains("[eE]")
    if suspects.any():
        suspects &= floats.is_not_null() & (texts != casts.to_text(floats, FLOAT))
    return _among(texts, suspects, is_rounded)


def _among(texts: pl.Series, suspects: pl.Series, is_bad: Callable[[Decimal], bool]) -> pl.Series:
    """Mark the suspects for which `is_bad` holds. There are few, so each is judged in Python."""

    def judge(text: str) -> bool:
        try:
            return is_bad(Decimal(text))
        except InvalidOperation:
            return True

    return texts.is_in(list(filter(judge, texts.filter(suspects).unique()))) if suspects.any() else suspects


def _either(first: pl.Series | None, second: pl.Series | None) -> pl.Series | None:
    return first if second is None else second if first is None else first | second
