"""Repeating rows in batches of a bounded size, for the ops that multiply them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.series import as_rows
from brewery.piece import BATCH_BYTES

_HARMLESS_REPEATS = 8
"""Rows are not measured unless one is repeated more often than this."""
_BYTES_PER_REPEAT = 32
"""The memory that the positions of a repeated row take, however short the row is."""


def repeat_rows(
    batch: Batch, starts: pl.Series, counts: pl.Series, added_bytes: Callable[[], int]
) -> Iterator[tuple[Batch, pl.Series]]:
    """Repeat each row as often as `counts` says, which is at least once.

    Each batch comes with a position in the caller's other table for each repeat. A row's positions count up from its
    entry in `starts`, or are null if that is. `added_bytes` gives the most that the caller will add to a row.
    """
    if _is_harmless(counts):
        yield _repeated(batch, starts, counts)
        return
    sizes = row_bytes(batch) + (added_bytes() + _BYTES_PER_REPEAT)
    for row, stop in bounded_spans(sizes * counts):
        if stop > row + 1:
            yield _repeated(batch.slice(row, stop), starts[row:stop], counts[row:stop])
        else:  # The repeats of this one row may fill several batches.
            step = max(2 * BATCH_BYTES // sizes[row], 1)
            for done in range(0, counts[row], step):
                yield _repeated(
                    batch.slice(row, stop), starts[row:stop] + done, (counts[row:stop] - done).clip(0, step)
                )


def repeat_each(batch: Batch, rows: pl.Series) -> Iterator[Batch]:
    """As `batch.take(rows)`, in bounded batches. The positions must be sorted."""
    runs = rows.rle().struct.unnest()
    counts = runs["len"].cast(pl.Int64)
    if _is_harmless(counts):
        yield batch.take(rows)
    else:
        yield from (part for part, _ in repeat_rows(batch.take(runs["value"]), counts * 0, counts, lambda: 0))


def bounded_spans(sizes: pl.Series) -> Iterator[tuple[int, int]]:
    """Cut rows of these sizes into spans that each fill a batch."""
    ends, row = sizes.cum_sum(), 0
    while row < len(ends):
        stop = max(ends.search_sorted((ends[row - 1] if row else 0) + 2 * BATCH_BYTES, "right"), row + 1)
        yield row, stop
        row = stop


def _is_harmless(counts: pl.Series) -> bool:
    most = counts.max()
    return not isinstance(most, int) or most <= _HARMLESS_REPEATS


def row_bytes(batch: Batch) -> pl.Series:
    """The size of each row as text."""
    if not batch.columns:
        return pl.zeros(batch.height, pl.Int64, eager=True)
    return batch.joined(list(batch.columns)).str.len_bytes().fill_null(0).cast(pl.Int64)


def _repeated(batch: Batch, starts: pl.Series, counts: pl.Series) -> tuple[Batch, pl.Series]:
    ranges = pl.int_ranges(starts, starts + counts, dtype=pl.UInt32, eager=True)
    rows, places = ranges.to_frame("place").with_row_index().explode("place", keep_nulls=True)
    return batch.take(as_rows(rows)), places
