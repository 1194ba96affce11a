"""The op behind `describe`: summaries of each column, in parts that can be merged in any order.

A task first only counts how often each value occurs, and works out all else from the distinct values. If a column has
too many, each batch is summarised as it stands, and the distinct values are estimated from their least hashes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from brewery import native
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.keys import counts_of, entries
from brewery.ops.rows.infer import news, try_candidate, weigh
from brewery.ops.series import repeated
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import STR, Type, casts
from brewery.schema.evidence import Candidate, Evidence

AS_STORED = ""
"""The reading that takes the values as they are. `Candidate.reading` names the others."""
BINS = 16
KEPT_HASHES = 4096
MAX_COUNTED_CHARACTERS = 4 << 20
MAX_ODD_ROWS = 1000
SHOWN_ODD_ROWS = 5
_DAY_US = 86_400_000_000


class Distribution(NamedTuple):
    """The range and the histogram of some values."""

    rows: int
    least: Any = None
    """A number, a decimal's digits as text, or the text itself. A date or a time is a count since 1970."""
    greatest: Any = None
    printed: Sequence[str] = ()
    """Those two, as Brewery writes them."""
    exponent: int = 0
    """Bin `n` starts at `n * 2**exponent`. Such bins merge exactly into wider ones."""
    bins: Sequence[tuple[int, int]] = ()


class ColumnPart(NamedTuple):
    """What some rows add to the summary of a column."""

    name: str
    rows: int = 0
    witnesses: Sequence[str] = ()
    spreads: Sequence[tuple[str, Distribution]] = ()
    """For each reading that is still possible."""
    values: Sequence[str] = ()
    counts: Sequence[int] = ()
    lists_all: bool = True
    """False if `values` has only those that are watched."""
    hashes: Sequence[int] = ()
    odd_count: int = 0
    odd_rows: Sequence[tuple[int, str]] = ()


class Subject(NamedTuple):
    """What the plan knows of a column."""

    type: Type
    evidence: Evidence | None = None
    nearly: Candidate | None = None
    """What most of the sample fits. The rows that do not are reported."""
    watched: Sequence[str] = ()
    """The commonest values of the sample, which are counted even where others cannot be."""


@record
class Summarise(Op):
    prefers_large_tasks = True
    subjects: Mapping[str, Subject]
    max_distinct: int

    def apply(self, batch: Batch, work: Work) -> None:
        for column in self._columns(work):
            column.add(batch)

    def flush(self, work: Work) -> None:
        for column in self._columns(work):
            column.finish()

    def _columns(self, work: Work) -> list[_Column]:
        return work.state(lambda: [_Column(*each, self.max_distinct, work) for each in self.subjects.items()])


class _Column:
    """One column, throughout one task."""

    def __init__(self, name: str, subject: Subject, max_distinct: int, work: Work) -> None:
        self._name = name
        self._subject = subject
        self._work = work
        self._type = subject.type if subject.type.is_ordered and not subject.type.is_string else STR
        self._evidence = subject.evidence
        self._counter: _TextCounter | _ValueCounter | None = (
            _TextCounter(max_distinct) if self._type == STR else _ValueCounter(max_distinct)
        )
        self._hashes = pl.Series(dtype=pl.UInt64)
        self._odd: set[str] = set()
        self._odd_count = self._rows = 0

    def add(self, batch: Batch) -> None:
        name = self._name
        self._rows += batch.height
        batch = batch.select([name])
        if self._type != self._subject.type:
            batch = batch.with_values(name, casts.to_text(batch[name], self._subject.type), STR)
        if self._counter and self._counter.add(batch, name):
            if self._subject.nearly and isinstance(self._counter, _TextCounter) and self._counter.has_new_texts:
                self._weigh(self._batch_of(self._counter.new_texts()))  # Now, while odd rows can still be placed.
        else:
            self._emit_counted()
            self._emit_spreads(batch, None)
            self._emit_watched(batch)
        if self._odd and self._odd_count <= MAX_ODD_ROWS:
            self._emit_odd(batch)

    def finish(self) -> None:
        self._emit_counted()
        self._emit(rows=self._rows, hashes=self._hashes.to_list())

    def _batch_of(self, values: pl.Series) -> Batch:
        return Batch({self._name: LazyColumn(self._type, values)}, len(values))

    def _emit(self, **fields: Any) -> None:
        self._work.emit(pack_message(ColumnPart(self._name, **fields)), 0)

    def _emit_counted(self) -> None:
        counter, self._counter = self._counter, None
        if counter and (counted := counter.result()):
            values, counts = counted
            self._emit_spreads(self._batch_of(values), counts)
            texts = casts.to_text(values, self._type)
            lists_all = texts.str.len_chars().sum() <= MAX_COUNTED_CHARACTERS
            if not lists_all:
                are_watched = texts.is_in(list(self._subject.watched))
                texts, counts = texts.filter(are_watched), counts.filter(are_watched)
            self._emit(values=texts.to_list(), counts=counts.to_list(), lists_all=lists_all)

    def _emit_watched(self, batch: Batch) -> None:
        watched, counts = self._subject.watched, []
        if watched:
            dictionary = native.Dictionary()
            dictionary.encode(pl.Series(watched, dtype=pl.String), len(watched))
            codes = batch.codes(self._name, dictionary, 0)
            assert codes is not None
            counts = counts_of(codes, len(watched)).to_list()
        self._emit(values=watched, counts=counts, lists_all=False)

    def _emit_spreads(self, batch: Batch, weights: pl.Series | None) -> None:
        readings = self._weigh(batch)
        values = batch[self._name].alias("")
        spreads = {AS_STORED: _spread(values, weights, self._type, is_printed=self._type != STR)}
        by_values: dict[int, Distribution] = {}
        for candidate, read in readings.items():
            if id(read) not in by_values:
                by_values[id(read)] = _spread(_in_common_unit(read, candidate.type), weights, candidate.type)
            spreads.setdefault(candidate.reading, by_values[id(read)])
        self._emit(spreads=list(spreads.items()))

        hashes = values.drop_nulls().hash()
        if len(self._hashes) == KEPT_HASHES:
            hashes = hashes.filter(hashes < self._hashes[-1])
        self._hashes = pl.concat([self._hashes, hashes]).sort().unique(maintain_order=True).head(KEPT_HASHES)

    def _weigh(self, batch: Batch) -> Mapping[Candidate, pl.Series]:
        if not (before := self._evidence):
            return {}
        self._evidence, readings = weigh(batch, self._name, before)
        if self._evidence != before:
            self._emit(witnesses=news(before, self._evidence))
        nearly = self._subject.nearly
        if nearly and nearly not in readings and self._odd_count <= MAX_ODD_ROWS:
            self._odd.update(islice(try_candidate(batch, self._name, nearly).misfits, MAX_ODD_ROWS + 1))
        return readings

    def _emit_odd(self, batch: Batch) -> None:
        rows = batch.filter(batch[self._name].is_in(list(self._odd)).fill_null(False))
        first = rows.slice(0, SHOWN_ODD_ROWS)
        if rows.height and first.origins:
            self._odd_count += rows.height
            self._emit(
                odd_count=rows.height, odd_rows=list(zip(first.origins.values(), first[self._name], strict=True))
            )


