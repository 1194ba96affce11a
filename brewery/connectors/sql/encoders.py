"""Encodes batches for each database. This runs in brewers, so it uses no driver, no connection and no pydantic."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import msgpack

from brewery.connectors.sql.fitting import WITH_OFFSET, Fit
from brewery.errors import UnfitValue
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.emit import Encoder
from brewery.record import record
from brewery.schema import BOOL, BYTES, DATETIME, STR, casts

_VALUES_PER_INSERT = 400
"""SQLite takes rows over twice as fast when one statement has many."""
_LENGTH_BYTES = 8


class ServerCheck(NamedTuple):
    """Texts that the server must convert, because only it can tell whether their column keeps them unchanged."""

    column: str
    server_type: str
    texts: Sequence[str]


class BatchNotes(NamedTuple):
    """What a writer needs to know of a batch besides its rows."""

    in_utc: Sequence[str] = ()
    """The columns in which text without an offset was taken to be in UTC."""
    server_checks: Sequence[ServerCheck] = ()
    outgrown: Sequence[str] = ()
    """The columns that must be widened for these rows."""


@record
class SqlEncoder(Encoder):
    sends_wide: ClassVar[bool] = False
    """Whether a column takes values in the form of its wider type, even if it is not widened."""
    table: str
    fits: Sequence[Fit]

    def encode(self, batch: Batch) -> Any:
        given, batch = batch, self._fitted(batch)
        narrow = self._in_narrow_form(given)
        if narrow and not self.sends_wide:
            batch = batch.with_columns({**batch.columns, **narrow})
        server_checks = self._inspect(batch)
        rows = self._encode(batch.select(fit.name for fit in self.fits))
        if not self._has_notes:
            return rows
        in_utc = [fit.column for fit in self._instants if not given[fit.name].str.contains(f"^$|{WITH_OFFSET}").all()]
        outgrown = [fit.column for fit in self.fits if fit.narrow and fit.name not in narrow]
        notes = msgpack.packb(BatchNotes(in_utc, server_checks, outgrown))
        return b"".join([len(notes).to_bytes(_LENGTH_BYTES), notes, rows])

    def split(self, data: memoryview) -> tuple[BatchNotes, memoryview]:
        """In the coordinator: the two parts of what `encode` returned."""
        if not self._has_notes:
            return BatchNotes(), data
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
        in_utc, server_checks, outgrown = msgpack.unpackb(data[_LENGTH_BYTES:end])
        return BatchNotes(in_utc, [ServerCheck(*each) for each in server_checks], outgrown), data[end:]

    @property
    def _instants(self) -> list[Fit]:
        return [fit for fit in self.fits if fit.type == STR and fit.target.holds == "instant"]

    @property
    def _has_notes(self) -> bool:
        return bool(self._instants) or any(fit.target.asks_server or fit.narrow for fit in self.fits)

    def _fitted(self, batch: Batch) -> Batch:
        for fit in self.fits:
            batch = fit.apply(batch, self.table)
        return batch

    def _in_narrow_form(self, batch: Batch) -> dict[str, LazyColumn]:
        """Return the columns that could be widened, but that hold this batch without it."""
        columns = {}
        for fit in self.fits:
            if fit.narrow:
                with suppress(UnfitValue):
                    columns[fit.name] = fit._replace(target=fit.narrow).apply(batch, self.table).columns[fit.name]
        return columns

    def _inspect(self, batch: Batch) -> list[ServerCheck]:
        """Refuse what only this database would change, and return what its server must judge."""
        return []

    @abstractmethod
    def _encode(self, batch: Batch) -> Any: ...


class PackedValues(SqlEncoder):
    """For SQLite: a msgpack list of the values for each INSERT, row after row, with dates and times as ISO text."""

    def _encode(self, batch: Batch) -> Any:
        columns = (
            casts.to_text(batch[name], column.type) if column.type.is_time else batch[name]
            for name, column in batch.columns.items()
        )
        width = len(batch.columns)
        values: list[Any] = [None] * (batch.height * width)
        for index, column in enumerate(columns):
            values[index::width] = column.to_list()
        step = max(_VALUES_PER_INSERT // width, 1) * width
        return msgpack.packb([values[start : start + step] for start in range(0, len(values), step)])


class ValueLists(SqlEncoder):
    """For MySQL's INSERT: runs of `(…),(…)`. Its text protocol binds by escaping, which is done here in bulk."""

    def _encode(self, batch: Batch) -> Any:
        literals = pl.DataFrame([self._literals(batch, fit).alias(str(i)) for i, fit in enumerate(self.fits)])
        rows = literals.select("(" + pl.concat_str(pl.all().fill_null("NULL"), separator=",") + ")").to_series()
        return in_runs(rows, 512 << 10)

    def _literals(self, batch: Batch, fit: Fit) -> pl.Series:
        values, type = batch[fit.name], batch.columns[fit.name].type
        if type == BYTES:
            return "x'" + values.bin.encode("hex") + "'"
        if type.is_number or type == BOOL:
            return casts.to_text(values, type)
        texts = casts.to_text(values, DATETIME if type.kind == "datetime" else type)  # Instants are in UTC by now.
        # Once quotes and backslashes are doubled, neither can end the text, whatever the server's sql_mode.
        quoted = "'" + texts.str.replace_many(["'", "\\"], ["''", "\\\\"]) + "'"
        if fit.target.bounds:  # A BIT column would store the characters of a quoted number.
            is_plain = texts.str.contains("^[0-9]+$").fill_null(True)
            return texts.zip_with(is_plain, "CAST(" + quoted + " AS DECIMAL(20))")
        return quoted


def in_runs(rows: pl.Series, size_bytes: int) -> Any:
    """A msgpack list of runs of about this size, each as its number of rows and those rows with commas between."""
    sizes = rows.str.len_bytes().cast(pl.Int64) + 1
    # A long row goes alone, since it may only just fit in a request.
    run_ids = sizes.cum_sum() // size_bytes * 2 + (sizes > size_bytes)
    runs, start = [], 0
    for count in run_ids.rle().struct.field("len"):
        runs.append((count, rows.slice(start, count).str.join(",").cast(pl.Binary).item()))
        start += count
    return msgpack.packb(runs)
