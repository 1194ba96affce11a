"""The one way to tell which rows have equal keys, and in what order keys come: turn them into whole numbers.

Polars is several times as fast on one column of ints as on text or on several columns. So text and floats get codes
from a dictionary, and the keys' numbers are packed into one int like the digits of a number. With `beer` coded as 0 or
1, and `year` from 2030 to 2032, the key (1, 2031) becomes 1 * 3 + 1 = 4. If few enough ints are possible, they serve as
the groups' numbers, and no hash table is needed at all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from brewery import native
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import as_int64, as_rows, divided, from_physical, inverse, pick, positions, repeated
from brewery.schema import FLOAT, STR, Type, casts

MAX_PACKED = 1 << 63
_ROWS_PER_RANKED_TEXT = 3
"""Texts are sorted by the ranks of the distinct ones only if they repeat at least this often."""


def key_frame(batch: Batch, keys: Sequence[str]) -> pl.DataFrame:
    """Key columns, in a form where values that count as equal are identical."""
    return pl.DataFrame([key_values(batch, key).alias(str(index)) for index, key in enumerate(keys)])


def key_values(batch: Batch, key: str) -> pl.Series:
    column, values = batch.columns[key], batch[key]
    if column.type == FLOAT:
        return without_negative_zero(values)
    return casts.to_text(values, column.type) if key_type(column.type) != column.type else values


def key_type(type: Type) -> Type:
    """Lists and structs are compared as text."""
    return STR if type.is_nested else type


def without_negative_zero(values: pl.Series) -> pl.Series:
    zero = values == 0
    return values.set(zero.fill_null(False), 0.0) if zero.any() else values


def coded(batch: Batch, name: str, most: int = MAX_PACKED - 1) -> tuple[pl.Series, native.Dictionary] | None:
    """A text column's codes. None if it is no text, or has more than `most` distinct values."""
    column = batch.columns[name]
    if column.type != STR:
        return None
    dictionary = column.coded[1] if column.coded else native.Dictionary()
    codes = batch.codes(name, dictionary, most)
    return None if codes is None else (codes, dictionary)


def entries(dictionary: native.Dictionary, start: int = 0) -> pl.Series:
    """The texts that have the codes from `start` on."""
    return pl.Series(dictionary.decode(positions(len(dictionary) - start, start)))


def counts_of(codes: pl.Series, size: int, weights: pl.Series | None = None) -> pl.Series:
    """How often each code below `size` occurs, or its total weight."""
    if codes.has_nulls():
        weights = None if weights is None else weights.filter(codes.is_not_null())
        codes = codes.drop_nulls()
    addends = repeated(True, len(codes)) if weights is None else weights
    return pl.Series(native.sum_groups(addends.rechunk(), as_rows(codes).rechunk(), size))


def detached(batch: Batch, names: Sequence[str], dictionaries: dict[str, native.Dictionary]) -> Batch:
    """Just these columns, built so that the batch's cells can be freed. Those in `dictionaries` are held as codes."""
    columns = {}
    for name in names:
        codes = batch.codes(name, dictionaries[name]) if name in dictionaries else None
        columns[name] = (
            LazyColumn(batch.columns[name].type, batch[name])
            if codes is None
            else LazyColumn.of_codes(codes, dictionaries[name])
        )
    return Batch(columns, batch.height)


