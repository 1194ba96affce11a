"""Datetimes between their three forms (no zone, an offset, a named zone), and how times and durations are spelled."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from brewery import native
from brewery.errors import JobError, suggestion
from brewery.lazy import pl
from brewery.schema.types import Type

Nonexistent = Literal["error", "missing", "shift_forward", "shift_backward"]
Ambiguous = Literal["error", "missing", "earliest", "latest"]

PER_SECOND = {"us": 10**6, "ns": 10**9}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAYS_IN_400_YEARS = 146_097
"""The calendar then repeats, weekdays and all."""
_MARCHES = [(date(year, 3, 1) - _EPOCH.date()).days for year in range(2088, 2100)]
"""The first of March in the last years for which Polars knows when the clocks change. They have every weekday."""
_TIME = r"^(?<h>\d\d?):(?<m>[0-5]\d)(?::(?<s>[0-5]\d)(?:[.,](?<f>\d{1,9})0*)?)?\s*(?i:(?<half>[ap])\.?m\.?)?$"
_DURATIONS = (
    r"(?-u)^(?<sign>[-+])?P(?:(?<w>\d+)W)?(?:(?<d>\d+)D)?"
    r"(?:T(?:(?<h>\d+)H)?(?:(?<m>\d+)M)?(?:(?<s>\d+)(?:[.,](?<f>\d{1,9})0*)?S)?)?$",
    r"(?-u)^(?:(?<d>[-+]?\d+) days?,?(?: |$))?"
    r"(?:(?<sign>[-+])?(?<h>\d+):(?<m>[0-5]\d):(?<s>[0-5]\d)(?:[.,](?<f>\d{1,9})0*)?)?$",
)
"""ISO 8601, whose sign is that of the whole; and the form of Python and SQL, in which the days have their own sign."""
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}


def require_zone(zone: str) -> str:
    import zoneinfo

    if zone[:1].isupper() and zone != "Factory":  # A system has more files than zones, such as `localtime`.
        with suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            return zoneinfo.ZoneInfo(zone).key
    known = sorted(zoneinfo.available_timezones() - {"Factory", "localtime"})
    near = [name for name in known if name.rpartition("/")[2].casefold() == zone.rpartition("/")[2].casefold()]
    hint = f"Did you mean {max(near, key=len)!r}?" if near else suggestion(zone, known)
    raise JobError(f"{zone!r} is not the name of a time zone", hint=hint or "Name one like Europe/Berlin or UTC.")


def wall_clock(values: pl.Series, type: Type) -> pl.Series:
    """What the local clock showed, without a zone."""
    if not type.zone:
        return values
    near, ahead = in_known_years(values.alias(""), type)
    return _moved(near.dt.replace_time_zone(None), ahead)


def in_known_years(values: pl.Series, type: Type) -> tuple[pl.Series, pl.Series | None]:
    """Stand-ins for times past Polars' tables of summer time, and how far ahead of them the times are, if any is.

    The clocks change on days such as the last Sunday in March. So a stand-in has the same day, month and weekday.
    """
    ticks, per_day = values.to_physical(), 86_400 * PER_SECOND[type.unit]
    if not isinstance(last := ticks.max(), int) or last < _MARCHES[-1] * per_day:
        return values, None
    days = ticks // per_day
    dates = (days % DAYS_IN_400_YEARS).cast(pl.Date)
    years = dates.dt.year() - (dates.dt.month() < 3).cast(pl.Int32)
    march = pl.select(pl.date(pl.lit(years), 3, 1)).to_series().to_physical().cast(pl.Int64).alias("")
    known_march = (march % 7).replace_strict({day % 7: day for day in _MARCHES[:-1]}, return_dtype=pl.Int64)
    stand_ins = known_march + dates.to_physical() - march
    ahead = (days - stand_ins) * (days >= _MARCHES[-1]).cast(pl.Int64) * per_day
    return _moved(values, -ahead), ahead


def _moved(values: pl.Series, ticks: pl.Series | None) -> pl.Series:
    return values if ticks is None else (values.to_physical() + ticks).cast(values.dtype)


def to_utc(values: pl.Series, type: Type) -> pl.Series:
    """What a clock in UTC showed at each instant, without a zone."""
    return _shifted(values, -(type.offset_min or 0), type).cast(pl.Datetime(type.unit))


def from_utc(values: pl.Series, type: Type) -> pl.Series:
    """The reverse of `to_utc`."""
    return _shifted(values, type.offset_min or 0, type).cast(type.dtype)


def _shifted(values: pl.Series, minutes: int, type: Type) -> pl.Series:
    counts = values.to_physical()
    return counts + minutes * 60 * PER_SECOND[type.unit] if minutes else counts


def localize(
    clock: pl.Series, target: Type, nonexistent: Nonexistent = "error", ambiguous: Ambiguous = "error"
) -> tuple[pl.Series, pl.Series | None]:
    """Place wall-clock times in the target's zone. Also flag those that are skipped or repeated, and so are bad."""
    if not target.zone:
        return clock, None
    clock, ahead = in_known_years(clock.alias(""), target)
    values = clock.dt.replace_time_zone(target.zone, ambiguous="null", non_existent="null")
    if values.null_count() == clock.null_count():
        return _moved(values, ahead), None
    which: Literal["earliest", "latest"] = "latest" if ambiguous == "latest" else "earliest"
    chosen = clock.dt.replace_time_zone(target.zone, ambiguous=which, non_existent="null")
    skipped, repeated = chosen.is_null() & clock.is_not_null(), values.is_null() & chosen.is_not_null()
    values = chosen if ambiguous == which else values
    if nonexistent.startswith("shift") and skipped.any():
        per_second, back = PER_SECOND[target.unit], nonexistent == "shift_backward"
        seconds = clock.filter(skipped).to_physical() // per_second
        changes = {each: _change_of_clocks(each, target.zone) * per_second - back for each in seconds.unique()}
        values = values.to_physical().scatter(skipped.arg_true(), seconds.replace_strict(changes)).cast(target.dtype)
    bad = (skipped & (nonexistent == "error")) | (repeated & (ambiguous == "error"))
    return _moved(values, ahead), bad if bad.any() else None


