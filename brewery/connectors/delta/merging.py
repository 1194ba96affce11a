"""Loads that deltalake writes itself: `upsert`, `scd2`, and any that changes the table's columns.

Brewers fit the rows to the table, and the rows wait in a file until the last has come.

For `scd2`, one merge sees each row twice. The first copy matches its key's current version if that must end, and ends
it. The second matches that version if it stays, and is otherwise added.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from arro3.core import RecordBatchReader
from deltalake import DeltaTable, write_deltalake
from deltalake.table import TableMerger

from brewery.connectors.delta.changes import cast_to, fields_of, is_outgrown, widen
from brewery.connectors.delta.encoder import Loading, MergeEncoder
from brewery.connectors.delta.log import DeltaLog, DeltaSnapshot, quoted
from brewery.connectors.delta.types import new_schema
from brewery.connectors.delta.writer import DeltaWriter
from brewery.connectors.parquet.encoder import EncodedRows
from brewery.connectors.parquet.scratch import ScratchFile
from brewery.connectors.sql.typed import parquet_encoder
from brewery.connectors.sql.versions import starts_later, version_notes
from brewery.lazy import pl
from brewery.piece import read_message
from brewery.schema import BOOL, Column, Schema

if TYPE_CHECKING:
    from brewery.connectors.delta.declarations import DeltaLoad

_ROW, _ENDS = "brewery_row", "brewery_ends"


class MergeWriter(DeltaWriter):
    def __init__(
        self, log: DeltaLog, load: DeltaLoad, schema: Schema, snapshot: DeltaSnapshot | None, loading: Loading
    ) -> None:
        super().__init__(log, load, schema, snapshot, loading)
        self._places = {fit.column: f"brewery_{place}" for place, fit in enumerate(loading.fits)}
        self._newer_by = next((fit.column for fit in loading.fits if fit.is_newer_by), None)
        self._added = {change.column: change for change in loading.changes if change.was is None}
        self._widened: list[str] = []
        """A note for each column that has been widened, which takes a commit of its own."""
        fields = [loading.columns[name].field(place) for name, place in self._places.items()]
        self.encoder = MergeEncoder(loading, parquet_encoder(log.label, "lz4", fields))
        self._rows = ScratchFile(fields)

    def write(self, data: memoryview, rows: int) -> None:
        self._rows.add(read_message(EncodedRows, data))

    def prepare(self) -> None:
        super().prepare()
        self._now = datetime.now(UTC)
        if self.snapshot:
            with self._log.reporting():
                self._check_clock(self.snapshot)
                self._widen(self.snapshot)

    def close(self) -> None:
        self._rows.close()

    def left_behind(self) -> str | None:
        lasting = [f"{note}, and stays so." for note in self._widened]
        return " ".join(filter(None, [*lasting, self._left])) or None

    def _widen(self, snapshot: DeltaSnapshot) -> None:
        changes = [
            change
            for change in self._loading.changes
            if change.was and is_outgrown(snapshot.layout.columns[change.column], self._all_rows, change.column)
        ]
        if changes:
            widen(self._log, snapshot, changes)
            self._widened = [change.note(self._log.label) for change in changes]
            self.notes = [*self.notes, *self._widened]

    def _publish(self) -> None:
        if not self._rows.rows and self._load.mode != "replace":
            if not self.snapshot:
                self._create([])
            return
        rows = self._all_rows.drop(_ROW)
        keys = self._rows.rows
        if self._loading.key:
            rows, keys = self._last_rows()
        added, ended = keys, 0
        if not (self.snapshot and self._loading.key):
            self._write(self._with_period(rows))
        elif self._loading.period:
            added, ended = self._add_versions(self.snapshot.table, self._with_period(rows))
        else:
            self._upsert(self.snapshot.table, rows)
        self.notes = [*self.notes, *(change.note(self._log.label) for change in self._added.values())]
        if self._loading.period:
            self.notes += version_notes(self._log.label, added, ended, self._rows.rows - keys)

    @cached_property
    def _all_rows(self) -> pl.LazyFrame:
        rows = pl.scan_parquet(self._rows.finish(), row_index_name=_ROW)
        return rows.rename({place: name for name, place in self._places.items()})

    def _last_rows(self) -> tuple[pl.LazyFrame, int]:
        """The row that counts for each key, and how many those are."""
        row = pl.col(_ROW)
        if self._newer_by:
            row = row.filter(self._column(self._newer_by) == self._column(self._newer_by).max())
        rows = self._all_rows
        last = rows.group_by(map(self._column, self._loading.key)).agg(row.max()).collect()[_ROW]
        kept = rows if len(last) == self._rows.rows else rows.filter(pl.col(_ROW).is_in(last.implode()))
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

    def _check_clock(self, snapshot: DeltaSnapshot) -> None:
        if self._loading.period:
            start, end = map(quoted, self._loading.period)
            later = f"SELECT 1 FROM stored WHERE {end} IS NULL AND {start} > {self._now_literal} LIMIT 1"
            if snapshot.query(later).read_all().num_rows:
                raise starts_later(self._log.label, self._loading.period[0])

    @property
    def _now_literal(self) -> str:
        return f"to_timestamp_micros('{self._now.isoformat()}')"

    def _batches(self, rows: pl.LazyFrame) -> Any:
        if not (self.snapshot and self._loading.changes):
            return rows.collect_batches()
        columns = {fit.column: self._schema[fit.name] for fit in self._loading.fits if fit.column in self._added}
        fields = [*fields_of(self.snapshot), *new_schema({**columns, _ENDS: Column(BOOL)})["fields"]]
        given, batches = rows.collect_schema(), cast("Any", rows.collect_batches())
        return cast_to([field for field in fields if field["name"] in given], RecordBatchReader.from_stream(batches))

    def _write(self, rows: pl.LazyFrame) -> None:
        write_deltalake(
            self.snapshot.table if self.snapshot else self._log.root,
            self._batches(rows),
            mode="error" if not self.snapshot else "overwrite" if self._load.mode == "replace" else "append",
            schema_mode="merge" if self.snapshot else None,
            partition_by=list(self._loading.partition_by),
            storage_options=self._log.options,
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
            .when_matched_update({quoted(end): self._now_literal}, f"given.{_ENDS}")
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