def sortable(batch: Batch, name: str) -> pl.Series:
    """Values that have the key's order. Text that repeats is replaced by its rank."""
    found = coded(batch, name, batch.height // _ROWS_PER_RANKED_TEXT + 1)
    if found is None or len(found[1]) > batch.height:
        return key_values(batch, name)
    codes, dictionary = found
    order = entries(dictionary).arg_sort()
    return pick(inverse(order, len(order)), codes).cast(pl.Int64)


class Digit(NamedTuple):
    """A column as whole numbers from 0 up to `size`, in its order. A missing value is the greatest."""

    values: pl.Series
    size: int
    low: int
    missing: int | None

    @classmethod
    def of(cls, key: pl.Series, descending: bool = False) -> Digit | None:
        """None unless the key is whole numbers, decimals, flags or times, within 64 bits."""
        if not (key.dtype in (pl.Int64, pl.Boolean, pl.Decimal) or key.dtype.is_temporal()):
            return None
        values = as_int64(key)
        if values.null_count() > key.null_count():
            return None
        low, high = values.min(), values.max()
        low, high = (low, high) if isinstance(low, int) and isinstance(high, int) else (0, 0)
        if high - low + 2 >= MAX_PACKED:
            return None
        values, size = high - values if descending else values - low if low else values, high - low + 1
        return cls(values.fill_null(size), size + 1, low, size) if values.has_nulls() else cls(values, size, low, None)


class GroupKeys:
    """The keys of a batch, in as few columns of as simple a type as can be had."""

    def __init__(self, batch: Batch, names: Sequence[str]) -> None:
        self._batch = batch
        self._names = names
        codes = [coded(batch, name) for name in names]
        self._dictionaries = [found[1] if found else None for found in codes]
        self._keys = [found[0] if found else key_values(batch, name) for name, found in zip(names, codes, strict=True)]
        self._floats: dict[int, pl.Series] = {}
        """For a key of floats, which is held as codes too: what those stand for."""
        for index, key in enumerate(self._keys):
            if key.dtype == pl.Float64:
                self._keys[index], bits = _first_seen(key.reinterpret(dtype=pl.Int64))
                self._floats[index] = bits.reinterpret(dtype=pl.Float64)
        self._digits = [digit for key in self._keys if (digit := Digit.of(key))]
        self.size: int | None = math.prod(digit.size for digit in self._digits)
        """If the keys are packed into one column: how many values that can have."""
        if len(self._digits) < len(names) or self.size >= MAX_PACKED:
            self.size = None
            self.frame = pl.DataFrame([key.alias(str(index)) for index, key in enumerate(self._keys)])
            return
        packed = self._digits[0].values if names else repeated(0, batch.height, pl.Int64)
        for digit in self._digits[1:]:
            packed = packed * digit.size + digit.values
        self.frame = packed.to_frame("0")

    @property
    def is_dense(self) -> bool:
        """Whether there are so few possible keys that each can have a place in an array."""
        return self.size is not None and self.size <= max(2 * self._batch.height, 1)

    def as_ints(self) -> pl.Series:
        """An int for each row, which is equal exactly where the keys are. It is less than twice the height."""
        if self.size is not None:
            return self.numbered()[0]
        first_rows = pl.first("row").over(self.frame.columns)
        return self.frame.with_row_index("row").select(first_rows).to_series().cast(pl.Int64)

    def numbered(self) -> tuple[pl.Series, pl.Series]:
        """For packed keys: each row's number, and the key that each number stands for. Some numbers may be unused."""
        assert self.size is not None
        packed = self.frame.to_series()
        return (packed, positions(self.size)) if self.is_dense else _first_seen(packed)

    def consecutive(self) -> tuple[pl.Series, int]:
        """Each row's group, numbered from 0 in the order of their first rows; and how many groups there are."""
        numbers, keys = _first_seen(self.as_ints() if self.size is None else self.frame.to_series())
        return numbers, len(keys)

    def columns(self, frame: pl.DataFrame) -> dict[str, LazyColumn]:
        """The keys that some rows of `self.frame` stand for."""
        keys = frame.select(self.frame.columns).get_columns() if self.size is None else self._unpacked(frame["0"])
        keys = [pick(self._floats[index], key) if index in self._floats else key for index, key in enumerate(keys)]
        return {
            name: LazyColumn(self._batch.columns[name].type, key)
            if dictionary is None
            else LazyColumn.of_codes(key, dictionary)
            for name, key, dictionary in zip(self._names, keys, self._dictionaries, strict=True)
        }

    def _unpacked(self, packed: pl.Series) -> list[pl.Series]:
        keys = []
        for index, digit in reversed(list(enumerate(self._digits))):
            packed, values = divided(packed, digit.size) if index else (packed, packed)
            values = values if digit.missing is None else values.set(values == digit.missing, None)
            keys.append(from_physical(values + digit.low if digit.low else values, self._keys[index].dtype))
        return keys[::-1]


def _first_seen(ints: pl.Series) -> tuple[pl.Series, pl.Series]:
    """For each row, the place of its int among the distinct ones; and those, in the order in which they first come."""
    dictionary = native.Dictionary()
    if (codes := dictionary.encode(ints.rechunk(), len(ints) + 1)) is None:
        raise MemoryError
    return pl.Series(codes), pl.Series(dictionary.ints())
