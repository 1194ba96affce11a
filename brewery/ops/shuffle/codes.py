"""Small numbers that stand for the values of a key, where it has few or they lie in a narrow range."""

from __future__ import annotations

from typing import Any, NamedTuple

from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.series import as_rows, pick, positions, repeated
from brewery.ops.shuffle.routing import key_values
from brewery.schema import DATE, INT, STR

_SAMPLED_ROWS = 512
_FEW_VALUES = 128
_HASH_SLOTS = 1 << 14


class Codes(NamedTuple):
    codes: pl.Series
    values: pl.Series
    """What each code stands for."""
    fits: pl.Series | None = None
    """False for rows whose value has no code."""


def few_codes(batch: Batch, key: str, memo: dict[str, Any]) -> Codes | None:
    """None unless the key has few distinct values. Text that is still cells need not be built."""
    column = batch.columns[key]
    if column.type != STR or column.cell is None or batch.cells is None:
        return _by_sample(key_values(batch, key).alias(""), key, memo)
    coded = batch.cells.coded(column.cell, batch.rows)
    return coded and Codes(*map(pl.Series, coded))


def codes_by_range(batch: Batch, key: str, room: int) -> Codes | None:
    if batch.columns[key].type not in (INT, DATE):
        return None
    values = batch[key]
    numbers = values.cast(pl.Int64)
    low, high = numbers.min(), numbers.max()
    if not (isinstance(low, int) and isinstance(high, int)) or high - low >= room:
        return None
    codes, known = as_rows(numbers - low), (positions(high - low + 1) + low).cast(values.dtype)
    if values.has_nulls():
        codes, known = codes.fill_null(len(known)), known.extend_constant(None, 1)
    return Codes(codes, known)


def _by_sample(values: pl.Series, key: str, memo: dict[str, Any]) -> Codes | None:
    if key not in memo:
        rows = positions(_SAMPLED_ROWS) * len(values) // _SAMPLED_ROWS
        known = pick(values, rows).unique() if len(values) else values
        if not 0 < len(known) <= _FEW_VALUES:
            return None
        table = repeated(0, _HASH_SLOTS, pl.UInt32).scatter(_slots(known), as_rows(positions(len(known))))
        memo[key] = known, table
    known, table = memo[key]
    codes = pick(table, _slots(values))
    decoded = pick(known, codes)
    fits = decoded.eq_missing(values) if values.has_nulls() or known.has_nulls() else decoded == values
    if fits.all():
        return Codes(codes, known)
    del memo[key]
    return Codes(codes, known, fits)


def _slots(values: pl.Series) -> pl.Series:
    return as_rows(values.to_frame().hash_rows()) % _HASH_SLOTS
