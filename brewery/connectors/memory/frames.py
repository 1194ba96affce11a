"""Makes a Polars frame of the caller's table, with every value as it was given."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time
from importlib import import_module
from typing import Any
from uuid import UUID

from brewery.errors import DataError, Place, shorten
from brewery.lazy import pl


def to_polars(table: Any, label: str) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if type(table).__module__.startswith("pandas"):
        return _from_pandas(table, label)
    frame = pl.DataFrame(table)
    for name, values in table.items() if isinstance(table, dict) else ():
        if isinstance(values, list | tuple):
            _require_unchanged(values, frame[name], label)
    return frame


def _from_pandas(table: Any, label: str) -> pl.DataFrame:
    table = table.to_frame(table.name or "") if table.ndim == 1 else table
    # Polars would leave the index behind, which is right only if it merely numbers the rows, or repeats a column.
    key = table.index.name
    is_column = (
        key is not None and key in list(table.columns) and table[key].to_numpy().tolist() == table.index.tolist()
    )
    if not is_column and (any(table.index.names) or (len(table) and table.index.inferred_type != "integer")):
        table = table.reset_index(allow_duplicates=True)
    # A name of several levels, as `agg` gives, is joined like a header of several rows.
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table.columns]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise DataError("two columns have this name", Place(label, column=name), "Rename one, or the index.")
    table = table.set_axis(names, axis="columns")
    columns = list(table.items())
    for name, column in columns:
        if column.dtype.name.startswith("period"):
            raise DataError(
                "it holds pandas periods", Place(label, column=name), "Convert them to text or times first."
            )
    try:
        import_module("pyarrow")
    except ImportError:  # Polars needs it for all but NumPy's own types, and pandas does not install it.
        return pl.DataFrame([_without_arrow(name, column, label) for name, column in columns])
    return pl.DataFrame([_with_arrow(name, column, label) for name, column in columns])


def _with_arrow(name: str, column: Any, label: str) -> pl.Series:
    if column.dtype == object and any(isinstance(value, UUID) for value in column.dropna().head(1)):
        return _without_arrow(name, column, label)  # Arrow would make bytes of them.
    try:
        held = pl.DataFrame(column.to_frame()).to_series()
    except (OverflowError, TypeError, ValueError) as error:
        hint = "Convert its values to one type first, as with `astype(str)`."
        raise DataError(f"it cannot be read: {error}", Place(label, column=name), hint) from None
    if column.dtype == object and held.dtype != pl.String:
        _require_unchanged(column.to_numpy(object, na_value=None).tolist(), held, label)
    return held


def _without_arrow(name: str, column: Any, label: str) -> pl.Series:
    import numpy as np

    if column.dtype == "category":
        categories = _without_arrow(name, column.cat.categories.to_series(), label)
        return categories.gather(pl.Series(column.cat.codes.to_numpy()).replace(-1, None))
    if zone := getattr(column.dtype, "tz", None):
        in_utc = _without_arrow(name, column.dt.tz_convert(None), label)
        return in_utc.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone).replace("UTC", "") or "UTC")
    if column.dtype.kind in "mM" and column.dt.unit == "s":  # Polars has no unit as coarse.
        column = column.dt.as_unit("ms")
    if column.dtype.kind != "O":
        if isinstance(column.dtype, np.dtype):
            return pl.Series(name, column.to_numpy(), nan_to_null=True)
        filled = pl.Series(name, column.to_numpy(column.dtype.numpy_dtype, na_value=0))
        return filled.set(pl.Series(column.isna().to_numpy()), None)
    values = column.to_numpy(object, na_value=None).tolist()
    return _require_unchanged(values, pl.Series(name, values, strict=not _is_mixed(values)), label)


def _is_mixed(values: Sequence[Any]) -> bool:
    """Times with and without a zone count as two types."""
    types = set(map(type, values)) - {type(None)}
    return len(types) > 1 or (types == {datetime} and len({value.tzinfo is None for value in filter(None, values)}) > 1)


def _require_unchanged(values: Sequence[Any], column: pl.Series, label: str) -> pl.Series:
    """Polars forces a list of mixed values into one type, so that a datetime among dates would lose its time."""
    if column.dtype.is_nested() or _is_mixed(values):
        for row, (given, held) in enumerate(zip(values, column.to_list(), strict=True), 1):
            if not _is_same(given, held):
                message = (
                    f"{shorten(str(given))} would become {shorten(str(held))}, since the column's values differ in type"
                )
                raise DataError(message, Place(label, row, column.name, unit="row"), "Convert them to one type first.")
    return column


def _is_same(given: Any, held: Any) -> bool:
    if hasattr(given, "tolist"):  # NumPy would compare a large integer as a float, and an array item by item.
        given = given.tolist()
    if isinstance(held, dict):
        return not isinstance(given, dict) or all(_is_same(given[key], held.get(key)) for key in given)
    if isinstance(held, list):
        return not isinstance(given, list | tuple) or all(map(_is_same, given, held))
    if type(given) is date and isinstance(held, datetime):
        given = datetime.combine(given, time())
    return bool(given == held) or (given != given and (held is None or held != held))
