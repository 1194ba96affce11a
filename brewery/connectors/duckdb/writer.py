"""Loads a DuckDB table in one transaction, from a Parquet file of all the rows."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from brewery.connectors.duckdb.database import Duckdb
from brewery.connectors.duckdb.pieces import RowGroups
from brewery.connectors.duckdb.versions import DuckdbVersions
from brewery.connectors.parquet.encoder import EncodedRows
from brewery.connectors.parquet.scratch import ScratchFile
from brewery.connectors.sql.encoders import ServerCheck
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.typed import parquet_encoder
from brewery.connectors.sql.versions import ORDER
from brewery.connectors.sql.writer import SqlWriter
from brewery.errors import JobError
from brewery.schema import Schema

_locked: dict[tuple[int, Path], Duckdb] = {}
"""Open transactions, by thread and file. Two loads into one file share one, so that both land or neither."""


class DuckdbWriter(SqlWriter[Duckdb]):
    def __init__(self, database: Duckdb, load: SqlLoad, schema: Schema) -> None:
        super().__init__(database, load, schema)
        self._holder = threading.get_ident(), database.file
        database.close()

    def file_status(self) -> os.stat_result | None:
        return self._database.file.stat() if self._database.file.exists() else None

    def prepare(self) -> None:
        self._lock()
        self._look_again()
        self._table = self._database.quote_table(self._load.table)
        self._evolve()
        database, plan = self._database, self._plan
        if not plan.definition:
            schema = ".".join(map(database.quote, database.path(self._load.table)[:-1]))
            database.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            database.execute(f"CREATE TABLE {self._table} ({plan.layout})")
        elif self._load.mode == "replace":
            database.execute(f"DELETE FROM {self._table}")
        rows = f"read_parquet('{self._rows.finish()}', file_row_number = true)"
        places = [f"c{place}" for place in range(len(plan.fits))]
        if plan.key:
            self._merge(rows, places)
        else:
            insert = f"INSERT INTO {self._table} ({self._columns}) SELECT {', '.join(places)} FROM {rows}"
            self._check_count(database.execute(insert).rowcount, self._sent)

    def close(self) -> None:
        _locked.pop(self._holder, None)
        self._rows.close()
        super().close()

    def _new_encoder(self) -> RowGroups:
        widest = {**self._plan.types, **{change.column: change.type for change in self._plan.changes}}
        types = [self._database.table_type(widest[name]) for name in self._plan.columns]
        for fit, type in zip(self._plan.fits, types, strict=True):
            if not type.accepts(fit.type):
                message = f"a column of type {self._plan.types[fit.column]} cannot hold values of type {fit.type}"
                raise JobError(message, self._place._replace(column=fit.column), "Change the column or the values.")
        fields = [type.field(f"c{place}") for place, type in enumerate(types)]
        self._rows = ScratchFile(fields)
        parquet = parquet_encoder(self._load.table, "uncompressed", fields)
        return RowGroups(self._load.table, self._plan.fits, types, parquet)

    def _take(self, data: memoryview, rows: int, server_checks: Sequence[ServerCheck]) -> None:
        self._rows.add(EncodedRows.unpack(data))

    def _had_rows(self) -> bool:
        with self._database:
            return super()._had_rows()

    def _lock(self) -> None:
        if self._holder not in _locked:
            _locked[self._holder] = self._database.writing()
        self._database = _locked[self._holder]

    def _merge(self, rows: str, places: Sequence[str]) -> None:
        database, plan = self._database, self._plan
        pairs = zip(plan.columns, places, strict=True)
        values = ", ".join(f"CAST({place} AS {plan.types[name]}) AS {database.quote(name)}" for name, place in pairs)
        stage = f"(SELECT {values}, file_row_number AS {ORDER} FROM {rows})"
        versions = DuckdbVersions(database, plan, self._load.table, self._table)
        if plan.period:
            self.notes = [*self.notes, *versions.merge(stage, self._sent)]
        else:
            database.execute(self._upsert(stage, versions))

    def _upsert(self, stage: str, versions: DuckdbVersions) -> str:
        """One row of each key is kept. Text is also compared as bytes, which no collation takes for equal."""
        plan, quote = self._plan, self._database.quote
        order = f"({quote(plan.newer_by.column)}, {ORDER})" if plan.newer_by else ORDER
        last = f"SELECT arg_max({ORDER}, {order}) FROM {stage} GROUP BY {self._database.quote_all(plan.key)}"
        source = f"SELECT * FROM {stage} WHERE {ORDER} IN ({last}) ORDER BY {ORDER}"
        same = [f"stored.{name} = given.{name}" for name in map(quote, plan.key)]
        texts = [quote(name) for name in plan.key if plan.types[name] == "VARCHAR"]
        same += [f"encode(stored.{name}) = encode(given.{name})" for name in texts]
        updates = ", ".join(f"{name} = given.{name}" for name in map(quote, plan.others))
        condition = f"AND {versions.is_not_older('given.{}', 'stored.{}')}" if plan.newer_by else ""
        return (
            f"MERGE INTO {self._table} AS stored USING ({source}) AS given ON {' AND '.join(same)} "
            f"WHEN MATCHED {condition} THEN {f'UPDATE SET {updates}' if updates else 'DO NOTHING'} WHEN NOT MATCHED "
            f"THEN INSERT ({self._columns}) VALUES ({', '.join(f'given.{quote(name)}' for name in plan.columns)})"
        )

    def _publish(self) -> None:
        if _locked.pop(self._holder, None):
            super()._publish()
