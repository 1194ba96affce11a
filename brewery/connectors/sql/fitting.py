"""Brings values into the form of the column that they go to, and refuses those that it would change.

Databases round numbers, cut text and guess at dates without a word. What they do refuse, such as an integer out of
range, is left to them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Literal, NamedTuple

from brewery import casts
from brewery.connectors.sql.pieces import INSTANT
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, STR, Type

Holds = Literal[
    "int", "float", "decimal", "bool", "flag", "date", "datetime", "instant", "time", "text", "json", "bytes", "any"
]
"""A `flag` is a small integer that usually stands for a boolean. `any` is a column that takes values as they are."""
NUMBERS = ("int", "float", "decimal", "bool", "flag")
TIMES = ("date", "datetime", "instant")
_SAFE_DIGITS = 15
"""A float keeps any number that has no more significant digits."""


class Target(NamedTuple):
    """What a column holds unchanged."""

    holds: Holds
    scale: int | None = None
    """The digits after the point, of a number or of the seconds."""
    length: int | None = None
    """The most characters of text, or the exact number of bytes."""
    single: bool = False
    """A float of 32 bits."""
    finite: bool = False
    changes: str | None = None
    """A regular expression that finds other values that would be changed."""
    choices: tuple[str, ...] = ()


def target_of(column_type: str, known: Mapping[str, Target]) -> Target:
    """Look a type up by its name, and apply the sizes in its brackets. The database itself parses unknown types."""
    sizes = re.search(r"\((\d+)(?:, ?(-?\d+))?\)", column_type)
    name = re.sub(r"\([-\d, ]*\)", "", column_type).lower()
    target = known.get(name, Target("text"))
    if not sizes or name not in known:
        return target
    if target.holds == "decimal" or (target.holds == "float" and sizes[2]):
        return target._replace(scale=int(sizes[2] or 0))
    if target.holds in ("datetime", "instant", "time"):
        return target._replace(scale=int(sizes[1]))
    return target._replace(length=int(sizes[1])) if target.holds in ("text", "bytes") else target


def holds_of(type: Type) -> Holds:
    """The kind of column that is made for a type."""
    if type.kind == "str":
        return "text"
    if type.kind != "other":
        return "instant" if type.offset_min is not None else type.kind
    if isinstance(type.foreign, pl.Datetime):
        return "instant" if type.foreign.time_zone else "datetime"
    if type.foreign.is_numeric():
        return "decimal"
    if type.foreign.is_nested():
        return "json"
    return "bytes" if type.foreign == pl.Binary else "time" if type.foreign == pl.Time else "text"


def decimal_size(type: Type) -> str:
    """Precision and scale, for a decimal or an integer wider than 64 bits."""
    if isinstance(type.foreign, pl.Decimal):
        return f"({type.foreign.precision},{type.foreign.scale})"
    return "(20,0)" if type.foreign == pl.UInt64 else "(39,0)"


def can_hold(target: Target, type: Type) -> bool:
    """Whether any value of this type could go into such a column."""
    source = holds_of(type)
    if source == "bytes" or target.holds == "bytes":
        return target.holds in ("bytes", "any") and source in ("bytes", "text")
    if source == "text" or target.holds in ("text", "json", "any"):
        return True
    if source == "instant":
        return target.holds == "instant"
    return any(source in kinds and target.holds in kinds for kinds in (NUMBERS, TIMES, ("time",)))


class Fit(NamedTuple):
    """One column of a load."""

    name: str
    """As the plan calls it."""
    column: str
    """As the table calls it."""
    target: Target
    is_key: bool = False

    def apply(self, batch: Batch, table: str) -> Batch:
        """Afterwards the column holds bytes, or is of one of Brewery's own types."""
        type, target = batch.slots[self.name].type, self.target
        if self.is_key and batch[self.name].has_nulls():
            hint = "A row without a key would be added again by every run. Drop or fill such rows first."
            raise UnfitValue("a key is missing", Place(table, column=self.column), hint)
        if type.kind != "other" and target == Target(holds_of(type)) and target.holds != "instant":
            return batch

        given = batch[self.name]
        values, new_type, bad = _convert(given, type, target)
        flaws = [bad, *_beyond_limits(values, new_type, target)]
        if firsts := [flaw.arg_true()[0] for flaw in flaws if flaw is not None and flaw.any()]:
            text = casts.to_text(given.slice(min(firsts), 1), type)[0]
            message = f"{shorten(text)} would not be stored as it is: the column holds {_describe(target)}"
            hint = "Cast, round or cut the values in a step, or change the column."
            raise UnfitValue(message, Place(table, column=self.column), hint)
        return batch if values is given and new_type == type else batch.with_values(self.name, values, new_type)


