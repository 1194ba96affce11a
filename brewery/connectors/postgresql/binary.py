"""Lays out rows in the binary format of COPY. Only brewers import this, since NumPy is slow to load.

A row is its number of fields and then, for each field, its size and its value. NULL has the size -1 and no value.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from brewery.connectors.packed import Offsets

_COUNT_BYTES, _SIZE_BYTES = 2, 4
_DAYS_TO_2000 = 10_957
"""PostgreSQL counts time from that year."""
_DAY_US = 86_400_000_000


def binary_rows(columns: Sequence[pl.Series], layouts: Sequence[str | None]) -> memoryview:
    """Each layout is NumPy's, such as `>i4`, or None for text."""
    sizes = list(map(_sizes, columns, layouts))
    widths = [np.maximum(each, 0) + _SIZE_BYTES for each in sizes]
    row_widths = sum(widths, np.full(len(columns[0]), _COUNT_BYTES))
    at, rows = row_widths.cumsum() - row_widths, np.empty(row_widths.sum(), np.uint8)
    _put(rows, at, ">i2", len(columns))
    at += _COUNT_BYTES
    texts, text_edges = [], []
    for values, layout, size, width in zip(columns, layouts, sizes, widths, strict=True):
        _put(rows, at, ">i4", size)
        if layout:
            _put(rows, (at[size >= 0] if values.has_nulls() else at) + _SIZE_BYTES, layout, _numbers(values))
        else:
            texts.append(values)
            text_edges += [at + _SIZE_BYTES, at + width]
        at += width
    if texts:
        runs = np.diff(np.column_stack(text_edges).ravel(), prepend=0, append=len(rows))
        is_text = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        joined = pl.select(pl.concat_str(texts, ignore_nulls=True).str.join("").cast(pl.Binary)).item()
        rows[is_text] = np.frombuffer(joined, np.uint8)
    return rows.data


def _sizes(values: pl.Series, layout: str | None) -> Offsets:
    """One size stands for all, if they are the same."""
    if not layout:
        return values.str.len_bytes().cast(pl.Int64).fill_null(-1).to_numpy()
    size = np.dtype(layout).itemsize
    return np.where(values.is_null().to_numpy(), -1, size) if values.has_nulls() else np.array(size)


def _numbers(values: pl.Series) -> NDArray[Any]:
    numbers: NDArray[Any] = values.drop_nulls().to_physical().to_numpy()
    if values.dtype.is_temporal():
        numbers = numbers - _DAYS_TO_2000 * (1 if values.dtype == pl.Date else _DAY_US)
    return numbers


def _put(rows: NDArray[np.uint8], at: Offsets, layout: str, numbers: ArrayLike) -> None:
    if len(at):
        count = len(rows) - np.dtype(layout).itemsize + 1
        np.ndarray(count, layout, rows, strides=(1,))[at] = np.asarray(numbers, layout)
