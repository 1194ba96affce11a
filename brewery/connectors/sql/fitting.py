"""Brings values into the form of the column that they go to, and refuses those that it would change.

Databases round numbers, cut text and guess at dates without a word. Some values that they would refuse are found here
too, because only a brewer knows the line that a row came from.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, NamedTuple

from brewery.connectors.sql.pieces import INSTANT
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.schema import BOOL, BYTES, DATE, DATETIME, FLOAT, INT, STR, Type, casts

Holds = Literal[
    "int", "float", "decimal", "bool", "flag", "date", "datetime", "instant", "time", "text", "json", "bytes", "any"
]
"""A `flag` is a small integer that usually stands for a boolean. `any` is a column that takes values as they are."""
NUMBERS = ("int", "float", "decimal", "bool", "flag")
TIMES = ("date", "datetime", "instant")
_SAFE_DIGITS = 15
"""A float keeps any number that has at most this many significant digits."""
WITH_OFFSET = r":\d\d[\d.:]* ?([Zz]|[-+]\d[\d:]*)\s*$"
"""Finds the UTC offset at the end of a time."""


class Target(NamedTuple):
    """What a column holds unchanged."""

    holds: Holds
    scale: int | None = None
    """The digits after the point, of a number or of the seconds."""
    length: int | None = None
    """The most characters of text, or the exact number of bytes."""
    max_bytes: int | None = None
    """The most bytes of text."""
    padded: bool = False
    """The column pads text to `length` with spaces, so only text of that length keeps its trailing spaces."""
    single: bool = False
    """A float of 32 bits."""
    finite: bool = False
    changes: str | None = None
    """A regular expression that finds other values that would be changed."""
    choices: tuple[str, ...] = ()
    shape: str | None = None
    """A regular expression that text must match, or the database would guess at its meaning."""
    precision: int | None = None
    """All the digits of a decimal."""
    bounds: tuple[int, int] | None = None
    """The least and the greatest value of an integer."""
    unique_keys: bool = False
    """The column holds JSON, and keeps only the last value of a key that an object repeats."""
    text_is_hex: bool = False
    """The column takes any value but is meant for bytes, so text is decoded as hexadecimal."""
    required: bool = False
    """The database would put a value of its own in place of a missing one."""
    container: Literal["array", "multirange", "record"] | None = None
    """How a value's text is made up of other values. A range is written like a record of two fields."""
    parts: tuple[Target, ...] = ()
    """The fields of a record, or the one kind of item in another container."""
    server_type: str | None = None
    """Set if only the server can tell whether a text is kept. It converts the text to this type, for comparison."""
    description: str | None = None
    """What the column holds, for messages, where the other fields do not say it well."""

    @property
    def asks_server(self) -> bool:
        return self.server_type is not None or any(part.asks_server for part in self.parts)


def integer(bits: int, *, signed: bool = True) -> Target:
    """An integer column. One that outgrows Brewery's own integers takes its values as decimals."""
    bounds = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    if bits < 64:
        return Target("int", bounds=bounds)
    return Target("int") if signed else Target("decimal", scale=0, precision=len(str(bounds[1])), bounds=bounds)


def target_of(column_type: str, known: Mapping[str, Target]) -> Target:
    """Look a type up by its name, and apply the sizes in its brackets. The database itself parses unknown types."""
    sizes = re.search(r"\((\d+)(?:, ?(-?\d+))?\)", column_type)
    name = re.sub(r"\([-\d, ]*\)", "", column_type).lower()
    target = known.get(name, Target("text"))
    if not sizes or name not in known:
        return target
    if target.holds == "decimal" or (target.holds == "float" and sizes[2]):
        precision = int(sizes[1]) if target.holds == "decimal" else None
        return target._replace(scale=int(sizes[2] or 0), precision=precision)
    if target.holds in ("datetime", "instant", "time"):
        return target._replace(scale=int(sizes[1]))
    return target._replace(length=int(sizes[1])) if target.holds in ("text", "bytes") else target


def holds_of(type: Type) -> Holds:
    """The kind of column that is made for a type."""
    if type.kind == "str":
        return "text"
    if type.is_basic:
        return "instant" if type.offset_min is not None else type.kind  # type: ignore[return-value]
    if isinstance(type.dtype, pl.Datetime):
        return "instant" if type.dtype.time_zone else "datetime"
    if type.dtype.is_numeric():
        return "decimal"
    if type.dtype.is_nested():
        return "json"
    return "bytes" if type == BYTES else "time" if type.dtype == pl.Time else "text"


