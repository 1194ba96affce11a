"""Kernels for floats that match Python's arithmetic bit for bit, at any batch size, and never give NaN."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from brewery.expr.integers import Operator, bounds
from brewery.lazy import pl

_EXACT_IN_FLOAT = 2**53
_FEW_TIES = 512
"""Up to this many values that seem to lie on a half, Python rounds them sooner than the kernels do."""


def fits_float(ints: pl.Series) -> bool:
    return all(abs(bound) <= _EXACT_IN_FLOAT for bound in bounds(ints))


def without_nan(floats: pl.Series) -> pl.Series:
    return floats.fill_nan(None) if math.isnan(floats.sum()) else floats  # Any NaN shows in the sum.


def _row_by_row(kernel: Operator, left: pl.Series, right: pl.Series) -> pl.Series:
    """Repeat a constant operand for each row. Otherwise Polars may round differently, as by using a reciprocal."""
    height = len(left) if len(right) == 1 else len(right)
    left, right = (side.new_from_index(0, max(height, 2)) if len(side) == 1 else side for side in (left, right))
    result: pl.Series = kernel(left, right)
    return result.head(height)


def _keeping_zero_signs(kernel: Operator, left: pl.Series, right: pl.Series) -> pl.Series:
    """Polars takes `0 - x` for `-x` and `x + 0` for `x`, either of which can leave a stray -0.0."""
    lone_zero = any(len(side) == 1 and side[0] == 0 for side in (left, right))
    result: pl.Series = _row_by_row(kernel, left, right) if lone_zero else kernel(left, right)
    return result


def _redo(result: pl.Series, doubtful: pl.Series, exact: Callable[..., float], *operands: pl.Series) -> pl.Series:
    """Have Python work out the rare rows that lie beyond a kernel's precision."""
    if not doubtful.any():
        return result
    rows = doubtful.arg_true()
    cells = [side.to_list() * len(rows) if len(side) == 1 else side.gather(rows).to_list() for side in operands]
    return result.scatter(rows, pl.Series(map(exact, *cells), dtype=pl.Float64))


def op_on_floats(left: pl.Series, right: pl.Series, op: Operator) -> pl.Series:
    return without_nan(_keeping_zero_signs(op, left, right))


def of_floats(left: pl.Series, right: pl.Series, op: Operator) -> pl.Series:
    return without_nan(_row_by_row(op, left, right))


def divide_ints(left: pl.Series, right: pl.Series) -> pl.Series:
    x, y = left.cast(pl.Float64), right.cast(pl.Float64)
    result = _row_by_row(operator.truediv, x, y)
    if len(right) != 1 or right[0] == 0:
        result = without_nan(result)
    if fits_float(left) and fits_float(right):
        return result
    rounded = (x.abs() >= _EXACT_IN_FLOAT) | (y.abs() >= _EXACT_IN_FLOAT)
    return _redo(result, rounded & result.is_finite(), operator.truediv, left, right)


def with_numpy(kernel: Operator, a: pl.Series, b: pl.Series) -> pl.Series:
    """Polars floors a rounded quotient, which makes `1 // 0.1` 10. NumPy says 9, as Python does."""
    import numpy as np

    with np.errstate(all="ignore"):
        return pl.Series(kernel(a.to_numpy(), b.to_numpy()), nan_to_null=True)


def round_floats(values: pl.Series, digits: int) -> pl.Series:
    """Round the exact binary value, as Python does: 2.675 lies just under the half, and gives 2.67."""
    if digits == 0:
        return values.round()
    scale = float(10 ** abs(digits))
    scales = pl.Series([scale])
    scaled = values * scale if digits > 0 else _row_by_row(operator.truediv, values, scales)
    whole = scaled.round()
    tie = ((change := whole - scaled) == 0.5) | (change == -0.5)
    doubtful = (scaled >= 2.0**52) | (scaled <= -(2.0**52))
    if digits < 0 or tie.sum() <= _FEW_TIES:
        doubtful |= tie
    else:
        _, lost = exact_product(values, scales)  # Scaling may have rounded onto the half, from either side.
        whole = scaled.ceil().zip_with(lost > 0, scaled.floor()).zip_with((tie & (lost != 0)).fill_null(False), whole)
    rounded = whole * scale if digits < 0 else _row_by_row(operator.truediv, whole, scales)
    return _redo(rounded, doubtful, lambda value: round(value, digits), values)


def exact_product(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The rounded product of floats, and what the rounding lost. This is Dekker's method."""
    (left_high, left_low), (right_high, right_low), product = _halves(left), _halves(right), left * right
    lost = left_high * right_high - product + left_high * right_low + left_low * right_high + left_low * right_low
    return product, lost


def _halves(value: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split floats into two parts of 26 bits, whose products are exact."""
    stretched = value * (2.0**27 + 1)
    high = stretched - (stretched - value)
    return high, value - high
