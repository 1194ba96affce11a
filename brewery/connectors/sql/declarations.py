"""What users declare for any SQL source or destination."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from pydantic import Field, model_validator

from brewery.connectors.base import Destination, Folders, Reader, Source, Writer
from brewery.connectors.incremental import STATE_TABLE, IncrementalRows, Since
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.statements import Statement, parse
from brewery.declarations.model import Code, Model
from brewery.errors import JobError
from brewery.schema import FLOAT, INT, STR, Schema, Type

BACKUP_PREFIX = "_brewery_undo_"
"""Starts the names of the tables that a rollback keeps."""


class Connection(Model):
    timeout: float = Field(3600, gt=0, le=2e6, description="The longest wait for a lock or an answer, in seconds.")

    @abstractmethod
    def connect(self, folders: Folders, *, to_read: bool = False) -> Database: ...

    def connect_for(self, sql: str, parameters: Mapping[str, Any], folders: Folders) -> Database:
        """Connect in order to run this script."""
        return self.connect(folders)


class SqlExtract(IncrementalRows):
    table: str | None = Field(None, min_length=1, description="The table or view to read.")
    query: Code | None = Field(None, description="One SELECT statement. Values from placeholders are bound.")
    limit: int | None = Field(None, ge=0, lt=2**31, description="The most rows to read from `table`.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        if self.query is not None and self.limit is not None:
            raise ValueError("`limit` goes with `table`; put a LIMIT in the query")
        return self


class SqlSource(Source):
    connection: Connection
    extract: SqlExtract
    _since: Since | None = None

    def open(self, folders: Folders) -> Reader:
        from brewery.connectors.sql.reader import SqlReader

        with ExitStack() as cleanup:
            database = cleanup.enter_context(self.connection.connect(folders, to_read=True))
            reader = SqlReader(database, self._query(database), self.extract.table, self.describe())
            cleanup.pop_all()
            return reader

    def describe(self) -> str:
        return self.extract.table or "the query"

    def tables(self, folders: Folders) -> Sequence[str]:
        with self.connection.connect(folders, to_read=True) as database:
            ours = STATE_TABLE, BACKUP_PREFIX
            return sorted(name for name in database.tables() if not name.rpartition(".")[2].startswith(ours))

    def primary_key(self, folders: Folders) -> Sequence[str]:
        if not self.extract.table:
            return ()
        with self.connection.connect(folders, to_read=True) as database:
            definition = database.definition(self.extract.table)
        return definition.primary_key if definition else ()

    def origin(self, folders: Folders) -> tuple[str, str]:
        connection: Any = self.connection
        selection = str(self.extract.table or self.extract.query)
        if not hasattr(connection, "login"):
            return os.path.realpath(folders.resolve(connection.path)), selection
        login, schema = connection.login(folders), getattr(connection, "default_schema", None)
        return f"{self.type}://{login.address}/{login.database or ''}/{schema or ''}", selection

    def since(self, since: Since) -> Source:
        narrowed = self.model_copy()
        narrowed._since = since
        return narrowed

    def _query(self, database: Database) -> Statement:
        query = self._whole_query(database)
        if not self._since:
            return query
        column = database.quote(self._since.column)
        if not self.extract.table:
            query = query.within("SELECT * FROM (", ") AS brewery_source")
        return query.within("", f" WHERE {self._condition(column, self._since)} OR {column} IS NULL")

    def _condition(self, column: str, since: Since) -> str:
        if isinstance(since.value, int):
            return f"{column} >= {since.value}"
        if since.form == "text":  # Whole days allow for any separator and offset. Other text must come, to be refused.
            return f"{column} >= '{since.first_day}' OR {column} NOT LIKE '____-__-__%'"
        value = since.value.date() if since.form == "date" else since.value
        return f"{column} >= '{value}{'+00:00' * (since.form == 'instant')}'"

    def _whole_query(self, database: Database) -> Statement:
        if self.extract.table:
            limit = "" if self.extract.limit is None else f" LIMIT {self.extract.limit}"
            return Statement([f"SELECT * FROM {database.quote_table(self.extract.table)}{limit}"])
        statements = parse(self.extract.query or "", {}, database.lexicon)
        if len(statements) != 1:
            raise JobError(f"extract.query must be one statement, but holds {len(statements)}")
        return statements[0]


class SqlDestination(Destination):
    connection: Connection
    load: SqlLoad

    @model_validator(mode="after")
    def _names_table(self) -> Self:
        if not self.load.table.strip() or "\0" in self.load.table:
            raise ValueError("`load.table` must be the name of a table")
        return self

    def open(self, schema: Schema, folders: Folders) -> Writer:
        with ExitStack() as cleanup:
            writer = self._writer(cleanup.enter_context(self._look(folders)), schema, folders)
            cleanup.pop_all()
            return writer

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        from brewery.connectors.sql.loading import plan_load

        with self._look(folders) as database:
            database.check_access(self.load.table, self.load.mode)
            if schema is not None:
                plan_load(database, self.load, schema)

    def has_rows(self, folders: Folders) -> bool:
        with self._look(folders) as database:
            return database.has_rows(self.load.table)

    def column_names(self, folders: Folders) -> list[str]:
        with self._look(folders) as database:
            definition = database.definition(self.load.table)
        return list(definition.columns) if definition else []

    def column_types(self, folders: Folders) -> dict[str, Type]:
        """Tell only which columns hold text or numbers. The load itself fits values to their exact types."""
        kinds = {"text": STR, "int": INT, "float": FLOAT, "decimal": FLOAT}
        with self._look(folders) as database:
            definition = database.definition(self.load.table)
            types = definition.columns if definition else {}
            return {name: kind for name, type in types.items() if (kind := kinds.get(database.target(type).holds))}

    def _look(self, folders: Folders) -> Database:
        """Connect, without changing anything."""
        return self.connection.connect(folders)

    @abstractmethod
    def _writer(self, database: Database, schema: Schema, folders: Folders) -> Writer: ...
