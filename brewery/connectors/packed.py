"""Reads values out of binary rows, for all rows at once. Only brewers import this, since NumPy is slow to load."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Offsets = NDArray[np.int64]
Mask = NDArray[np.bool_]
_PADDING = bytes(16)
"""A value may be read a little past the end, and is then not used."""


class Packed:
    def __init__(self, data: bytes) -> None:
        self._data = data + _PADDING
        self._whole = pl.Series([self._data])

    def numbers(self, at: Offsets, layout: str) -> NDArray[Any]:
        """The number at each offset. `layout` is NumPy's, such as `<i4`."""
        count = len(self._data) - np.dtype(layout).itemsize + 1
        return np.ndarray(count, layout, self._data, strides=(1,))[at]

    def starts_with(self, at: Offsets, start: bytes) -> Mask:
        """Whether these bytes are at each offset."""
        found = np.ones(len(at), bool)
        for skipped in range(0, len(start), 8):
            word = start[skipped : skipped + 8]
            words = self.numbers(np.minimum(at + skipped, len(self._data) - 8), "<u8")
            found &= words & np.uint64((1 << 8 * len(word)) - 1) == np.uint64(int.from_bytes(word, "little"))
        return found

    def slices(self, at: Offsets, lengths: Offsets | int) -> pl.Series:
        rows = self._whole.new_from_index(0, len(at))  # The rows share one copy of the bytes.
        sizes = lengths if isinstance(lengths, int) else pl.Series(lengths)
        return pl.select(pl.lit(rows).bin.slice(pl.Series(at), sizes)).to_series()


def only_where(present: Mask, values: pl.Series) -> pl.Series:
    """The values, with missing ones in the other rows."""
    return values if present.all() else values.zip_with(pl.Series(present), values.clear(1))
