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
from enum import Enum
from types import NoneType
from typing import Any, TypeVar

from brewery.errors import DataError
from brewery.functions.tea import KINDS
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.rows.convert import Convert
from brewery.ops.work import Work
from brewery.schema import HIDDEN_MARK, STR, Column, Type, blend, casts

T = TypeVar("T")

_MINUTE = timedelta(minutes=1)
_UNCLEAR_POINT = r"^\s*([-+]?[1-9]\d{0,2})\.(\d{3})\s*$"
_POSITION = f"{HIDDEN_MARK}position"


def to_python(batch: Batch, name: str) -> list[Any]:
    values, offset_min = batch[name].to_list(), batch.columns[name].type.offset_min
    if offset_min is None:
        return values
    zone = timezone(offset_min * _MINUTE)
    return [value and value.replace(tzinfo=zone) for value in values]


def type_of_value(value: Any) -> Type | None:
    """None for a missing value. Whatever Brewery has no type for is text."""
    value = _plain(value)
    if value is None:
        return None
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None:
        return Type("datetime", offset // _MINUTE)
    return next((Type(kind) for cls, kind in KINDS.items() if isinstance(value, cls)), STR)


def common_type(types: Iterable[Type | None]) -> Type:
    found = [type for type in dict.fromkeys(types) if type]
    if found and all(type.offset_min is not None for type in found):
        return found[0] if len(found) == 1 else Type("datetime", 0)
    return blend([Column(type) for type in found]).type


def column_of(values: Sequence[Any], target: Type) -> pl.Series:
    """The values in the target's type if they all have it, and otherwise as text for `conform`."""
    if not target.is_basic:
        return _foreign(values, target)
    kinds = {KINDS.get(cls) for cls in set(map(type, values)) - {NoneType}}
    fits = kinds <= ({"int", "float"} if target.kind == "float" else {target.kind})
    if fits and target.kind == "datetime":
        fits = target.offset_min is None and not any(value and value.tzinfo for value in values)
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


def _plain(value: Any) -> Any:
    """The built-in counterpart of a value from NumPy, pandas or an enum; None for any kind of missing value."""
    if type(value) not in KINDS:
        library = type(value).__module__.partition(".")[0]
        if isinstance(value, Enum):
            return _plain(value.value)
        if library == "numpy":
            value = (value.astype("M8[us]") if value.dtype == "M8[ns]" else value).tolist()
        elif library == "pandas" and type(value).__name__ in ("NAType", "NaTType"):
            return None
    return None if isinstance(value, float) and value != value else value


def _text(value: Any, target: Type) -> str | None:
    if value is None:
        return None
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.hex()
    if target.kind in ("int", "float", "bool") and isinstance(value, bool | float) and value in (0, 1):
        return str(float(value) if target.kind == "float" else int(value))
    if target.is_number and not isinstance(value, str) and re.match(_UNCLEAR_POINT, str(value)):
        return f"{value}0"  # A number is never in doubt; see `without_unclear_points`.
    if isinstance(value, datetime):
        return str(value.date() if target.kind == "date" and value.timetz() == time() else value)
    return str(datetime.combine(value, time()) if target.kind == "datetime" and isinstance(value, date) else value)


def _foreign(values: Sequence[Any], target: Type) -> pl.Series:
    with suppress(OverflowError, TypeError, ValueError, pl.exceptions.PolarsError):
        column = pl.Series(values, dtype=target.dtype)
        if column.to_list() == list(values):  # Polars would round a decimal, or drop a key, to make it fit.
            return column
    raise DataError(f"a value does not fit a column of type {target}", hint="Declare the column as str.")
