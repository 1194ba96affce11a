"""The index of a join's right side. Polars' own join would hash the whole table again for every batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from brewery import native
from brewery.expr.integers import bounds
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.keys import MAX_PACKED, counts_of, key_values
from brewery.ops.lookups import LookupTable
from brewery.ops.repeats import row_bytes
from brewery.ops.series import as_int64, as_rows, pick, repeated, row_numbers
from brewery.ops.shuffle.sort import Order
from brewery.schema import BYTES, FLOAT, HIDDEN_MARK, INT, STR, Type

_DENSE_SLOTS_PER_ROW = 16
_DENSE_SLOTS = 1 << 20


class JoinIndex:
    """Finds the first row with each key.

    Each key has a code. Whole numbers, times and the codes of texts are packed into one int, which is the code if its
    range is narrow. Any other int, or else the key's text, gets its code from a dictionary.
    """

    def __init__(self, rows: Batch, keys: Sequence[str], *, missing_match: bool = False) -> None:
        """With `missing_match`, a missing key is a value like any other, as it is in groups."""
        self.rows = rows
        self.table = LookupTable(rows)
        self._varying = [name for name, column in rows.columns.items() if _varies_in_size(column.type)]
        self._fillers = [
            rows[key].drop_nulls()[:1] if missing_match and rows[key].has_nulls() else None for key in keys
        ]
        self._texts = [native.Dictionary() if len(keys) > 1 and rows.columns[key].type == STR else None for key in keys]
        rows, keys = self._simplified(rows, keys, most=rows.height + 1)
        self._ranges = _ranges(rows, keys)
        size = math.prod(map(len, self._ranges))
        is_dense = (self._ranges or not keys) and size < _DENSE_SLOTS + _DENSE_SLOTS_PER_ROW * rows.height
        self._dictionary = None if is_dense else native.Dictionary()
        self._codes = codes = self._codes_of(rows, keys, most=rows.height + 1)
        numbers = row_numbers(rows.height)
        if codes.has_nulls():
            codes, numbers = codes.drop_nulls(), numbers.filter(codes.is_not_null())
        size = size if self._dictionary is None else len(self._dictionary)
        self._firsts = repeated(None, size, pl.UInt32).scatter(codes := as_rows(codes), numbers)
        self.is_unique = self._firsts.count() == len(codes)
        if not self.is_unique:  # Of the rows with one code, the one that is written last stays.
            self._firsts.scatter(codes.reverse(), numbers.reverse())

    def find(self, batch: Batch, keys: Sequence[str]) -> pl.Series:
        return pick(self._firsts, self._codes_of(*self._simplified(batch, keys, most=0), most=0))

    @cached_property
    def groups(self) -> tuple[pl.Series, pl.Series, pl.Series]:
        """All rows in groups by key; and for the first row of each group, where that starts and how long it is."""
        firsts = pick(self._firsts, self._codes).cast(pl.Int64).fill_null(self.rows.height)
        counts = counts_of(firsts, self.rows.height + 1)
        return Order.ascending(["first"]).arg_sort([firsts]), counts.cum_sum() - counts, counts

    @cached_property
    def widest_row(self) -> int:
        return widest_row(self.rows)

    @cached_property
    def varying_bytes(self) -> pl.Series:
        """The size of each row's text, bytes and lists."""
        return row_bytes(self.rows.select(self._varying))

    @cached_property
    def most_varying_bytes(self) -> int:
        """No row has more of `varying_bytes`. Stored text is measured where it lies, which is far cheaper."""
        rows = self.rows
        if rows.cells and all(rows.columns[name].type == STR for name in self._varying):
            return rows.cells.longest_record() if self._varying else 0
        return widest_row(rows.select(self._varying))

    def _simplified(self, batch: Batch, keys: Sequence[str], most: int) -> tuple[Batch, Sequence[str]]:
        """Text that is one of several keys becomes its codes, so that it can be packed.

        A key whose missing values are to match gets some value in their place, and a flag that tells them apart.
        """
        simple: list[str] = []
        for key, filler, texts in zip(keys, self._fillers, self._texts, strict=True):
            if filler is not None:
                values, flag = batch[key], f"{HIDDEN_MARK}lacks {key}"
                batch = batch.with_values(flag, values.is_null().cast(pl.Int64), INT)
                simple.append(flag)
                if filler.is_empty():
                    continue
                batch = batch.with_values(key, values.fill_null(filler), batch.columns[key].type)
            simple.append(key if texts is None else f"{HIDDEN_MARK}codes {len(simple)}")
            if texts is not None:
                batch = batch.with_values(simple[-1], _codes_in(texts, batch, key, most), INT)
        return batch, simple

    def _codes_of(self, batch: Batch, keys: Sequence[str], most: int) -> pl.Series:
        """Null where a key is missing or, if `most` is 0, unknown."""
        if not keys:
            return repeated(0, batch.height, pl.Int64)
        if self._ranges:
            packed = _packed(batch, keys, self._ranges)
            if self._dictionary is None:
                return packed
            codes = self._dictionary.encode(packed.rechunk(), most)
        elif self._dictionary is not None and len(keys) == 1 and batch.columns[keys[0]].type == INT:
            codes = self._dictionary.encode(batch[keys[0]].rechunk(), most)
        else:
            return self._text_codes(batch, keys, most)
        if codes is None:
            raise MemoryError
        return pl.Series(codes)

    def _text_codes(self, batch: Batch, keys: Sequence[str], most: int) -> pl.Series:
        assert self._dictionary is not None
        if len(keys) > 1 or batch.columns[keys[0]].type != STR:
            batch, keys = Batch.of({"key": _as_text(batch, keys)}), ["key"]
        return _codes_in(self._dictionary, batch, keys[0], most)


