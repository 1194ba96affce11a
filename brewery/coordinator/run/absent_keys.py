"""Finds a JSON record that would erase a value because it lacks that key.

One sender leaves out a key that is null, and another one that has not changed. Either guess would store wrong values
for the other, so the run stops where it matters: where a row's key has a value, and no later row gives it another.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import cast

from brewery.connectors.base import Reader, SparseRecords
from brewery.connectors.files.readers import FileReader
from brewery.connectors.keys import ORIGIN
from brewery.connectors.sql.loading import PERIOD
from brewery.coordinator.run.keys import DryRun, Keys, KeySurvey, mark
from brewery.errors import Place
from brewery.lazy import pl
from brewery.plan.job import Job

_ROW = "row"


def first_erasing_record(
    job: Job, reader: Reader, records: SparseRecords, sources: Mapping[str, Collection[str]], dry_run: DryRun
) -> tuple[Place, str] | None:
    """Return its place, and the column that it lacks. `sources` has the lacked columns behind each loaded one."""
    ended = None if job.destinations[-1].load.mode == "upsert" else PERIOD[1]
    survey = KeySurvey(job, dry_run, [*sources, *filter(None, [ended])])
    loaded = survey.loaded(cast(FileReader, reader).borrowed)
    stored = survey.stored_rows(loaded._replace(frame=loaded.frame.filter(~pl.all_horizontal(map(mark, sources)))))
    if stored and ended:
        stored = stored._replace(frame=stored.frame.filter(~pl.col(mark(ended))))
    suspects: dict[str | None, dict[int | None, set[str]]] = defaultdict(lambda: defaultdict(set))
    units = {}
    for name, columns in sources.items():
        for place in map(loaded.place_of, _erasing(loaded, stored, pl.col(mark(name)))):
            suspects[place.file][place.line].update(columns)
            units[place.file] = place.unit
    for label, lines in suspects.items():
        for line, lacked in records.lacked_on(label or "", set(filter(None, lines))):
            if column := next((each for each in lacked if each in lines[line]), None):
                return Place(label, line, unit=units[label]), column
    return None


def _erasing(loaded: Keys, stored: Keys | None, has_value: pl.Expr) -> Iterator[int]:
    """Yield the origins of the rows that take the last value from a key, with a null or by lacking it."""
    key = list(map(str, range(len(loaded.types))))
    last_filled = pl.when(has_value).then(pl.col(_ROW)).max().over(key)
    rows = loaded.frame.with_row_index(_ROW).with_columns(last_filled=last_filled)
    rows = rows.filter((pl.col(_ROW) > pl.col("last_filled")).fill_null(True)).unique(key, keep="first")
    yield from rows.drop_nulls("last_filled")[ORIGIN].drop_nulls()
    unfilled = loaded._replace(frame=rows.filter(pl.col("last_filled").is_null()))
    if stored:
        unfilled = unfilled.among(stored._replace(frame=stored.frame.filter(has_value)))
    yield from unfilled.frame[ORIGIN].drop_nulls()
