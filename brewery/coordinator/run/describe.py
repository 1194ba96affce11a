"""Describes a job's rows, by running it with a last step that merges the summaries that brewers make."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from pydantic import InstanceOf

from brewery.connectors.base import Source
from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.description import ColumnSummary, OddRow, SourceDescription
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.preview import without_outputs
from brewery.coordinator.run.report import Settings, Watcher
from brewery.errors import Place
from brewery.ops.rows import summarise
from brewery.ops.rows.summarise import AS_STORED, BINS, KEPT_HASHES, ColumnPart, Distribution, Subject, Summarise
from brewery.ops.work import Emitted
from brewery.piece import read_message
from brewery.plan.inferred_types import has_true_samples, uncast_text, untyped_text
from brewery.plan.job import Job, PlacedStep
from brewery.plan.table import Table
from brewery.schema import BOOL, FLOAT, INT, STR, Column, Type, is_reserved, title
from brewery.schema.evidence import MISSING_MARKERS, Candidate, Evidence, Verdict, cast_target, misfits
from brewery.steps.base import Step

MAX_DISTINCT = 20_000
"""The most values that are counted exactly in one column. In a wide table they share `_MAX_COUNTED` instead."""
_MAX_COUNTED = 2_000_000
_COMMONEST = 5
_WATCHED = 20
_PROPOSERS = 5
_VOTERS = 200
_ROWS_PER_ODD_ROW = 20
_DAY_EXPONENT = 37
"""The narrowest bin that holds a whole day, in microseconds."""


def describe_job(job: Job, executor: Executor, settings: Settings, watcher: Watcher | None = None) -> SourceDescription:
    """Read every row that the job's steps give, once. Nothing is written."""
    step = _Describe(source=job.source, totals={})
    report = run_job(without_outputs(replace(job, steps=[*job.steps, PlacedStep(step)])), executor, settings, watcher)
    columns = list(step.totals.values())
    rows = columns[0].rows if columns else 0
    return SourceDescription(
        job.source.describe(),
        rows,
        [column.summary() for column in columns],
        [*report.notes, *(note for column in columns for note in column.notes())],
        {name: target for name, column in step.totals.items() if not is_reserved(name) and (target := column.cast())},
    )