def _codes_in(dictionary: native.Dictionary, batch: Batch, name: str, most: int) -> pl.Series:
    if (codes := batch.codes(name, dictionary, most)) is None:
        raise MemoryError
    return codes


def _ranges(rows: Batch, keys: Sequence[str]) -> list[range]:
    """The range of each key's values, or nothing if the keys cannot be packed."""
    if any(rows.columns[key].type.kind not in ("int", "date", "datetime") for key in keys):
        return []
    ranges = []
    for key in keys:
        low, high = bounds(as_int64(rows[key]))
        ranges.append(range(0 if low == 1 else low, high + 1))  # Most ids start at 1, and then need no subtraction.
    return ranges if math.prod(each.stop - each.start for each in ranges) < MAX_PACKED else []


def _packed(batch: Batch, keys: Sequence[str], ranges: Sequence[range]) -> pl.Series:
    """Null where a key is out of its range."""
    packed = None
    for key, own in zip(keys, ranges, strict=True):
        values = as_int64(batch[key])
        if not all(bound in own for bound in bounds(values)):
            values = values.zip_with(values.is_between(own[0], own[-1]), repeated(None, 1, pl.Int64))
        values = values - own[0] if own[0] else values
        packed = values if packed is None else packed * len(own) + values
    assert packed is not None
    return packed


def _varies_in_size(type: Type) -> bool:
    return type.is_string or type.is_nested or type == BYTES


def widest_row(batch: Batch) -> int:
    widest = row_bytes(batch).max()
    return widest if isinstance(widest, int) else 0


def _as_text(batch: Batch, keys: Sequence[str]) -> pl.Series:
    """A text that is equal exactly where all keys are, and missing where any is."""
    for key in keys:
        if batch.columns[key].type == FLOAT:
            batch = batch.with_values(key, key_values(batch, key), FLOAT)
    texts = batch.joined(keys)
    for values in map(batch.__getitem__, keys):
        texts = texts.set(values.is_null(), None) if values.has_nulls() else texts
    return texts
