"""Converts between columns and the Python values that users' code takes and returns.

A value that does not have its column's type becomes text, and is then cast as a CSV cell would be. So the outcome for
one row never depends on the other rows in its batch.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any, TypeVar
from uuid import UUID

from brewery.errors import DataError
from brewery.functions.tea import KINDS, SIMPLE
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.rows.convert import Convert
from brewery.ops.work import Work
from brewery.schema import HIDDEN_MARK, JSON, STR, UTC_DATETIME, Kind, Type, casts, common_type, decimal, in_zone
from brewery.schema.types import MAX_DIGITS

T = TypeVar("T")

_MINUTE = timedelta(minutes=1)
_UNCLEAR_POINT = r"^\s*([-+]?[1-9]\d{0,2})\.(\d{3})\s*$"
_AS_THEY_ARE = {**SIMPLE, bytes: "bytes"}
_POSITION = f"{HIDDEN_MARK}position"


def to_python(batch: Batch, name: str) -> list[Any]:
    values, type = batch[name], batch.columns[name].type
    if type.offset_min is not None:
        zone = timezone(type.offset_min * _MINUTE)
        return [value and value.replace(tzinfo=zone) for value in values.to_list()]
    if type.kind == "uuid":
        return [value and UUID(value) for value in values.to_list()]
    return casts.to_polars(values, type).to_list()


def type_of_value(value: Any) -> Type | None:
    """Return a value's type, or None if it is missing. Lists and dicts are JSON, and unknown types are text."""
    value = _plain(value)
    if value is None:
        return None
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None:
        zone = getattr(value.tzinfo, "key", None)
        return in_zone(zone) if zone else Type("datetime", offset // _MINUTE)
    if isinstance(value, Decimal):
        exponent = value.as_tuple().exponent
        scale = max(-exponent, 0) if isinstance(exponent, int) else None
        return STR if scale is None or max(value.adjusted() + 1, 0) + scale > MAX_DIGITS else decimal(MAX_DIGITS, scale)
    if isinstance(value, list | tuple | dict):
        return JSON
    if isinstance(value, time) and value.tzinfo:
        return STR
    return next((Type(kind) for cls, kind in KINDS.items() if isinstance(value, cls)), STR)


def shared_type(types: Iterable[Type | None]) -> Type:
    """The type of a column whose values have these types."""
    found = [type for type in dict.fromkeys(types) if type]
    if len(found) > 1 and all(type.is_instant for type in found):
        return UTC_DATETIME
    return common_type(found or [STR]) or STR


def type_for(values: Sequence[Any], kind: Kind | None = None) -> Type:
    """The type of a column of these values. If it is declared to be of some kind, they settle what that leaves open."""
    if kind == "decimal":
        numbers = (Decimal(f"{value:.15g}") if isinstance(value, float) else value for value in values)
        return decimal(MAX_DIGITS, max((type.scale for type in map(type_of_value, numbers) if type), default=0))
    found = shared_type(map(type_of_value, values))
    return found if kind in (None, found.kind) else Type(kind or "str")


def column_of(values: Sequence[Any], target: Type) -> pl.Series:
    """The values in the target's type if Polars takes them all as they are, and otherwise as text for `conform`."""
    if target.is_nested:
        return _nested(values, target)
    kinds = {_AS_THEY_ARE.get(cls) for cls in set(map(type, values)) - {NoneType}}
    fits = kinds <= ({"int", "float"} if target.kind == "float" else {target.kind}) and target.unit == "us"
    if fits and target.kind == "datetime":
        fits = not target.is_instant and not any(value and value.tzinfo for value in values)
    if fits:
        with suppress(OverflowError, TypeError, UnicodeError):
            column = casts.from_polars(pl.Series(values, dtype=target.dtype))
            if not (kinds >= {"int"} and target.kind == "float" and casts.may_be_rounded(column)):
                return column
    return texts_of(values, target)


def texts_of(values: Iterable[Any], target: Type) -> pl.Series:
    texts = [_text(_plain(value), target) for value in values]
    try:
        "".join(filter(None, texts)).encode()
    except UnicodeEncodeError as error:
        raise DataError(f"a string holds {error.object[error.start]!r}, which is no character") from None
    return pl.Series(texts, dtype=pl.String)


def without_unclear_points(values: pl.Series, target: Type | None) -> pl.Series:
    """For code that got text with decimal commas: `1.250` from it may be that text, or a fraction that it wrote.

    Such a text is replaced by its two readings, so that the cast to a number refuses it and its message shows why.
    """
    if values.dtype != pl.String or not (target and target.is_number):
        return values
    return values.str.replace(_UNCLEAR_POINT, "${1}.${2} or ${1}${2}")


def conform(
    batch: Batch, types: Mapping[str, Type], work: Work, hint: str | None = None, guessed: Container[str] = ()
) -> Batch:
    """Cast these columns to their planned types. `hint` goes with each row that does not fit.

    In a column whose type was `guessed`, the user never asked for floats, so an integer that would be rounded is bad.
    """
    known = len(work.bad_rows)
    for name, target in types.items():
        source = batch.columns[name].type
        if source == target:
            continue
        if batch[name].null_count() == batch.height:
            batch = batch.with_missing(name, target)
        elif casts.can_convert(source, target):
            batch = Convert(name, target, exact=name in guessed).apply(batch, work)
        else:
            raise DataError(f"column {name!r} should be {target}, but is {source}", hint=hint)
    if hint:
        work.bad_rows[known:] = [bad_row._replace(hint=hint) for bad_row in work.bad_rows[known:]]
    return batch


def each_row(
    batch: Batch, outcomes: Iterator[T], work: Work, explain: Callable[[BaseException], tuple[str, str | None]]
) -> tuple[Batch, list[T]]:
    """Take one outcome for each row, and reject the rows that raise. Return the remaining rows and their outcomes.

    `outcomes` must be able to go on after an exception, as a `map` can. This keeps the loop out of Python.
    """
    results: list[T] = []
    failures: dict[int, tuple[str, str | None]] = {}
    while len(results) + len(failures) < batch.height:
        try:
            results.extend(outcomes)
            if len(results) + len(failures) < batch.height:
                raise StopIteration  # The user's code raised this, and `extend` took it for the end.
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            failures[len(results) + len(failures)] = explain(error)
            # After a sort, a later row may be earlier in the input, and so be the one to report.
            if len(failures) == 1 and not work.keeps_rejects and batch.origins and batch.origins.values().is_sorted():
                break
    if not failures:
        return batch, results
    return reject_rows(batch.slice(0, len(results) + len(failures)), failures, work), results


def reject_rows(batch: Batch, failures: Mapping[int, tuple[str, str | None]], work: Work) -> Batch:
    """`failures` has a reason and a hint for each bad row's position."""
    positions = pl.int_range(batch.height, eager=True)
    marked = batch.with_values(_POSITION, positions, Type("int"))
    bad = positions.is_in(list(failures))
    return work.reject(marked, bad, None, lambda rows: [failures[at] for at in rows[_POSITION]]).select(batch.columns)


def from_numpy(values: Any) -> Any:
    """The built-in values of an array or a scalar. NumPy would give times in nanoseconds as plain integers."""
    if values.dtype not in ("M8[ns]", "m8[ns]"):
        return values.tolist()
    return values.astype(f"{values.dtype.kind}8[us]").tolist()


def _plain(value: Any) -> Any:
    """The built-in counterpart of a value from NumPy, pandas or an enum; None for any kind of missing value."""
    if type(value) not in KINDS:
        library = type(value).__module__.partition(".")[0]
        if isinstance(value, Enum):
            return _plain(value.value)
        if library == "numpy":
            value = from_numpy(value)
        elif library == "pandas" and type(value).__name__ in ("NAType", "NaTType"):
            return None
    return None if isinstance(value, float | Decimal) and value != value else value


def _text(value: Any, target: Type) -> str | None:
    if value is None:
        return None
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.hex()
    if target.kind in ("int", "float", "bool") and isinstance(value, bool | float) and value in (0, 1):
        return str(float(value) if target.kind == "float" else int(value))
    if target == JSON and not isinstance(value, str):
        return json.dumps(value, default=str)
    if target.kind == "decimal" and isinstance(value, float):
        value = f"{value:.14e}"
    if target.is_number and not isinstance(value, str) and re.match(_UNCLEAR_POINT, str(value)):
        return f"{value}0"  # A number is never in doubt; see `without_unclear_points`.
    if isinstance(value, datetime):
        return str(value.date() if target.kind == "date" and value.timetz() == time() else value)
    return str(datetime.combine(value, time()) if target.kind == "datetime" and isinstance(value, date) else value)


def _nested(values: Sequence[Any], target: Type) -> pl.Series:
    with suppress(OverflowError, TypeError, ValueError, pl.exceptions.PolarsError):
        column = pl.Series(values, dtype=casts.outside_dtype(target))
        if column.to_list() == list(values):  # Polars would round a decimal, or drop a key, to make it fit.
            return column
    raise DataError(f"a value does not fit a column of type {target}", hint="Declare the column as json or str.")
