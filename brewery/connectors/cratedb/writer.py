"""Loads a CrateDB table. There are no transactions, and a bulk request writes its good rows beside its bad ones."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgpack

from brewery.connectors.cratedb.database import Cratedb
from brewery.connectors.cratedb.nested import BulkArguments, MemberTypes
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.loading import on_conflict
from brewery.connectors.sql.writer import SpoolingWriter
from brewery.errors import BreweryError, DataError, OutsideError, shorten
from brewery.schema import Schema

_SHOWN_ROWS = 20
_DIRECTLY = "With load.atomic set to false, rows go straight into the table."


class _BulkWriter(SpoolingWriter[Cratedb]):
    encoder_class = BulkArguments
    undoes_changes = False

    def _lock(self) -> None:
        """CrateDB has no locks."""
        self._database.close()  # The connection may have been dropped as idle by now.

    def _check_nested_values(self) -> None:
        nested = {index: fit.column for index, fit in enumerate(self._plan.fits) if fit.target.holds == "json"}
        if not nested:
            return
        types = MemberTypes(self._database.catalog_types(self._load.table))
        runs = (arguments for data, _ in self._spooled() for _, arguments in msgpack.unpackb(data))
        for number, row in enumerate((row for run in runs for row in json.loads(b"[%b]" % run)), 1):
            for index, column in nested.items():
                for value, reason, hint in types.changes(row[index], column):
                    found = f"{shorten(json.dumps(value))}, in row {number:,} of the load,"
                    message = f"{found} would not be stored as it is: {reason}"
                    raise DataError(message, self._place._replace(column=column), hint)

    def _send(self, table: str, batches: Iterator[tuple[bytes, int]]) -> None:
        markers = ", ".join("?" * len(self._plan.fits))
        insert = f"INSERT INTO {table} ({self._columns}) VALUES ({markers}){on_conflict(self._database, self._plan)}"
        done = 0
        for data, _ in batches:
            for rows, arguments in msgpack.unpackb(data):
                self._note_progress(done, f"some of the next {rows:,} may have been")
                results = self._database.bulk(insert, arguments)
                self._check_count(len(results), rows)
                # A row that DO NOTHING leaves alone counts as none.
                good = (1,) if self._plan.others else (0, 1)
                if bad := [index for index, result in enumerate(results) if result["rowcount"] not in good]:
                    shown = ", ".join(f"{done + index + 1}" for index in bad[:_SHOWN_ROWS])
                    more = f" and {len(bad) - _SHOWN_ROWS:,} more" if len(bad) > _SHOWN_ROWS else ""
                    self._note_progress(done + rows, f"but not row(s) {shown}{more}")
                    raise self._refused(done + bad[0] + 1, json.loads(b"[%b]" % arguments)[bad[0]], results[bad[0]])
                done += rows
        self._database.execute(f"REFRESH TABLE {table}")

    def _refused(self, number: int, row: list[Any], result: dict[str, Any]) -> DataError:
        reason = result.get("error", {}).get("message") or result.get("error_message") or "no reason was given"
        found = shorten(json.dumps(row, ensure_ascii=False))
        return DataError(f"row {number:,} of the load, {found}, was refused: {' '.join(reason.split())}", self._place)

    def _note_progress(self, done: int, rest: str) -> None:
        """Record which rows readers can already see, for the message after a failure."""


class DirectWriter(_BulkWriter):
    """Writes each row once, and says after a failure which were written."""

    def _fill(self, batches: Iterator[tuple[bytes, int]]) -> None:
        self._check_nested_values()
        self._evolve()
        if not self._plan.definition:
            self._database.execute(f"CREATE TABLE IF NOT EXISTS {self._table} ({self._plan.layout})")
            self._look_again()
        if self._load.mode == "replace":
            self._left = f"{self._load.table}: the old rows may have been deleted."
            self._database.execute(f"REFRESH TABLE {self._table}")  # DELETE sees only what a query would.
            self._database.execute(f"DELETE FROM {self._table}")
        self._send(self._table, batches)
        self._note_progress(self._sent, "which is all of them")

    def _publish(self) -> None:
        pass

    def _note_progress(self, done: int, rest: str) -> None:
        emptied = "the old rows were deleted, and " if self._load.mode == "replace" else ""
        self._left = f"{self._load.table}: {emptied}the first {done:,} row(s) of the load were written, {rest}."


class StagingWriter(_BulkWriter):
    """Loads a staging table of the same definition. Once every row is in it, one statement publishes them."""

    def __init__(self, database: Cratedb, load: SqlLoad, schema: Schema) -> None:
        super().__init__(database, load, schema)
        self._schema_name, self._name = database.path(load.table)
        self._stage = f"{database.quote(self._schema_name)}.brewery_stage_{secrets.token_hex(8)}"
        self._is_staged = False
        self._staged_rows = 0

    def close(self) -> None:
        if self._is_staged:
            with suppress(BreweryError):
                self._database.execute(f"DROP TABLE IF EXISTS {self._stage}")
        super().close()

    def _fill(self, batches: Iterator[tuple[bytes, int]]) -> None:
        self._check_nested_values()
        self._evolve()
        try:
            with self._database.reporting(self._load.table):
                self._fill_stage(batches)
        except OutsideError as error:
            if re.search("(?i)privilege|schema.*unknown", error.message):  # A schema without rights seems absent.
                error.hint = error.hint or f"Staging the rows needs DDL, DML and DQL on the schema. {_DIRECTLY}"
            raise

    def _fill_stage(self, batches: Iterator[tuple[bytes, int]]) -> None:
        database = self._database
        self._is_staged = True
        if self._plan.definition:
            self._copy_definition()
        else:  # Replicas and refreshes would slow the load down.
            settings = "number_of_replicas = 0, refresh_interval = 0"
            database.execute(f"CREATE TABLE {self._stage} ({self._plan.layout}) WITH ({settings})")
        self._send(self._stage, batches)
        ((self._staged_rows,),) = database.execute(f"SELECT count(*) FROM {self._stage}").rows
        if not self._plan.key:
            self._check_count(self._staged_rows, self._sent)
        if self._plan.definition:
            self._prepare_for_table()
        else:
            database.execute(f"ALTER TABLE {self._stage} RESET (number_of_replicas, refresh_interval)")

    def _copy_definition(self) -> None:
        creation = self._database.creation(self._load.table)
        head = re.match(r'\s*CREATE TABLE (IF NOT EXISTS )?"([^"]|"")+"\."([^"]|"")+"', creation)
        if not head:
            raise OutsideError("cannot copy the table's definition", self._place, _DIRECTLY)
        self._database.execute(f"CREATE TABLE {self._stage}{creation[head.end() :]}")

    def _prepare_for_table(self) -> None:
        assert self._plan.definition
        if self._load.mode == "replace":
            self._copy_privileges()
        elif self._load.mode == "append":
            for key in self._plan.definition.unique_keys:
                self._check_keys_are_new(sorted(key))

    def _copy_privileges(self) -> None:
        """In a swap, privileges stay with the old table, and would be dropped with it."""
        query = "SELECT state, type, grantee FROM sys.privileges WHERE class = 'TABLE' AND ident = :ident"
        try:
            for state, privilege, grantee in self._database.run(
                query, {"ident": f"{self._schema_name}.{self._name}"}
            ).rows:
                self._database.execute(f"{state} {privilege} ON TABLE {self._stage} TO {self._database.quote(grantee)}")
        except OutsideError as error:
            error.hint = f"The table's privileges must be copied to its replacement, which needs AL. {_DIRECTLY}"
            raise

    def _check_keys_are_new(self, key: list[str]) -> None:
        """INSERT ... SELECT would silently skip a row whose key exists. The stage has generated keys filled in."""
        self._database.execute(f"REFRESH TABLE {self._table}")
        columns = ", ".join(f"a.{self._database.quote(name)}" for name in key)
        join = f"SELECT {columns} FROM {self._matches(key)} LIMIT 1"
        for values in self._database.execute(join).rows:
            found = ", ".join(f"{name} = {shorten(str(value))}" for name, value in zip(key, values, strict=True))
            raise DataError(f"the table already has a row with {found}", self._place, "Mode upsert would update it.")

    def _matches(self, key: list[str]) -> str:
        """A join of the staged rows with the table's rows that have the same key."""
        same = " AND ".join(f"a.{name} = b.{name}" for name in map(self._database.quote, key))
        return f"{self._stage} AS a JOIN {self._table} AS b ON {same}"

    def _publish(self) -> None:
        if not self._plan.definition and self._renamed():
            self._is_staged = False
        elif self._load.mode == "replace":
            swap = f"ALTER CLUSTER SWAP TABLE {self._stage} TO {self._table} WITH (drop_source = true)"
            self._database.execute(swap)
            self._is_staged = False
        else:
            self._merge()

    def _renamed(self) -> bool:
        """Give the stage the table's name. Returns False if another job has created the table meanwhile."""
        try:
            self._database.execute(f"ALTER TABLE {self._stage} RENAME TO {self._database.quote(self._name)}")
        except OutsideError:
            self._look_again()
            if not self._plan.definition or not self._database.definition(self._stage):
                raise
            self._left = None
            self._prepare_for_table()
            return False
        return True

    def _merge(self) -> None:
        rerun = "" if self._plan.key else " Remove them before running the job again."
        self._left = f"{self._load.table}: any of the {self._staged_rows:,} row(s) may have been written.{rerun}"
        insert = f"INSERT INTO {self._table} ({self._columns}) SELECT {self._columns} FROM {self._stage}"
        loaded = self._database.execute(insert + on_conflict(self._database, self._plan)).rowcount
        self._left = f"{self._load.table}: {loaded:,} of {self._staged_rows:,} row(s) were written.{rerun}"
        self._database.execute(f"REFRESH TABLE {self._table}")
        if not self._plan.others:  # DO NOTHING counts neither the rows that were there nor those that failed.
            ((loaded,),) = self._database.execute(f"SELECT count(*) FROM {self._matches(self._plan.key)}").rows
        self._check_count(loaded, self._staged_rows)
