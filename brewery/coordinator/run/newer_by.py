"""Casts the column of `load.newer_by` if it is uncast text, and the destination would keep it as text.

Most of its sample must be ISO dates or times, or plain whole numbers. A row that does not fit is then a bad row.
"""

from __future__ import annotations

import re
from dataclasses import replace

from brewery.connectors.sql.loading import Unordered
from brewery.errors import BreweryError, Place
from brewery.plan.job import Job, PlacedStep
from brewery.plan.table import WRITING, Table
from brewery.schema import DATE, DATETIME, INT, find_column, title
from brewery.steps.base import InternalStep

_DAY = r"\d{4}-\d\d-\d\d"
_SHAPES = {INT: r"0|-?[1-9]\d*", DATE: _DAY, DATETIME: rf"{_DAY}([T ]\d\d:\d\d.*)?"}


def casting_newer_by(job: Job, newer_by: str) -> Job:
    destination = job.destinations[-1]

    def needs_cast(table: Table) -> bool:
        try:
            destination.probe(table.schema, job.folders)
        except BreweryError as error:  # Opening the destination will report any other.
            return isinstance(error, Unordered)
        return False

    def plan(table: Table) -> Table:
        name = find_column(newer_by, table.schema)
        if not (name and (column := table.schema[name]).is_uncast and column.sample and needs_cast(table)):
            return table
        values = [value for part in column.sample.by_origin for value in part.values() if value]
        matches = {type: sum(bool(re.fullmatch(shape, each)) for each in values) for type, shape in _SHAPES.items()}
        type = max(matches, key=matches.__getitem__)
        if 2 * matches[type] < max(len(values), 1):
            if not destination.column_names(job.folders):
                return table
            type = DATETIME  # Only SQLite takes times in such a column, and others still refuse it.
        table.note(f"column {title(name)!r} was cast to {type.kind}, for `newer_by`")
        return table.cast(name, type, utc=type == DATETIME)

    return replace(job, steps=[*job.steps, PlacedStep(InternalStep(planner=plan), Place(step=WRITING))])
