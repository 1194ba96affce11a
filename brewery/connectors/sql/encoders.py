"""Batches to what each database takes. This runs in brewers, so it knows no driver, no connection and no pydantic."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import msgpack

from brewery import casts, native
from brewery.connectors.sql.fitting import Fit
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.emit import Encoder
from brewery.record import record
from brewery.schema import DATETIME, STR

_VALUES_PER_INSERT = 400
"""SQLite takes rows over twice as fast when one statement has many."""


@record
class SqlEncoder(Encoder):
    table: str
    fits: Sequence[Fit]

    def encode(self, batch: Batch) -> Any:
        for fit in self.fits:
            batch = fit.apply(batch, self.table)
        return self._encode(batch.select(fit.name for fit in self.fits))

    @abstractmethod
    def _encode(self, batch: Batch) -> Any: ...


class PackedValues(SqlEncoder):
    """For SQLite: a msgpack list of the values for each INSERT, row after row, with dates and times as ISO text."""

    def _encode(self, batch: Batch) -> Any:
        columns = (
            casts.to_text(batch[name], slot.type) if slot.type.kind in ("date", "datetime") else batch[name]
            for name, slot in batch.slots.items()
        )
        width = len(batch.slots)
        values: list[Any] = [None] * (batch.height * width)
        for index, column in enumerate(columns):
            values[index::width] = column.to_list()
        step = max(_VALUES_PER_INSERT // width, 1) * width
        return msgpack.packb([values[start : start + step] for start in range(0, len(values), step)])


class CopyCsv(SqlEncoder):
    """For PostgreSQL's COPY, where an empty field is NULL and `""` is an empty string."""

    def _encode(self, batch: Batch) -> Any:
        for name, slot in batch.slots.items():
            if slot.type.kind == "other":
                batch = batch.with_values(name, "\\x" + batch[name].bin.encode("hex"), STR)
        # Without quotes, cells are copied in whole runs, and the server reads faster. But a lone `\.` ends the data.
        quote_text = len(batch.slots) == 1 or any(
            slot.type == STR and slot.cell is None and (batch[name] == "").any() for name, slot in batch.slots.items()
        )
        return batch.to_csv(native.Style(quote_text=quote_text, mark_empty_rows=False))


class ValueLists(SqlEncoder):
    """For MySQL's INSERT: runs of `(…),(…)`. Its text protocol binds by escaping, which is done here in bulk."""

    def _encode(self, batch: Batch) -> Any:
        literals = pl.DataFrame([self._literals(batch, name).alias(str(i)) for i, name in enumerate(batch.slots)])
        rows = literals.select("(" + pl.concat_str(pl.all().fill_null("NULL"), separator=",") + ")").to_series()
        return _in_runs(rows, 512 << 10)

    def _literals(self, batch: Batch, name: str) -> pl.Series:
        values, type = batch[name], batch.slots[name].type
        if type.kind == "other":
            return "x'" + values.bin.encode("hex") + "'"
        if type.kind in ("int", "float", "bool"):
            return casts.to_text(values, type)
        texts = casts.to_text(values, DATETIME if type.kind == "datetime" else type)  # Instants are in UTC by now.
        # Doubled, neither character can end the text, whatever the server's sql_mode.
        return "'" + texts.str.replace_many(["'", "\\"], ["''", "\\\\"]) + "'"


class BulkArguments(SqlEncoder):
    """For CrateDB's `bulk_args`: runs of JSON arrays, with times in milliseconds since 1970."""

    def _encode(self, batch: Batch) -> Any:
        dump = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
        rows = zip(*(self._values(batch, fit) for fit in self.fits), strict=True)
        return _in_runs(pl.Series(list(map(dump, rows))), 1 << 20)

    def _values(self, batch: Batch, fit: Fit) -> list[Any]:
        values, kind = batch[fit.name], batch.slots[fit.name].type.kind
        if kind in ("date", "datetime"):
            return values.dt.epoch("ms").to_list()
        if kind == "float" and values.is_infinite().any():
            return [{1e999: "Infinity", -1e999: "-Infinity"}.get(value, value) for value in values]
        if fit.target.holds != "json":
            return values.to_list()
        try:
            return [json.loads(text) if text else None for text in values]
        except json.JSONDecodeError as error:
            raise UnfitValue(f"{shorten(error.doc)} is not JSON", Place(self.table, column=fit.column)) from None


def _in_runs(rows: pl.Series, size_bytes: int) -> Any:
    """A msgpack list of runs of about this size, each as its number of rows and those rows with commas between."""
    sizes = rows.str.len_bytes().cast(pl.Int64) + 1
    # A long row goes alone, since it may only just fit in a request.
    run_ids = sizes.cum_sum() // size_bytes * 2 + (sizes > size_bytes)
    runs, start = [], 0
    for count in run_ids.rle().struct.field("len"):
        runs.append((count, rows.slice(start, count).str.join(",").cast(pl.Binary).item()))
        start += count
    return msgpack.packb(runs)