def decimal_size(type: Type) -> str:
    """Precision and scale, for a decimal or an integer wider than 64 bits."""
    if isinstance(type.dtype, pl.Decimal):
        return f"({type.dtype.precision},{type.dtype.scale})"
    return "(20,0)" if type.dtype == pl.UInt64 else "(39,0)"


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
    """The column's name in the plan."""
    column: str
    """The column's name in the table."""
    target: Target
    is_key: bool = False
    is_text: bool = False
    """Whether the plan's values are text."""

    def apply(self, batch: Batch, table: str) -> Batch:
        """Convert the column to bytes or to one of Brewery's own types, and refuse a value that would change."""
        type, target = batch.columns[self.name].type, self.target
        if self.is_key and batch[self.name].has_nulls():
            hint = "A row without a key would be added again by every run. Drop or fill such rows first."
            raise UnfitValue("a key is missing", Place(table, column=self.column), hint)
        if target.required and batch[self.name].has_nulls():
            message = "a value is missing, and the database would make one up"
            raise UnfitValue(message, Place(table, column=self.column), "Fill it in a step, or let the column be NULL.")
        if type.is_basic and target == Target(holds_of(type)) and target.holds != "instant":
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
    if type == BYTES:
        return values, type, None
    if holds == "bytes" or (target.text_is_hex and type == STR):
        decoded = casts.to_text(values, type).str.strip_prefix("\\x").str.decode("hex", strict=False)
        return decoded, BYTES, decoded.is_null() & values.is_not_null()
    if type == FLOAT and holds == "decimal" and not target.bounds:
        values = _at_safe_digits(values)
    if not type.is_basic:
        values, type = casts.to_text(values, type), STR
    if type == BOOL and holds in ("float", "decimal"):
        values, type = values.cast(pl.Int64), INT

    if holds == "any":
        return values, type, None
    if holds == "flag":
        numbers, bad = casts.convert(values, type, INT)
        if bad is not None and type == STR:
            numbers = numbers.fill_null(_to_bool(values, STR)[0].cast(pl.Int64))
            bad &= numbers.is_null()
        return numbers, INT, bad
    if holds in ("int", "bool"):
        converted, bad = casts.convert(values, type, INT) if holds == "int" else _to_bool(values, type)
        return converted, INT if holds == "int" else BOOL, bad
    if holds == "float":
        floats, bad = casts.convert(values, type, FLOAT)
        return floats, FLOAT, None if type == FLOAT else _either(bad, _lost_digits(casts.to_text(values, type), floats))
    if holds in TIMES:
        return _convert_time(values, type, holds)
    texts = casts.to_text(values, type)
    return texts.replace("", None) if holds in ("decimal", "time") else texts, STR, None


def _to_bool(values: pl.Series, type: Type) -> casts.Converted:
    """PostgreSQL writes its booleans as `t` and `f`."""
    flags, bad = casts.convert(values, type, BOOL)
    if bad is not None and type == STR:
        return casts.convert(values.replace({"t": "true", "T": "true", "f": "false", "F": "false"}), STR, BOOL)
    return flags, bad


def _at_safe_digits(floats: pl.Series) -> pl.Series:
    """Drop the noise of binary arithmetic, so that `3 * 19.95` is 59.85."""
    rounded, sizes = floats.round_sig_figs(_SAFE_DIGITS), floats.abs()
    # Polars rounds by scaling, which can be off near a tie, and where the power of ten is not an exact float.
    last_place = 10.0 ** (sizes.log10().floor() - (_SAFE_DIGITS - 1))
    unsure = ((rounded - floats).abs() > 0.35 * last_place) | ((sizes > 0) & ~sizes.is_between(1e-7, 1e14))
    if not unsure.any():
        return rounded
    return rounded.scatter(unsure.arg_true(), [float(f"{each:.{_SAFE_DIGITS}g}") for each in floats.filter(unsure)])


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
    """Only JSON that has a key twice anywhere, or an escape in one, needs to be parsed."""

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


def _describe(target: Target) -> str:
    places = "" if target.scale is None else f" with {target.scale} decimal place(s)"
    if target.description:
        return target.description
    if target.holds == "bytes" or target.text_is_hex:
        return f"{f'exactly {target.length} ' if target.length else ''}bytes, which text must give in hexadecimal"
    if target.bounds:
        return f"whole numbers from {target.bounds[0]} to {target.bounds[1]}"
    if target.unique_keys:
        return "JSON in which no object repeats a key"
    if target.choices:
        return "one of " + ", ".join(map(repr, target.choices[:20]))
    if target.holds == "text" and target.length is not None:
        spaces = ", without spaces at the end" if target.changes or target.padded else ""
        return f"text of up to {target.length} character(s){spaces}"
    return {
        "int": "whole numbers",
        "float": f"{'finite ' if target.finite else ''}floats of about {7 if target.single else 16} digits{places}",
        "decimal": f"numbers{f' of up to {target.precision} digits' if target.precision else ''}{places}",
        "bool": "true or false",
        "flag": "true, false or whole numbers",
        "date": "dates, such as 2024-01-31",
        "datetime": f"times without an offset, such as 2024-01-31 12:00:00{places and ',' + places}",
        "instant": f"times, such as 2024-01-31 12:00:00+01:00{places and ',' + places}",
        "time": f"times without an offset, such as 12:00:00{places and ',' + places}",
        "any": "numbers wherever text looks like one",
    }.get(target.holds, "text without spaces at the end")