def _change_of_clocks(skipped: int, zone: str) -> int:
    """The instant at which the clocks jumped over a wall-clock time. Both count seconds since 1970."""
    from bisect import bisect_right
    from zoneinfo import ZoneInfo

    def clock_at(instant: int) -> int:
        return int((_EPOCH + timedelta(seconds=instant)).astimezone(ZoneInfo(zone)).replace(tzinfo=UTC).timestamp())

    instants = range(skipped - 86_400, skipped + 86_400)
    return instants[bisect_right(instants, skipped, key=clock_at)]


def print_datetimes(values: pl.Series, type: Type) -> pl.Series:
    """Print as the codec does, which knows no named zones. A second gets nine digits where six are too few."""
    clock = wall_clock(values, type).to_physical().alias("")
    finer = clock % 1000 if type.unit == "ns" else None
    micros = clock if finer is None else clock // 1000
    texts = pl.Series(native.print_column(micros.cast(pl.Datetime("us")).rechunk(), None))
    if finer is not None and (finer != 0).any():
        padded = (texts + ".000000").zip_with(micros % 10**6 == 0, texts)
        texts = (padded + finer.cast(pl.String).str.zfill(3)).zip_with(finer != 0, texts)
    if type.zone:
        offsets = (clock - values.to_physical()) // PER_SECOND[type.unit]
        spelled = {seconds: _offset(seconds) for seconds in offsets.drop_nulls().unique()}
        return texts + offsets.replace_strict(spelled, default=None, return_dtype=pl.String) if spelled else texts
    return texts if type.offset_min is None else texts + _offset(60 * type.offset_min)


def _offset(seconds: int) -> str:
    minutes, rest = divmod(abs(seconds), 60)
    return f"{'-' if seconds < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}" + (f":{rest:02}" if rest else "")


def parse_times(texts: pl.Series) -> pl.Series:
    """Read times of day, such as `09:30:00.25` and `9:30 PM`. Other text gives a missing value."""
    parts = texts.str.extract_groups(_TIME).struct.unnest()
    hour, half = pl.col("h").cast(pl.Int64, strict=False), pl.col("half").str.to_lowercase()
    of_day = pl.when(half.is_null()).then(hour).when(hour.is_between(1, 12)).then(hour % 12 + 12 * (half == "p"))
    nanos = (of_day * 3600 + _count("m") * 60 + _count("s")) * 10**9 + _nanoseconds()
    return parts.select(pl.when(of_day < 24).then(nanos).cast(pl.Int64).cast(pl.Time)).to_series()


def parse_durations(texts: pl.Series, target: Type) -> pl.Series:
    """Read durations, such as `P1DT2H` and `1 day, 2:00:00`. Other text, such as months, gives a missing value."""
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    of_day = pl.sum_horizontal(_count(part) * _SECONDS[part] for part in "hms") * 10**9 + _nanoseconds()
    days = _count("d") * _SECONDS["d"] * 10**9
    totals = sign * (_count("w") * _SECONDS["w"] * 10**9 + days + of_day), days + sign * of_day
    is_given = pl.any_horizontal(pl.exclude("sign").is_not_null())
    is_short = pl.all_horizontal(pl.all().str.len_bytes().fill_null(0) < 20)
    iso, plain = (
        texts.str.extract_groups(pattern).struct.unnest().select(pl.when(is_given, is_short).then(total)).to_series()
        for pattern, total in zip(_DURATIONS, totals, strict=True)
    )
    nanos, step = iso.zip_with(iso.is_not_null(), plain), 10**9 // PER_SECOND[target.unit]
    counts = pl.when(pl.lit(nanos) % step == 0).then(pl.lit(nanos) // step).cast(pl.Int64, strict=False)
    return pl.select(counts.cast(target.dtype)).to_series()


def _count(part: str) -> pl.Expr:
    return pl.col(part).fill_null("0").cast(pl.Int128, strict=False)


def _nanoseconds() -> pl.Expr:
    return pl.col("f").fill_null("").str.pad_end(9, "0").cast(pl.Int128, strict=False)
