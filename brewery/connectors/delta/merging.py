"""Loads that deltalake writes itself: `upsert`, `scd2`, and any that changes the table's columns.

Brewers fit the rows to the table, and the rows wait in a file until the last has come.

For `scd2`, one merge sees each row twice. The first copy matches its key's current version if that must end, and ends
it. The second matches that version if it stays, and is otherwise added.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from arro3.core import RecordBatchReader
from deltalake import DeltaTable, write_deltalake
from deltalake.table import TableMerger

from brewery.cancellation import detached
from brewery.connectors.delta.changes import cast_to, fields_of, is_outgrown, widen
from brewery.connectors.delta.commits import write_rows
from brewery.connectors.delta.encoder import Loading, MergeEncoder
from brewery.connectors.delta.log import DeltaLog, DeltaSnapshot, quoted
from brewery.connectors.delta.types import new_schema
from brewery.connectors.delta.writer import DeltaWriter, commit_properties
from brewery.connectors.parquet.encoder import EncodedRows
from brewery.connectors.parquet.scratch import ScratchFile
from brewery.connectors.sql.typed import parquet_encoder
from brewery.connectors.sql.versions import starts_later, version_notes
from brewery.lazy import pl
from brewery.schema import BOOL, Column, Schema

if TYPE_CHECKING:
    from brewery.connectors.delta.declarations import DeltaLoad

_ROW, _ENDS = "brewery_row", "brewery_ends"


class _Rows(NamedTuple):
    """The rows of a load, in a Parquet file."""

    path: str
    height: int
    places: Mapping[str, str]
    """Each column's name in the file."""

    def frame(self) -> pl.LazyFrame:
        rows = pl.scan_parquet(self.path, row_index_name=_ROW)
        return rows.rename({place: name for name, place in self.places.items()})


class MergeWriter(DeltaWriter):
    def __init__(
        self, log: DeltaLog, load: DeltaLoad, schema: Schema, snapshot: DeltaSnapshot | None, loading: Loading
    ) -> None:
        super().__init__(log, load, schema, snapshot, loading)
        self._places = {fit.column: f"brewery_{place}" for place, fit in enumerate(loading.fits)}
        self._widened: list[str] = []
        """A note for each column that has been widened, which takes a commit of its own."""
        fields = [loading.columns[name].field(place) for name, place in self._places.items()]
        self.encoder = MergeEncoder(loading, parquet_encoder(log.label, "lz4", fields))
        self._file = ScratchFile(fields)

    def write(self, data: memoryview, rows: int) -> None:
        self._file.add(EncodedRows.unpack(data))

    def prepare(self) -> None:
        super().prepare()
        self._now = datetime.now(UTC)
        if self.snapshot:
            with self._log.reporting():
                self._check_clock(self.snapshot)
                self._widen(self.snapshot)

    def close(self) -> None:
        self._file.close()

    def left_behind(self) -> str | None:
        lasting = [f"{note}, and stays so." for note in self._widened]
        return " ".join(filter(None, [*lasting, self._left])) or None

    @cached_property
    def _rows(self) -> _Rows:
        return _Rows(self._file.finish(), self._file.rows, self._places)

    def _check_clock(self, snapshot: DeltaSnapshot) -> None:
        if self._loading.period:
            start, end = map(quoted, self._loading.period)
            later = f"SELECT 1 FROM stored WHERE {end} IS NULL AND {start} > {_literal(self._now)} LIMIT 1"
            if detached(lambda: snapshot.query(later).read_all()).num_rows:
                raise starts_later(self._log.label, self._loading.period[0])

    def _widen(self, snapshot: DeltaSnapshot) -> None:
        changes = [
            change
            for change in self._loading.changes
            if change.was and is_outgrown(snapshot.layout.columns[change.column], self._rows.frame(), change.column)
        ]
        if changes:
            widen(self._log, snapshot, changes)
            self._widened = [change.note(self._log.label) for change in changes]
            self.notes = [*self.notes, *self._widened]

    def _publish(self) -> None:
        self._version = self.snapshot and self.snapshot.table.version()
        if not self._file.rows and self._load.mode != "replace":
            if not self.snapshot:
                self._create([])
            return
        merge = _Merge(
            self._log, self._load.mode, self._schema, self._loading, self._rows, self._now, self.state_number
        )
        size = os.path.getsize(self._rows.path)
        self.notes = [*self.notes, *write_rows(self._log, self.snapshot, merge.run, self._rows.height, size)]

    def _is_untouched(self) -> bool:
        """A bucket may yet carry out a request of the process that was killed."""
        if self._log.store.remote or not self._file.rows:
            return False
        now = self._log.snapshot()
        return (now and now.table.version()) == self._version


