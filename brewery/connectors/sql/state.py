"""A table's state, in the table `_brewery_state` beside it. It is written in the transaction of the load."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import ClassVar

from brewery.connectors.base import Writer
from brewery.connectors.incremental import STATE_TABLE, Feeds, StateStore, UnknownState
from brewery.connectors.sql.database import Database, join_table
from brewery.connectors.sql.writer import SqlWriter
from brewery.errors import OutsideError

_PART_SIZE = 500_000
"""The state is cut into parts, since servers limit the size of a statement."""


class SqlState(StateStore):
    """Runs take turns by a lock. Should that be lost, `revision` still lets only one of them commit."""

    text_type: ClassVar[str] = "text"

    def __init__(self, connect: Callable[[], Database], table: str) -> None:
        self._cleanup = ExitStack()
        self._connect = connect
        self._database = self._cleanup.enter_context(connect())
        self._table = table
        self.label = f"{self._database.label}, {table}"
        try:
            *schema, self._name = self._path()
        except BaseException:
            self.close()
            raise
        self._own = join_table(*schema, STATE_TABLE)
        self._quoted = self._database.quote_table(self._own)
        self._revision = self._parts = 0

    def read(self) -> Feeds:
        database, mine = self._database, f"FROM {self._quoted} WHERE destination = :name"
        if not database.definition(self._own):
            return {}
        latest = None
        while True:  # Whoever reads out of turn may see a run commit between two parts.
            (now,) = database.run(f"SELECT max(revision), count(*) {mine}", {"name": self._name}).rows
            if now == latest:
                raise UnknownState("a part of its state is missing", self.label)
            self._revision, self._parts, latest = now[0] or 0, now[1], now
            query = f"SELECT state {mine} AND revision = :revision AND part = :part"
            wanted = ({"name": self._name, "revision": self._revision, "part": part} for part in range(self._parts))
            parts = [text for each in wanted for (text,) in database.run(query, each).rows]
            if len(parts) == self._parts:
                feeds: Feeds = self._decode("".join(parts))["feeds"] if parts else {}
                return feeds

    def has_rows(self) -> bool | None:
        return self._database.has_rows(self._table) if self._database.definition(self._table) else None

    def stage(self, feeds: Feeds, writer: Writer) -> None:
        assert isinstance(writer, SqlWriter)
        self._replace(writer.database, feeds)

    def write(self, feeds: Feeds) -> None:
        self._database.execute(self._database.begin or "BEGIN")
        self._replace(self._database, feeds)
        self._database.execute("COMMIT")

    def close(self) -> None:
        self._cleanup.close()

    @abstractmethod
    def _path(self) -> list[str]:
        """The table's schema, if any, and its name, which are the same however a job spells them."""

    def _create(self, database: Database, options: str = "") -> None:
        if database.definition(self._own):  # Even `IF NOT EXISTS` needs the right to create.
            return
        columns = f"destination varchar(255), part integer, revision bigint NOT NULL, state {self.text_type} NOT NULL"
        try:
            database.execute(f"CREATE TABLE {self._quoted} ({columns}, PRIMARY KEY (destination, part)) {options}")
        except OutsideError as error:
            if not database.definition(self._own):  # A load of another table may have got there first.
                error.hint = f"An incremental load keeps its state in {self._own}, which it must be able to create."
                raise

    def _replace(self, database: Database, feeds: Feeds) -> None:
        """A run that was overtaken finds no rows to delete or, if it is the first, clashes on the primary key."""
        keys, text = {"name": self._name, "revision": self._revision}, self._encode(feeds)
        if self._parts:
            delete = f"DELETE FROM {self._quoted} WHERE destination = :name AND revision = :revision"
            if database.run(delete, keys).rowcount != self._parts:
                raise self._overtaken()
        for part, start in enumerate(range(0, len(text), _PART_SIZE)):
            insert = f"INSERT INTO {self._quoted} VALUES (:name, :part, :revision + 1, :text)"
            database.run(insert, {**keys, "part": part, "text": text[start : start + _PART_SIZE]})