class _TextCounter:
    """Counts texts by their codes, so that the cells need not be built."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._dictionary = native.Dictionary()
        self._counts: pl.Series | None = None
        self._given = 0

    def add(self, batch: Batch, name: str) -> bool:
        """False if that would make too many. The batch is then not counted."""
        if (codes := batch.codes(name, self._dictionary, self._most)) is None:
            return False
        counts, before = counts_of(codes, len(self._dictionary)), self._counts
        if before is not None and len(before) < len(counts):
            before = before.append(repeated(0, len(counts) - len(before), before.dtype))
        self._counts = counts if before is None else before + counts
        return True

    @property
    def has_new_texts(self) -> bool:
        return self._given < len(self._dictionary)

    def new_texts(self) -> pl.Series:
        start, self._given = self._given, len(self._dictionary)
        return entries(self._dictionary, start)

    def result(self) -> tuple[pl.Series, pl.Series] | None:
        counts = self._counts
        return None if counts is None or not len(counts) else (entries(self._dictionary).head(len(counts)), counts)


class _ValueCounter:
    def __init__(self, most: int) -> None:
        self._most = most
        self._counts: pl.DataFrame | None = None

    def add(self, batch: Batch, name: str) -> bool:
        counts = batch[name].alias("value").drop_nulls().value_counts().cast({"count": pl.Int64})
        if self._counts is not None and counts.height <= self._most:
            counts = pl.concat([self._counts, counts]).group_by("value").sum()
        if counts.height <= self._most:
            self._counts = counts
        return counts.height <= self._most

    def result(self) -> tuple[pl.Series, pl.Series] | None:
        counts = self._counts
        return None if counts is None or not counts.height else (counts["value"], counts["count"])


def _in_common_unit(values: pl.Series, type: Type) -> pl.Series:
    """Dates and datetimes as microseconds in UTC, since another part of the column may have the wider type."""
    if not type.is_time:
        return values
    counts = values.to_physical().cast(pl.Int64)
    return counts * _DAY_US if type.kind == "date" else counts - (type.offset_min or 0) * 60_000_000


def _spread(values: pl.Series, weights: pl.Series | None, type: Type, *, is_printed: bool = False) -> Distribution:
    if values.has_nulls():
        weights = None if weights is None else weights.filter(values.is_not_null())
        values = values.drop_nulls()
    if not len(values):
        return Distribution(0)
    rows = len(values) if weights is None else int(weights.sum())
    keys = values if type.kind == "decimal" else values.to_physical()
    bounds: list[Any] = [keys.min(), keys.max()]
    if type.is_string or type.kind == "bool":
        return Distribution(rows, *bounds)
    printed = (
        casts.to_text(values.gather([keys.arg_min() or 0, keys.arg_max() or 0]), type).to_list() if is_printed else ()
    )
    spread = Distribution(rows, *(map(str, bounds) if type.kind == "decimal" else bounds))._replace(printed=printed)

    floats = keys.cast(pl.Float64)
    if not all(map(math.isfinite, bounds)):
        weights = None if weights is None else weights.filter(floats.is_finite())
        floats = floats.filter(floats.is_finite())
    low, high = floats.min(), floats.max()
    if not (isinstance(low, float) and isinstance(high, float)):
        return spread
    exponent = max(
        math.frexp(max(-low, high) or math.ulp(0))[1] - 52, math.frexp(high / 2 - low / 2 or math.ulp(0))[1] - 5, -1000
    )
    while math.floor(math.ldexp(high, -exponent)) - (first := math.floor(math.ldexp(low, -exponent))) >= BINS:
        exponent += 1
    counts = counts_of((floats * 2.0**-exponent).floor() - first, BINS, weights)
    return spread._replace(exponent=exponent, bins=[(first + n, count) for n, count in enumerate(counts) if count])