class _Merge:
    """Writes the rows to the table. It may be sent to another process, so it holds only plain data."""

    def __init__(
        self,
        log: DeltaLog,
        mode: str,
        schema: Schema,
        loading: Loading,
        rows: _Rows,
        now: datetime,
        state_number: int | None,
    ) -> None:
        self._root, self._options = log.root, log.options
        self._mode, self._loading, self._rows, self._now, self._state_number = mode, loading, rows, now, state_number
        self._places = rows.places
        self._newer_by = next((fit.column for fit in loading.fits if fit.is_newer_by), None)
        self._added = {change.column: change for change in loading.changes if change.was is None}
        columns = {fit.column: schema[fit.name] for fit in loading.fits if fit.column in self._added}
        self._new_fields = new_schema({**columns, _ENDS: Column(BOOL)})["fields"]

    def run(self, snapshot: DeltaSnapshot | None) -> list[str]:
        """Return notes."""
        self._snapshot, label = snapshot, self._loading.label
        self._properties = commit_properties(self._state_number, creates=not snapshot)
        rows, keys = self._last_rows() if self._loading.key else (self._rows.frame().drop(_ROW), self._rows.height)
        added, ended = keys, 0
        if not (snapshot and self._loading.key):
            self._write(self._with_period(rows))
        elif self._loading.period:
            added, ended = self._add_versions(snapshot.table, self._with_period(rows))
        else:
            self._upsert(snapshot.table, rows)
        notes = [change.note(label) for change in self._added.values()]
        return notes + version_notes(label, added, ended, self._rows.height - keys) if self._loading.period else notes

    def _last_rows(self) -> tuple[pl.LazyFrame, int]:
        """The row that counts for each key, and how many those are."""
        row = pl.col(_ROW)
        if self._newer_by:
            row = row.filter(self._column(self._newer_by) == self._column(self._newer_by).max())
        rows = self._rows.frame()
        last = rows.group_by(map(self._column, self._loading.key)).agg(row.max()).collect()[_ROW]
        kept = rows if len(last) == self._rows.height else rows.filter(pl.col(_ROW).is_in(last.implode()))
        return kept.drop(_ROW), len(last)

    def _column(self, name: str) -> pl.Expr:
        """By its place, since Polars takes some names for patterns."""
        return pl.nth(1 + list(self._places).index(name))

    def _with_period(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        if not self._loading.period:
            return rows
        start, end = self._loading.period
        return rows.with_columns(self._moment(start, self._now), self._moment(end, None))

    def _moment(self, column: str, time: datetime | None) -> pl.Expr:
        type = self._loading.columns[column].type
        value = pl.lit(time and time.replace(tzinfo=None), pl.Datetime("us")).cast(type.dtype)
        return (value.dt.replace_time_zone("UTC") if type.is_instant else value).alias(column)

    def _batches(self, rows: pl.LazyFrame) -> Any:
        if not (self._snapshot and self._loading.changes):
            return rows.collect_batches()
        fields = [*fields_of(self._snapshot), *self._new_fields]
        given, batches = rows.collect_schema(), cast("Any", rows.collect_batches())
        return cast_to([field for field in fields if field["name"] in given], RecordBatchReader.from_stream(batches))

    def _write(self, rows: pl.LazyFrame) -> None:
        write_deltalake(
            self._snapshot.table if self._snapshot else self._root,
            self._batches(rows),
            mode="error" if not self._snapshot else "overwrite" if self._mode == "replace" else "append",
            schema_mode="merge" if self._snapshot else None,
            partition_by=list(self._loading.partition_by),
            storage_options=self._options,
            commit_properties=self._properties,
        )

    def _upsert(self, table: DeltaTable, rows: pl.LazyFrame) -> None:
        merge = self._merger(table, rows, [])
        if updates := _given([name for name in self._places if name not in self._loading.key]):
            merge = merge.when_matched_update(updates, self._is_not_older)
        merge.when_not_matched_insert(_given(list(self._places))).execute()

    def _add_versions(self, table: DeltaTable, rows: pl.LazyFrame) -> tuple[int, int]:
        """Returns how many versions were added, and how many ended."""
        start, end = self._loading.period
        compared = (name for name in self._places if name not in self._loading.key)
        is_same = " AND ".join(map(self._is_same, compared))
        must_end = f"(NOT ({is_same or 'true'}) AND {self._is_not_older or 'true'})"
        twice = pl.concat(rows.with_columns(pl.lit(ends).alias(_ENDS)) for ends in (True, False))
        counts = (
            self._merger(table, twice, [f"stored.{quoted(end)} IS NULL", f"(given.{_ENDS} = {must_end})"])
            .when_matched_update({quoted(end): _literal(self._now)}, f"given.{_ENDS}")
            .when_not_matched_insert(_given([*self._places, start]), f"NOT given.{_ENDS}")
            .execute()
        )
        return counts["num_target_rows_inserted"], counts["num_target_rows_updated"]

    def _merger(self, table: DeltaTable, rows: pl.LazyFrame, conditions: Sequence[str]) -> TableMerger:
        same = [f"stored.{name} = given.{name}" for name in map(quoted, self._loading.key)]
        on, adds = " AND ".join([*same, *conditions]), bool(self._added)
        batches = self._batches(rows)
        return table.merge(batches, on, "given", "stored", merge_schema=adds, commit_properties=self._properties)

    @property
    def _is_not_older(self) -> str | None:
        if not self._newer_by or self._newer_by in self._added:
            return None
        name = quoted(self._newer_by)
        return f"(stored.{name} IS NULL OR given.{name} >= stored.{name})"

    def _is_same(self, column: str) -> str:
        name = quoted(column)
        return f"(given.{name} IS {'NULL' if column in self._added else f'NOT DISTINCT FROM stored.{name}'})"


def _given(names: Sequence[str]) -> dict[str, str]:
    return {name: f"given.{name}" for name in map(quoted, names)}


def _literal(time: datetime) -> str:
    return f"to_timestamp_micros('{time.isoformat()}')"