class _Describe(Step):
    op = "describe"
    is_numbered = False

    source: InstanceOf[Source]
    totals: InstanceOf[dict[str, Any]]

    @property
    def is_checked_ahead(self) -> bool:
        return False

    def plan(self, table: Table) -> Table:
        uncast, untyped = uncast_text(table.schema), untyped_text(table.schema, self.source)
        is_true = has_true_samples(table)
        most = max(min(MAX_DISTINCT, _MAX_COUNTED // max(len(table.schema), 1)), 1)
        subjects = {name: _subject(column, uncast.get(name), is_true) for name, column in table.schema.items()}
        self.totals.clear()
        for name, subject in subjects.items():
            self.totals[name] = _Totals(
                name, table.schema[name], subject, untyped.get(name), most, table.context.place_of
            )

        def receive(output: Emitted) -> None:
            part = read_message(ColumnPart, output.data)
            self.totals[part.name].add(part)

        return table.then(Summarise(subjects, most), receiver=receive)


def _subject(column: Column, evidence: Evidence | None, has_true_sample: bool) -> Subject:
    sample = Counter(column.sample.values() if column.sample and column.type == STR else ())
    watched = [value for value, count in sample.most_common(_WATCHED) if count > 1]
    if not evidence:
        return Subject(column.type, watched=watched)
    sampled = evidence.with_values(sample)
    texts = [text for text in sample if text not in MISSING_MARKERS]
    nearly = _widest(sampled.standing) if sampled.standing else _most_fitted(evidence, texts, sample)
    return Subject(column.type, sampled if has_true_sample else evidence, nearly, watched)


def _widest(candidates: Sequence[Candidate]) -> Candidate:
    """The last that reads values as the first does."""
    marks = candidates[0].reading, candidates[0].notation.thousands
    return [each for each in candidates if (each.reading, each.notation.thousands) == marks][-1]


def _most_fitted(empty: Evidence, texts: Sequence[str], counts: Mapping[str, int]) -> Candidate | None:
    """The candidate that reads most of a sample, if that is more than half."""
    voters = texts[:_VOTERS]
    proposals = (empty.with_value(text).standing for text in voters[:: len(voters) // _PROPOSERS + 1])
    against = {
        candidate: sum(counts[text] for text in misfits(candidate, voters))
        for candidate in dict.fromkeys(_widest(each) for each in proposals if each)
    }
    best = min(against, key=against.__getitem__, default=None)
    return best if best and 2 * against[best] < sum(counts[text] for text in voters) else None


class _Totals:
    """The summary of one column so far."""

    def __init__(
        self,
        name: str,
        column: Column,
        subject: Subject,
        untyped: Evidence | None,
        max_distinct: int,
        place_of: Callable[[int], Place],
    ) -> None:
        self.rows = 0
        self._name = title(name)
        self._column = column
        self._subject = subject
        self._untyped = untyped
        self._max_distinct = max_distinct
        self._place_of = place_of
        self._evidence = subject.evidence
        self._spreads: dict[str, Distribution] = {}
        self._counts: Counter[str] = Counter()
        self._lists_all = True
        self._hashes: set[int] = set()
        self._odd_count = 0
        self._odd_rows: list[tuple[int, str]] = []

    def add(self, part: ColumnPart) -> None:
        self.rows += part.rows
        for text in part.witnesses:
            self._evidence = self._evidence and self._evidence.with_value(text)
        for reading, packed in part.spreads:
            is_text = reading == AS_STORED and self._column.type.kind != "decimal"
            self._spreads[reading] = _merged(
                self._spreads.get(reading), Distribution(*packed), str if is_text else Decimal
            )
        self._count(part)
        self._hashes.update(part.hashes)
        if len(self._hashes) > 4 * KEPT_HASHES:
            self._hashes = set(sorted(self._hashes)[:KEPT_HASHES])
        self._odd_count += part.odd_count
        self._odd_rows = sorted([*self._odd_rows, *part.odd_rows])[: summarise.SHOWN_ODD_ROWS]

    def summary(self) -> ColumnSummary:
        candidate = self._candidate
        type = candidate.type if candidate else self._column.type
        spread = self._spreads.get(candidate.reading if candidate else AS_STORED, Distribution(0))
        counts = _by_value(self._counts, candidate) if candidate else self._counts
        repeated = ((value, count) for value, count in counts.items() if count > 1)
        summary = ColumnSummary(self._name, str(type), self.rows - spread.rows, len(counts), not self._lists_all)
        summary.commonest = heapq.nsmallest(_COMMONEST, repeated, key=lambda each: (-each[1], each[0]))
        if not self._lists_all:
            summary.distinct = min(_estimate(self._hashes), spread.rows)
        if spread.rows and type.is_ordered:
            bounds = spread.least, spread.greatest
            is_plain = candidate or type in (INT, FLOAT) or not spread.printed
            summary.min, summary.max = (_shown(each, type) for each in bounds) if is_plain else spread.printed
            least_exponent = _DAY_EXPONENT if candidate and type.kind == "date" else 0
            is_whole = type.kind not in ("float", "decimal")
            bins = _widened(spread, max(spread.exponent, least_exponent) if is_whole else spread.exponent)
            summary.histogram = [bins[each] for each in range(min(bins, default=0), max(bins, default=-1) + 1)]
        is_few = self._odd_count <= min(
            max(spread.rows // _ROWS_PER_ODD_ROW, summarise.SHOWN_ODD_ROWS), summarise.MAX_ODD_ROWS
        )
        if (
            (nearly := self._subject.nearly)
            and not self._verdict.candidate
            and is_few
            and 0 < 2 * self._odd_count < spread.rows
        ):
            summary.nearly = "a number" if nearly.type.is_number else "a date" if nearly.type.is_time else "a bool"
            summary.odd_count = self._odd_count
            summary.odd_rows = [OddRow(self._place_of(origin), value) for origin, value in self._odd_rows]
        return summary

    def notes(self) -> Iterable[str]:
        verdict = self._verdict
        if verdict.note and (self._untyped or verdict.candidate):
            yield verdict.note
        if verdict.candidate and not self._candidate:
            yield f"column {self._name!r} is stored as text, but could be cast to {verdict.type}"
        elif verdict.candidate and self._evidence and self._evidence.markers:
            yield f"column {self._name!r}, {' and '.join(map(repr, self._evidence.markers))} read as missing"

    def cast(self) -> Any:
        candidate, sample = self._verdict.candidate, self._column.sample
        return candidate and self._evidence and sample and cast_target(candidate, self._evidence, sample)

    @property
    def _verdict(self) -> Verdict:
        sample = self._column.sample
        return self._evidence.verdict(self._name, sample) if self._evidence and sample else Verdict(None, None)

    @property
    def _candidate(self) -> Candidate | None:
        """How `copy` would read the column: text that a source has declared as such stays text."""
        candidate, untyped = self._verdict.candidate, self._untyped
        return candidate if candidate and untyped and candidate.type.kind in untyped.kinds else None

    def _count(self, part: ColumnPart) -> None:
        if part.lists_all and not part.values:
            return
        counts = self._counts
        for value, count in zip(part.values, part.counts, strict=True):
            counts[value] = counts.get(value, 0) + count
        self._lists_all &= part.lists_all and len(counts) <= self._max_distinct
        if not self._lists_all or sum(map(len, counts)) > summarise.MAX_COUNTED_CHARACTERS:
            self._lists_all, self._counts = False, Counter({value: counts[value] for value in self._subject.watched})


def _merged(one: Distribution | None, other: Distribution, parse: Callable[[str], Any]) -> Distribution:
    """`parse` turns a bound that is text into what orders it."""
    if not one or not one.rows or not other.rows:
        return one if one and one.rows else other

    def key(bound: Any) -> Any:
        return parse(bound) if isinstance(bound, str) else bound

    low = min(one, other, key=lambda each: key(each.least))
    high = max(one, other, key=lambda each: key(each.greatest))
    exponent = max((each.exponent for each in (one, other) if each.bins), default=0)
    while (bins := _widened(one, exponent) + _widened(other, exponent)) and max(bins) - min(bins) >= BINS:
        exponent += 1
    printed = (*low.printed[:1], *high.printed[1:])
    return Distribution(one.rows + other.rows, low.least, high.greatest, printed, exponent, list(bins.items()))


def _widened(spread: Distribution, exponent: int) -> Counter[int]:
    bins: Counter[int] = Counter()
    for number, count in spread.bins:
        bins[number >> (exponent - spread.exponent)] += count
    return bins


def _estimate(hashes: Iterable[int]) -> int:
    """Hashes are spread evenly, so the least of them lie the closer together the more values there are."""
    least = sorted(hashes)[:KEPT_HASHES]
    return len(least) if len(least) < KEPT_HASHES else round((KEPT_HASHES - 1) * 2**64 / least[-1])


def _by_value(counts: Mapping[str, int], candidate: Candidate) -> Mapping[str, int]:
    """Leave out what is missing, and count as one the spellings of a value, such as `1.5` and `1.50`."""
    texts = {text: count for text, count in counts.items() if text.strip() and text not in MISSING_MARKERS}
    if candidate.is_plain_int and "-0" not in texts:
        return texts
    values: Counter[Any] = Counter()
    spellings: dict[Any, str] = {}
    for text, count in texts.items():
        value = _value(text, candidate)
        values[value] += count
        spellings[value] = min(text, spellings.get(value, text))
    return {spellings[value]: count for value, count in values.items()}


def _value(text: str, candidate: Candidate) -> object:
    if candidate.type.is_number:
        return Decimal(candidate.plain(text))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return text.lower()


def _shown(bound: Any, type: Type) -> int | float | bool | str:
    """A bound in the column's type, which may be wider than that of the part that it came from."""
    if type == FLOAT:
        return float(bound)
    if type.kind == "decimal":
        return f"{Decimal(bound):f}"
    if type in (INT, BOOL) or not type.is_time:
        shown: int | bool | str = bound
        return shown
    offset = timedelta(minutes=type.offset_min or 0)
    moment = datetime(1970, 1, 1) + (timedelta(microseconds=bound) + offset)
    return str(
        moment.date() if type.kind == "date" else moment.replace(tzinfo=timezone(offset) if type.is_instant else None)
    )
