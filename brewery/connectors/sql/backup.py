"""Undoes the load of a table, from two tables beside it. Rows never leave the database, so they come back exactly.

`loaded` gets a second copy of an append's or an upsert's rows, for their keys. `old` gets the rows that had those keys
before the load. Fingerprints cover only these keys, so others may go on writing the rest of the table. A load that
replaces or creates the table covers all of it.

For example, a table has the keys 1 and 2, and an upsert brings 2 and 3. Then `loaded` has 2 and 3, and `old` has the
earlier row 2. The undo deletes row 3, and updates row 2 from `old`.
"""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import ClassVar

from brewery.connectors.backup import Backup, Saved
from brewery.connectors.base import Writer
from brewery.connectors.sql.database import Database, Definition, join_table
from brewery.connectors.sql.declarations import BACKUP_PREFIX, SqlDestination
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.writer import SqlWriter
from brewery.errors import DataError, OutsideError, Place
from brewery.piece import Extent, read
from brewery.schema import Schema, find_column, require_column, title
from brewery.storage.spool import Spool

_ALL = "1 = 1"


class TableBackup(Backup):
    _destination: SqlDestination
    insert_options: ClassVar[str] = ""
    row_lock: ClassVar[str] = ""
    """What makes a query lock its rows, where `_lock` does not lock the whole table."""

    def begin(self, schema: Schema, cleanup: ExitStack) -> None:
        self._schema = schema
        load = self._destination.load
        self._key = [] if load.mode == "replace" else [title(require_column(name, schema)) for name in load.key]
        self._spool = cleanup.enter_context(Spool())
        self._batches: list[tuple[Extent, int]] = []

    def write(self, data: memoryview, rows: int) -> None:
        if self._key:
            self._batches.append((self._spool.add([data]), rows))

    def prepare(self, writer: Writer) -> None:
        assert isinstance(writer, SqlWriter)
        with self._connect() as database:
            definition = database.definition(self._table)
            key = self._copy_load(database, definition, writer) if definition and self._key else []
            before, columns = self._prepare_and_save(writer, database, key)
        loading = writer.database
        if key:
            self._check_keys_found(loading, key)
        table = loading.quote_table(self._table) if before else self._created_table(writer)
        after = self._fingerprint(loading, table, columns or self._titles, key)
        self._on_saved(Saved(before, after, key, is_upsert=bool(key) and self._destination.load.mode == "upsert"))

    def restore(self, saved: Saved) -> str:
        with self._connect() as database:
            definition, table = database.definition(self._table), database.quote_table(self._table)
            if definition:
                self._lock(database, is_dropping=saved.before is None)
            present = definition and self._fingerprint(database, table, list(definition.columns), saved.key, lock=True)
            if not self._needs_restoring(present, saved):
                return "it is as it was"
            if saved.before is None:
                database.execute(f"DROP TABLE {table}")
                done = "dropped the table"
            else:
                deleted, restored = self._put_back(database, saved)
                done = f"deleted {deleted:,} row(s), and put {restored:,} back"
            database.execute("COMMIT")
            return done

    def discard(self) -> None:
        with self._connect() as database:
            for role in ("old", "loaded"):
                database.execute(f"DROP TABLE IF EXISTS {self._quoted(database, role)}")

    # Saving.

    def _copy_load(self, database: Database, definition: Definition, original: SqlWriter[Database]) -> list[str]:
        """Load the batches into `loaded`, and return the key as the table spells it."""

        def spelled(name: str) -> str:
            return find_column(name, definition.columns) or name

        self._create(database, "loaded", {each: definition.columns[each] for each in map(spelled, self._titles)})
        copy = self._destination.model_copy(update={"load": SqlLoad(table=self._beside(database, "loaded"))})
        with closing(copy.open(self._schema, self._folders)) as writer:
            writer.encoder = original.encoder  # It made the batches, and so knows how to split them.
            for extent, rows in self._batches:
                writer.write(memoryview(read([extent])), rows)
            writer.prepare()
            writer.commit()
        return list(dict.fromkeys(map(spelled, self._key)))

    def _prepare_and_save(
        self, writer: SqlWriter[Database], database: Database, key: Sequence[str]
    ) -> tuple[str | None, Sequence[str]]:
        """The load goes first, and locks its rows. Until it commits, another connection still sees their old values."""
        writer.prepare()
        return self._save(database, key)

    def _save(self, database: Database, key: Sequence[str]) -> tuple[str | None, Sequence[str]]:
        """Fill `old`. Returns its fingerprint and its columns, or neither if there is no table yet."""
        if not (definition := database.definition(self._table)):
            return None, ()
        self._create(database, "old", definition.columns)
        old, columns = self._quoted(database, "old"), database.quote_all(list(definition.columns))
        rows = f"SELECT {columns} FROM {database.quote_table(self._table)} WHERE {self._is_loaded(database, key)}"
        database.execute(f"INSERT INTO {old} ({columns}) {rows}")
        return self._fingerprint(database, old, list(definition.columns), ()), list(definition.columns)

    def _create(self, database: Database, role: str, types: Mapping[str, str]) -> None:
        try:
            database.execute(f"CREATE TABLE {self._quoted(database, role)} {self._layout(database, types)}")
        except OutsideError as error:
            error.hint = f"Rollback keeps a backup beside {self._table}, so it must be able to create tables there."
            raise

    def _layout(self, database: Database, types: Mapping[str, str]) -> str:
        """What follows the name in CREATE TABLE, for an empty table with these of the target's columns."""
        return f"AS SELECT {database.quote_all(list(types))} FROM {database.quote_table(self._table)} LIMIT 0"

    def _check_keys_found(self, database: Database, key: Sequence[str]) -> None:
        names, loaded = database.quote_all(key), self._quoted(database, "loaded")
        found = (
            f"SELECT DISTINCT {names} FROM {database.quote_table(self._table)} WHERE {self._is_loaded(database, key)}"
        )
        counts = (
            f"(SELECT count(*) FROM ({rows}) AS counted)" for rows in (f"SELECT DISTINCT {names} FROM {loaded}", found)
        )
        ((sent, stored),) = database.execute(f"SELECT {', '.join(counts)}").rows
        if stored < sent:
            hint = "Every row needs a value in `load.key`, which the table must store as it is. Nothing was loaded."
            raise DataError("rollback could not find some rows again by their key", Place(self._label), hint)

    def _created_table(self, writer: SqlWriter[Database]) -> str:
        """The name that a new table has until the load commits."""
        return writer.database.quote_table(self._table)

    # Restoring.

    def _put_back(self, database: Database, saved: Saved) -> tuple[int, int]:
        """Count the rows deleted and put back. An upsert's old rows are updated, as others may refer to them."""
        table, old, key = database.quote_table(self._table), self._quoted(database, "old"), saved.key
        columns = self._stored_columns(database, to_update=saved.is_upsert)
        if not saved.is_upsert:
            deleted, names = self._delete_only(database, self._is_loaded(database, key)), database.quote_all(columns)
            insert = f"INSERT INTO {table} ({names}) {self.insert_options} SELECT {names} FROM {old}"
            return deleted, database.execute(insert).rowcount
        names, loaded = database.quote_all(key), self._quoted(database, "loaded")
        both = f"SELECT {names}, 0 AS brewery_old FROM {loaded} UNION ALL SELECT {names}, 1 FROM {old}"
        added = f"SELECT {names} FROM ({both}) AS brewery_keys GROUP BY {names} HAVING max(brewery_old) = 0"
        deleted = self._delete_only(database, f"({names}) IN (SELECT {names} FROM ({added}) AS brewery_added)")
        if not (others := [database.quote(name) for name in columns if name not in key]):
            return deleted, 0
        same = " AND ".join(f"loaded.{name} = saved.{name}" for name in map(database.quote, key))
        return deleted, database.execute(self._update(f"{table} AS loaded", f"{old} AS saved", others, same)).rowcount

    def _delete_only(self, database: Database, condition: str) -> int:
        """A foreign key from the table to itself could take other rows of it along."""

        def count(rows: str) -> int:
            query = f"SELECT count(*) FROM {database.quote_table(self._table)} WHERE {rows}"
            return int(database.execute(query).rows[0][0])

        before, doomed = count(_ALL), count(condition)
        self._delete(database, condition)
        if count(_ALL) < before - doomed:
            raise ReferredTo(self._table, [self._table])
        return doomed

    def _update(self, table: str, old: str, columns: Sequence[str], same: str) -> str:
        return f"UPDATE {table} SET {', '.join(f'{name} = saved.{name}' for name in columns)} FROM {old} WHERE {same}"

    @abstractmethod
    def _lock(self, database: Database, *, is_dropping: bool) -> None:
        """Start the undo's transaction, and keep other writers from the load's rows."""

    @abstractmethod
    def _stored_columns(self, database: Database, *, to_update: bool) -> Sequence[str]:
        """The columns that can be given a value."""

    @abstractmethod
    def _delete(self, database: Database, condition: str) -> None:
        """Delete rows of the table. Raise `ReferredTo` rather than harm rows of another table."""

    # Shared by saving and restoring.

    def _fingerprint(
        self, database: Database, table: str, columns: Sequence[str], key: Sequence[str], *, lock: bool = False
    ) -> str:
        """Return a digest of the rows and the column names. It does not depend on the order of the rows."""
        query = (
            f"SELECT count(*), {self._checksum(database, columns)} FROM {table} WHERE {self._is_loaded(database, key)}"
        )
        (sums,) = database.execute(query + self.row_lock * lock).rows
        return hashlib.sha256(ascii([list(columns), [int(each or 0) for each in sums]]).encode()).hexdigest()

    @abstractmethod
    def _checksum(self, database: Database, columns: Sequence[str]) -> str:
        """SQL for the sum of a hash of each row."""

    def _is_loaded(self, database: Database, key: Sequence[str]) -> str:
        names = database.quote_all(key)
        return f"({names}) IN (SELECT {names} FROM {self._quoted(database, 'loaded')})" if key else _ALL

    def _connect(self) -> Database:
        return self._destination.connection.connect(self._folders)

    def _beside(self, database: Database, role: str) -> str:
        return join_table(*database.path(self._table)[:-1], f"{BACKUP_PREFIX}{self._name}_{role}")

    def _quoted(self, database: Database, role: str) -> str:
        return database.quote_table(self._beside(database, role))

    @property
    def _table(self) -> str:
        return self._destination.load.table

    @property
    def _titles(self) -> list[str]:
        return [title(name) for name in self._schema]


class ReferredTo(OutsideError):
    def __init__(self, table: str, others: Sequence[str]) -> None:
        super().__init__(f"rows of {', '.join(others)} depend on the loaded rows, so it is left alone", Place(table))