def _convert(values: pl.Series, type: Type, target: Target) -> tuple[pl.Series, Type, pl.Series | None]:
    holds = holds_of(type) if target.holds == "any" and holds_of(type) in TIMES else target.holds
    if holds == "bytes" or type.foreign == pl.Binary:
        return values.cast(pl.Binary), Type("other", foreign=pl.Binary()), None
    if type.kind == "other":
        values, type = casts.to_text(values, type), STR
    if type == BOOL and holds in ("float", "decimal"):
        values, type = values.cast(pl.Int64), INT

    if holds == "any":
        return values, type, None
    if holds == "flag":
        numbers, bad = casts.convert(values, type, INT)
        if bad is not None and type == STR:
            numbers = numbers.fill_null(casts.convert(values, STR, BOOL)[0].cast(pl.Int64))
            bad &= numbers.is_null()
        return numbers, INT, bad
    if holds in ("int", "bool"):
        wanted = INT if holds == "int" else BOOL
        converted, bad = casts.convert(values, type, wanted)
        return converted, wanted, bad
    if holds == "float":
        floats, bad = casts.convert(values, type, FLOAT)
        return floats, FLOAT, None if type == FLOAT else _either(bad, _lost_digits(casts.to_text(values, type), floats))
    if holds in TIMES:
        return _convert_time(values, type, holds)
    texts = casts.to_text(values, type)
    return texts.replace("", None) if holds in ("decimal", "time") else texts, STR, None


def _convert_time(values: pl.Series, type: Type, holds: Holds) -> tuple[pl.Series, Type, pl.Series | None]:
    if type.offset_min is not None:
        return casts.convert(values, type, INSTANT)[0], INSTANT, None
    if type == DATE and holds == "date":
        return values, DATE, None
    times, bad = casts.convert(values, type, DATETIME)
    if holds == "date":
        dates, timed = casts.convert(times, DATETIME, DATE)
        return dates, DATE, _either(bad, timed)
    if holds == "instant" and bad is not None:
        times = times.fill_null(casts.convert(values, STR, INSTANT)[0])
        bad &= times.is_null()
    return times, INSTANT if holds == "instant" else DATETIME, bad


def _beyond_limits(values: pl.Series, type: Type, target: Target) -> list[pl.Series]:
    flaws = []
    if type.kind == "datetime" and target.scale is not None:
        flaws.append(values.to_physical() % 10 ** (6 - target.scale) != 0)
    elif target.holds == "time" and target.scale is not None:
        flaws.append(values.str.contains(rf"\.\d{{{target.scale}}}0*[1-9]"))
    elif target.scale is not None and target.holds in NUMBERS:
        flaws.append(_beyond_scale(casts.to_text(values, type), target.scale))
    if target.length is not None:
        flaws.append(values.str.len_chars() > target.length if type == STR else values.bin.size() != target.length)
    if target.single:
        single = values.cast(pl.Float32)
        flaws.append((single.cast(pl.Float64) != values) & (single.cast(pl.String).cast(pl.Float64) != values))
    if target.finite:
        flaws.append(values.is_infinite())
    if target.changes and (type == STR or target.holds == "int"):
        flaws.append(casts.to_text(values, type).str.contains(target.changes))
    if target.choices:
        flaws.append(~values.is_in(target.choices))
    return flaws


def _beyond_scale(texts: pl.Series, scale: int) -> pl.Series:
    def is_rounded(number: Decimal) -> bool:
        _, digits, exponent = number.as_tuple()
        return not isinstance(exponent, int) or (exponent < -scale and any(digits[exponent + scale :]))

    plain = texts.str.contains(rf"^-?[0-9]+(\.[0-9]{{0,{scale}}}0*)?$" if scale >= 0 else "^0$")
    return _among(texts, ~plain, is_rounded)


def _lost_digits(texts: pl.Series, floats: pl.Series) -> pl.Series:
    def is_rounded(number: Decimal) -> bool:
        nearest = float(number)
        digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0"))
        return number not in (Decimal(repr(nearest)), Decimal(f"{nearest:.{max(digits - 1, 0)}e}"))

    suspects = texts.str.len_bytes() > _SAFE_DIGITS
    if suspects.any():
        suspects &= floats.is_not_null() & (texts != casts.to_text(floats, FLOAT))
    return _among(texts, suspects, is_rounded)


def _among(texts: pl.Series, suspects: pl.Series, is_bad: Callable[[Decimal], bool]) -> pl.Series:
    """Judge the few unusual numbers one by one."""

    def judge(text: str) -> bool:
        try:
            return is_bad(Decimal(text))
        except InvalidOperation:
            return True

    return texts.is_in(list(filter(judge, texts.filter(suspects).unique()))) if suspects.any() else suspects


def _either(first: pl.Series | None, second: pl.Series | None) -> pl.Series | None:
    return first if second is None else second if first is None else first | second


def _describe(target: Target) -> str:
    places = "" if target.scale is None else f" with {target.scale} decimal place(s)"
    if target.choices:
        return "one of " + ", ".join(map(repr, target.choices[:20]))
    if target.holds == "text" and target.length is not None:
        return f"text of up to {target.length} character(s){', without spaces at the end' if target.changes else ''}"
    return {
        "int": "whole numbers" + (" that are full years" if target.changes else ""),
        "float": f"{'finite ' if target.finite else ''}floats of about {7 if target.single else 16} digits{places}",
        "decimal": f"numbers{places}",
        "bool": "true or false",
        "flag": "true, false or whole numbers",
        "date": "dates, such as 2024-01-31",
        "datetime": f"times without an offset, such as 2024-01-31 12:00:00{places and ',' + places}",
        "instant": f"times, such as 2024-01-31 12:00:00+01:00{places and ',' + places}",
        "time": f"times of day{places}{', without an offset' if target.changes else ''}",
        "bytes": f"exactly {target.length} byte(s)",
        "any": "numbers wherever text looks like one",
    }.get(target.holds, "text without spaces at the end")
