"""Traces the rows that a user's function returned back to its input, so that a later error can name a line."""

from __future__ import annotations

from collections.abc import Mapping

from brewery.lazy import pl


def trace_rows(before: Mapping[str, pl.Series], after: Mapping[str, pl.Series]) -> pl.Series:
    """Return the position in `before` of each row of `after`.

    Rows are matched on the columns whose values all occur in `before`. A row without a match is assumed not to have
    moved.
    """
    height, last = len(next(iter(after.values()))), len(next(iter(before.values()))) - 1
    in_place = pl.int_range(height, dtype=pl.UInt32, eager=True).clip(upper_bound=last)
    shared = [name for name in after if name in before and before[name].dtype == after[name].dtype]
    shared = [name for name in shared if not after[name].dtype.is_nested()]
    moved = [name for name in shared if not after[name].equals(before[name])]
    keys = [
        name for name in shared if name not in moved or after[name].drop_nulls().is_in(before[name].implode()).all()
    ]
    if not set(keys) & set(moved):
        return in_place

    def numbered(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
        """Equal rows are told apart by their order."""
        frame = pl.DataFrame([columns[name].alias(str(index)) for index, name in enumerate(keys)])
        return frame.with_columns(repeat=pl.int_range(pl.len()).over(frame.columns))

    found, sources = numbered(after), numbered(before).with_row_index("row")
    same = found.columns[:-1]
    exact = found.join(sources, found.columns, "left", nulls_equal=True, maintain_order="left")["row"]
    first = found.join(sources.filter(repeat=0), same, "left", nulls_equal=True, maintain_order="left")["row"]
    return exact.fill_null(first).fill_null(in_place)
