"""How deltalake is made to change a table's columns, and nothing else about them.

A column is widened by writing the rows again, since few engines read Delta's own type widening.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from arro3.core import RecordBatch, RecordBatchReader
from deltalake import Schema as DeltaSchema
from deltalake import write_deltalake

from brewery.cancellation import detached
from brewery.connectors.delta.commits import write_rows
from brewery.connectors.delta.log import DeltaLog, DeltaSnapshot, quoted
from brewery.connectors.delta.types import Json
from brewery.connectors.evolution import EXACT_IN_FLOAT, Change
from brewery.connectors.sql.typed import TableType
from brewery.lazy import pl


def is_outgrown(held: TableType, rows: pl.LazyFrame, name: str) -> bool:
    """Whether a column of this type would change any of the values."""
    schema = rows.collect_schema()
    values, dtype = pl.nth(schema.names().index(name)), getattr(pl, held.width) if held.width else held.type.dtype
    differs = values.cast(dtype, strict=False).cast(schema[name]).ne_missing(values)
    return bool(detached(lambda: rows.select(differs.any()).collect(engine="streaming")).item())


def widen(log: DeltaLog, snapshot: DeltaSnapshot, changes: Sequence[Change]) -> None:
    """This is one commit, which brings `snapshot.table` up to date. It fails if another writer commits meanwhile."""
    log.snapshot("replace")  # That refuses a table whose rows may not be written again.
    for change in changes:
        if change.type == "double":
            _check_fits_float(log, snapshot, change)
    write_rows(log, snapshot, partial(_rewrite, {change.column: change.type for change in changes}))


def _rewrite(types: Mapping[str, str], snapshot: DeltaSnapshot | None) -> None:
    assert snapshot
    fields = [field | {"type": types.get(field["name"], field["type"])} for field in fields_of(snapshot)]
    rows = cast_to(fields, snapshot.query("SELECT * FROM stored"))
    keys = list(snapshot.layout.partition_by)
    write_deltalake(snapshot.table, rows, mode="overwrite", schema_mode="overwrite", partition_by=keys)


def fields_of(snapshot: DeltaSnapshot) -> list[dict[str, Any]]:
    fields: list[dict[str, Any]] = json.loads(snapshot.table.schema().to_json())["fields"]
    return fields


def cast_to(fields: Sequence[Json], rows: RecordBatchReader) -> RecordBatchReader:
    """deltalake takes the table's new schema from the rows, so they must carry its NOT NULL and its comments."""
    schema = DeltaSchema.from_json(json.dumps({"type": "struct", "fields": fields})).to_arrow()

    def cast(batch: RecordBatch) -> RecordBatch:
        columns = [batch[name].cast(schema.field(name).type) for name in schema.names]
        return RecordBatch.from_arrays(columns, schema=schema)

    return RecordBatchReader.from_batches(schema, map(cast, rows))


def _check_fits_float(log: DeltaLog, snapshot: DeltaSnapshot, change: Change) -> None:
    name = quoted(change.column)
    beyond = f"SELECT {name} FROM stored WHERE {name} NOT BETWEEN -{EXACT_IN_FLOAT} AND {EXACT_IN_FLOAT} LIMIT 1"
    for value in detached(lambda: snapshot.query(beyond).read_all())[0].to_pylist():
        raise change.would_alter(value, log.label)
