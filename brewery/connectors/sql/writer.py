"""The steps of a load that are the same for every database."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Generic, TypeVar

from brewery.connectors.base import Writer
from brewery.connectors.evolution import EXACT_IN_FLOAT, Change
from brewery.connectors.sql.database import Database, ReachesOtherTables
from brewery.connectors.sql.encoders import ServerCheck, SqlEncoder
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.loading import plan_load, utc_note
from brewery.connectors.sql.targets import NUMBERS, TIMES
from brewery.errors import DataError, JobError, OutsideError, Place, shorten
from brewery.piece import Extent, read
from brewery.schema import STR, Schema
from brewery.storage.spool import Spool

D = TypeVar("D", bound=Database)


class SqlWriter(Writer, Generic[D]):
    encoder_class: ClassVar[type[SqlEncoder]]
    encoder: SqlEncoder
    undoes_changes: ClassVar[bool] = True
    """Whether a change of the columns is part of the load's transaction."""

    def __init__(self, database: D, load: SqlLoad, schema: Schema) -> None:
        self._database = database
        self._load = load
        self._schema = schema
        self._plan = plan_load(database, load, schema)
        self._table = database.quote_table(load.table)
        self._columns = database.quote_all(self._plan.columns)
        self._place = Place(f"{database.label}, {load.table}")
        self._sent = 0
        self._left: str | None = None
        self._outgrown: set[str] = set()
        self._lasting_changes: list[str] = []
        self.encoder = self._new_encoder()
        self.notes = self._plan.notes
        self.parses = {
            fit.name: "number" if fit.target.holds in NUMBERS else "time"
            for fit in self._plan.fits
            if fit.type == STR and fit.target.holds in NUMBERS + TIMES
        }

    @property
    def database(self) -> D:
        """Between `prepare` and `commit`, this is in the load's transaction."""
        return self._database

    def write(self, data: memoryview, rows: int) -> None:
        notes, data = self.encoder.split(data)
        in_utc = (utc_note(self._load.table, name) for name in notes.in_utc)
        self.notes = list(dict.fromkeys([*self.notes, *in_utc]))
        self._outgrown.update(notes.outgrown)
        self._take(data, rows, notes.server_checks)
        self._sent += rows

    def replaces_rows(self) -> bool:
        return self._load.mode == "replace" and self._had_rows()

    def commit(self) -> None:
        self._left = f"{self._load.table}: the commit was not confirmed, so it holds either all of this load or none."
        self._publish()
        self._left = f"{self._load.table}: all {self._sent:,} row(s) were loaded."

    def close(self) -> None:
        self._database.close()

    def left_behind(self) -> str | None:
        return " ".join(filter(None, [*self._lasting_changes, self._left])) or None

    @abstractmethod
    def _take(self, data: memoryview, rows: int, server_checks: Sequence[ServerCheck]) -> None:
        """Send or keep the encoded rows of a batch."""

    def _new_encoder(self) -> SqlEncoder:
        return self.encoder_class(self._load.table, self._plan.fits)

    def _had_rows(self) -> bool:
        """Whether the table exists and has a row that is not of this load."""
        return self._database.has_rows(self._load.table)

    def _publish(self) -> None:
        self._database.execute("COMMIT")

    def _look_again(self) -> None:
        """Another job may have created the table since the rows were encoded for it."""
        plan = plan_load(self._database, self._load, self._schema)
        if plan.fits != self._plan.fits:
            raise OutsideError("the table was created or changed during the run", self._place, "Run the job again.")
        self._plan = plan

    @property
    def _changes(self) -> list[Change]:
        """Return the changes of columns that the rows so far need."""
        return [each for each in self._plan.changes if each.was is None or each.column in self._outgrown]

    def _evolve(self) -> None:
        """Change the table's columns. The caller has taken every batch, and has locked other loads out."""
        if not (changes := self._changes):
            return
        for change in changes:
            if change.was and self._database.target(change.type).holds == "float":
                self._check_fits_float(change)
        self._alter(changes)
        self._plan = self._plan._replace(types={**self._plan.types, **{each.column: each.type for each in changes}})
        notes = [change.note(self._load.table) for change in changes]
        self.notes = [*self.notes, *notes]
        self._lasting_changes = [f"{note}, and stays so." for note in notes if not self.undoes_changes]

    def _alter(self, changes: Sequence[Change]) -> None:
        for change in changes:
            self._database.execute(f"ALTER TABLE {self._table} {self._alteration(change)}")

    def _alteration(self, change: Change) -> str:
        name = self._database.quote(change.column)
        return f"ADD COLUMN {name} {change.type}" if change.was is None else f"ALTER COLUMN {name} TYPE {change.type}"

    def _check_fits_float(self, change: Change) -> None:
        name = self._database.quote(change.column)
        beyond = f"SELECT {name} FROM {self._table} WHERE {name} NOT BETWEEN -{EXACT_IN_FLOAT} AND {EXACT_IN_FLOAT}"
        for (value,) in self._database.execute(f"{beyond} LIMIT 1").rows:
            raise change.would_alter(value, self._place.file)

    def _check_is_empty(self) -> None:
        """A trigger or rule can keep rows from a DELETE, and the load would then be an append."""
        if self._database.execute(f"SELECT 1 FROM {self._table} LIMIT 1").rows:
            hint = "A trigger or rule keeps them. Set load.mode to upsert or append."
            raise OutsideError("the old rows were not all deleted", self._place, hint)

    def _reaches(self, others: Sequence[str]) -> JobError:
        error = ReachesOtherTables(others)
        error.place = self._place
        return error

    def _other_key(self, one: object, other: object) -> DataError:
        keys = f"the table takes {shorten(str(one))} and {shorten(str(other))} for equal"
        hint = "Spell them alike in a step, or change the column's collation."
        return DataError(f"a row would overwrite one with another key: {keys}", self._place, hint)

    def _check_count(self, loaded: int, sent: int) -> None:
        if loaded != sent:
            raise OutsideError(f"{sent:,} row(s) were sent, but the database took {loaded:,}", self._place)


class SpoolingWriter(SqlWriter[D]):
    """Keeps the batches on disk until the last has come, so that locks are held briefly and never while reading."""

    def __init__(self, database: D, load: SqlLoad, schema: Schema) -> None:
        super().__init__(database, load, schema)
        self._spool = Spool()
        self._batches: list[tuple[Extent, int]] = []

    def prepare(self) -> None:
        self._lock()
        self._look_again()
        with self._database.reporting(self._load.table):
            self._fill(self._spooled())

    def close(self) -> None:
        self._spool.close()
        super().close()

    def _take(self, data: memoryview, rows: int, server_checks: Sequence[ServerCheck]) -> None:
        self._batches.append((self._spool.add([data]), rows))

    def _spooled(self) -> Iterator[tuple[bytes, int]]:
        for extent, rows in self._batches:
            yield bytes(read([extent])), rows

    @abstractmethod
    def _lock(self) -> None:
        """Wait until no other job is loading the table, and keep them out until `close`."""

    @abstractmethod
    def _fill(self, batches: Iterator[tuple[bytes, int]]) -> None:
        """Create or empty the table as need be, and insert these batches, each with its number of rows."""
