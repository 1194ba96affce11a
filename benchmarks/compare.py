"""Whether two contenders wrote the same result: the same bytes, or else the same values in the order asked for."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.case import Case

BLOCK_BYTES = 1 << 20
FLOAT_SUM_TOLERANCE = 1e-9  # Relative.
FLOAT_SUM_NOISE = 1e-18  # Absolute, for a result that should be zero.


class MismatchError(Exception):
    """Two outputs differ."""


def compare(case: Case, first: Path, second: Path) -> str:
    """Return how the outputs agree, `bytes` or `values`, or raise `MismatchError`."""
    if first.is_file() and second.is_file() and _same_bytes(first, second):
        return "bytes"
    left, right = case.output.scan(first), case.output.scan(second)
    names, others = left.collect_schema().names(), right.collect_schema().names()
    if names != others:
        raise MismatchError(f"columns {names} against {others}")
    if case.ordered_by is None:
        _compare_rows(case, left, right)
    else:
        if case.ordered_by:
            _compare_rows(case, left.select(case.ordered_by), right.select(case.ordered_by))
        _compare_rows(case, _in_hash_order(case, left), _in_hash_order(case, right))
    return "values"


def _compare_rows(case: Case, left: pl.LazyFrame, right: pl.LazyFrame) -> None:
    text = {name for source in case.inputs.values() for name in source.columns} - set(case.types)
    rows_done = 0
    for ours, theirs in _aligned(left, right):
        for name in ours.columns:
            a, b = ours[name], theirs[name]
            differs = a != b
            if differs.any() and name not in text:
                differs &= ~_same_floats(a, b, is_sum=name in case.float_sums)
            if differs.any():
                row = differs.arg_true()[0]
                raise MismatchError(f"row {rows_done + row + 1}, column {name}: {a[row]!r} against {b[row]!r}")
        rows_done += ours.height


def _in_hash_order(case: Case, frame: pl.LazyFrame) -> pl.LazyFrame:
    """Put rows in an order that any contender's would get. All but the float sums shrink to a hash, to save memory."""
    types = case.types
    exact = [
        pl.col(name).cast(pl.Float64) if types.get(name) == "float" else pl.col(name).cast(pl.String).fill_null("")
        for name in frame.collect_schema().names()
        if name not in case.float_sums
    ]
    hashed = frame.select(pl.struct(exact).hash().alias("(hash of the row)"), *case.float_sums)
    return hashed.sort("(hash of the row)", *(pl.col(name).cast(pl.Float64) for name in case.float_sums))


def _same_bytes(first: Path, second: Path) -> bool:
    if first.stat().st_size != second.stat().st_size:
        return False
    with first.open("rb") as a, second.open("rb") as b:
        return all(block == b.read(BLOCK_BYTES) for block in iter(lambda: a.read(BLOCK_BYTES), b""))


def _same_floats(a: pl.Series, b: pl.Series, *, is_sum: bool) -> pl.Series:
    """Floats have several spellings (`1e-05`, `0.00001`). Integers have one, and never pass here."""
    x, y = a.cast(pl.Float64, strict=False), b.cast(pl.Float64, strict=False)
    tolerance = FLOAT_SUM_TOLERANCE * x.abs() + FLOAT_SUM_NOISE if is_sum else 0
    return (a.str.contains("[.e]") & b.str.contains("[.e]") & ((x - y).abs() <= tolerance)).fill_null(False)


def _aligned(left: pl.LazyFrame, right: pl.LazyFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Pairs of equally long batches of text. Missing reads as empty, which the peers write as `""`."""
    lefts, rights = (
        (batch for batch in frame.select(pl.all().cast(pl.String).fill_null("")).collect_batches() if batch.height)
        for frame in (left, right)
    )
    a, b = next(lefts, None), next(rights, None)
    while a is not None and b is not None:
        rows = min(a.height, b.height)
        yield a.head(rows), b.head(rows)
        a = a.slice(rows) if a.height > rows else next(lefts, None)
        b = b.slice(rows) if b.height > rows else next(rights, None)
    if a is not None or b is not None:
        raise MismatchError(f"the {'first' if b is None else 'second'} has more rows")
