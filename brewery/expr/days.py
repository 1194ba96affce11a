"""Working out a function of the day once for each day.

Polars consults the calendar or the zone's rules for every row, which takes ten times as long as a look-up. The rows of
a batch mostly lie within a few thousand days, so those are worked out first, and each row looks up its own.
"""

from __future__ import annotations

from collections.abc import Callable

from brewery.expr.integers import bounds
from brewery.lazy import pl
from brewery.schema import Type, times

_MIN_ROWS_PER_DAY = 4


def by_day(function: Callable[[pl.Series], pl.Series], dates: pl.Series) -> pl.Series:
    """As `function(dates)`, for a function that treats each date by itself."""
    table = _from_table(function, dates)
    return function(dates) if table is None else table


def _from_table(function: Callable[[pl.Series], pl.Series], dates: pl.Series) -> pl.Series | None:
    days = dates.to_physical()
    first, last = bounds(days)
    if (last - first + 1) * _MIN_ROWS_PER_DAY > len(days):
        return None
    rows: pl.Series = (days - first).cast(pl.UInt32, strict=False, wrap_numerical=True)
    return function(pl.int_range(first, last + 1, eager=True).cast(pl.Date))[rows]


def wall_clock(values: pl.Series, type: Type) -> pl.Series:
    """As `times.wall_clock`."""
    if not type.zone or (offsets := _steady_offsets(values.to_physical(), type)) is None:
        return times.wall_clock(values, type)
    return _mended(
        values, (values.to_physical() + offsets).cast(pl.Datetime(type.unit)), lambda rest: times.wall_clock(rest, type)
    )


def in_zone(clock: pl.Series, type: Type) -> pl.Series:
    """The instants of wall-clock times. One that the clocks skip or repeat gives null."""
    if (offsets := _steady_offsets(clock.to_physical(), type)) is None:
        return times.localize(clock, type)[0]
    return _mended(clock, (clock.to_physical() - offsets).cast(type.dtype), lambda rest: times.localize(rest, type)[0])


def _steady_offsets(ticks: pl.Series, type: Type) -> pl.Series | None:
    """The zone's offset for each time, or null if it changes within a day of that day. So either clock finds it."""
    per_day = 86_400 * times.PER_SECOND[type.unit]

    def steady(dates: pl.Series) -> pl.Series:
        first = dates.to_physical()[0]
        starts = pl.int_range(first - 1, first + len(dates) + 2, eager=True) * per_day
        offsets = times.wall_clock(starts.cast(type.dtype), type).to_physical() - starts
        before, start, end, after = (offsets.slice(at, len(dates)) for at in range(4))
        return start.set((before != start) | (start != end) | (end != after), None)

    return _from_table(steady, (ticks // per_day).cast(pl.Date))


def _mended(given: pl.Series, found: pl.Series, function: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Have `function` work out the rows that the table has left missing."""
    if found.null_count() == given.null_count():
        return found
    rows = found.is_null().arg_true()
    return found.to_physical().scatter(rows, function(given[rows]).to_physical()).cast(found.dtype)
