"""Finds the keys that some of a job's input would load, and those that its destination holds. It writes nothing."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from brewery.connectors import SOURCES
from brewery.connectors.base import Source
from brewery.connectors.keys import ORIGIN, ReportKeys
from brewery.coordinator.run.increment import OpenSource
from brewery.errors import BreweryError, Place
from brewery.lazy import pl
from brewery.ops.work import Emitted
from brewery.plan.job import Job, PlacedStep, Rejects
from brewery.plan.table import Table
from brewery.schema import Type, find_column, require_column, title
from brewery.steps.base import InternalStep, Step

DryRun = Callable[[Job, OpenSource | None], None]
"""Runs a job that has no destination, on its own source or on the one that is given."""
_WRITTEN_ALIKE = ("str", "int", "decimal", "uuid", "date")
"""A value keeps its text when it goes from one of these types into another."""


class Keys(NamedTuple):
    frame: pl.DataFrame
    """As `ReportKeys` gives it."""
    types: Sequence[Type]
    place_of: Callable[[int], Place]

    def among(self, others: Keys) -> Keys:
        """Those that may equal one of `others`."""
        if not (shared := self.comparable(others.types)):
            return self if others.frame.height else self._replace(frame=self.frame.clear())
        return self._replace(frame=self.frame.join(others.frame, on=shared, how="semi"))

    def repeated(self) -> Keys:
        """Those that several rows have."""
        return self._replace(frame=self.frame.filter(self.frame.drop(ORIGIN).is_duplicated()))

    def comparable(self, types: Sequence[Type]) -> list[str]:
        pairs = enumerate(zip(self.types, types, strict=True))
        return [str(n) for n, (a, b) in pairs if a == b or (a.kind in _WRITTEN_ALIKE and b.kind in _WRITTEN_ALIKE)]

    def placed(self) -> list[tuple[tuple[str, ...], Place]]:
        origins = self.frame[ORIGIN]
        return list(zip(self.frame.drop(ORIGIN).rows(), map(self.place_of, origins), strict=True))


class KeySurvey:
    """`marked` names columns of the destination. Each frame gets `mark(name)`, which is true where one has a value."""

    def __init__(self, job: Job, dry_run: DryRun, marked: Sequence[str] = ()) -> None:
        self._job, self._dry_run, self._marked = job, dry_run, marked
        self._destination = job.destinations[-1]

    def loaded(self, open: OpenSource, *, among: Keys | None = None, filled: Sequence[str] | None = None) -> Keys:
        """The keys that the job's steps make of a part of its source. Bad rows have none."""
        steps = [placed._replace(step=without_row_count(placed.step)) for placed in self._job.steps]
        return self._read(replace(self._job, steps=steps, rejects=Rejects(table=os.devnull)), open, among, filled)

    def stored(self, keys: Keys, filled: Sequence[str] | None = None) -> Keys:
        """Those of `keys` that the destination may hold. It is all of them if it cannot be read."""
        rows = self.stored_rows(keys, filled)
        return keys.among(rows) if rows else keys

    def stored_rows(self, among: Keys, filled: Sequence[str] | None = None) -> Keys | None:
        """The destination's own keys that may equal one of these. It is None if they cannot be read."""
        try:
            if not (among.frame.height and self._destination.has_rows(self._job.folders)):
                return among._replace(frame=among.frame.clear())
            if not (source := self._as_source()):
                return None
            return self._read(replace(self._job, source=source, steps=[], rejects=None), None, among, filled)
        except BreweryError:
            return None

    def _as_source(self) -> Source | None:
        destination = self._destination
        declared = {"connection": getattr(destination, "connection", {}), "extract": {"table": destination.load.table}}
        try:
            return SOURCES[destination.type.lower()].model_validate({"type": destination.type, **declared})
        except (KeyError, ValueError):
            return None

    def _read(self, job: Job, open: OpenSource | None, among: Keys | None, filled: Sequence[str] | None) -> Keys:
        parts: list[Keys] = []

        def plan(table: Table) -> Table:
            schema = table.schema
            key = [require_column(name, schema) for name in self._destination.load.key]
            columns = filled and [found for name in filled if (found := find_column(title(name), schema))]
            types = {**dict.fromkeys(map(str, range(len(key))), pl.String), ORIGIN: pl.Int64}
            marks = {mark(name): find_column(title(name), schema) for name in self._marked}
            empty = pl.DataFrame(schema={**types, **dict.fromkeys(marks, pl.Boolean)})
            parts[:] = [Keys(empty, [schema[name].type for name in key], table.context.place_of)]
            return table.then(ReportKeys(key, columns, marks), receiver=receive)

        def receive(output: Emitted) -> None:
            keys = parts[0]._replace(frame=ReportKeys.read(output))
            parts.append(keys.among(among) if among else keys)

        last = PlacedStep(InternalStep(planner=plan), Place(step="keys"))
        self._dry_run(replace(job, steps=[*job.steps, last], destination=None, backup=None), open)
        return parts[0]._replace(frame=pl.concat([each.frame for each in parts]))


def mark(column: str) -> str:
    return f"has {column.encode(errors='replace').hex()}"


def without_row_count(step: Step) -> Step:
    """A check of the number of rows is about the whole source, not about a part of it."""
    return step.model_copy(update={"min_rows": None, "max_rows": None}) if step.op == "check" else step
