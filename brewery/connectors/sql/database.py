"""An open connection to an SQL database, and all that the shared code needs to know of its dialect."""

from __future__ import annotations

import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from brewery.cancellation import cancellable, finish, interruptible
from brewery.connectors.sql.statements import Lexicon, Statement, parse
from brewery.errors import BreweryError, JobError, OutsideError, Place

if TYPE_CHECKING:
    from brewery.connectors.sql.pieces import SqlPiece
    from brewery.connectors.sql.targets import Target
    from brewery.schema import Column, Schema

MAX_ANSWER_ROWS = 100_000
MAX_ANSWER_BYTES = 16 << 20
"""An `Answer` is held in memory, unlike a `Selection`."""
_CHANGES_ROWS = r"(?is)(INSERT|REPLACE|UPDATE|DELETE|MERGE)\b|WITH\b.*\bRETURNING\b"


class Answer(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]
    """These rows and `columns` come from the last statement that gave a result."""
    rowcount: int
    """The rows that statements without a result inserted, updated or deleted."""


class AnswerTooLarge(JobError):
    def __init__(self) -> None:
        message = f"the SQL gives more than {MAX_ANSWER_ROWS:,} rows or {MAX_ANSWER_BYTES >> 20} MB"
        super().__init__(message, hint="Ask for less, or move the rows with a job, which streams them.")


class ReachesOtherTables(JobError):
    """Mode replace would change more than its own table."""

    def __init__(self, others: Iterable[str]) -> None:
        super().__init__(
            f"replacing its rows would also delete or change rows of {', '.join(sorted(set(others)))}",
            hint="Foreign keys, inheritance, views, rules and triggers can do that. Set load.mode to upsert; "
            "or, if that is meant, delete the rows in an `sql` action and then append.",
        )


class Selection(NamedTuple):
    """A query whose rows are yet to be read."""

    names: Sequence[str]
    columns: Sequence[Column]
    fetch: Callable[[int], SqlPiece | None]
    """The next rows, of about this many bytes, or None after the last."""
    notes: Sequence[str] = ()


class Definition(NamedTuple):
    """What a load must know of an existing table."""

    columns: Mapping[str, str]
    """Each column's type, as the database spells it."""
    unique_keys: Sequence[frozenset[str]]
    required: Sequence[str] = ()
    """The columns that are NOT NULL and have no default."""
    primary_key: Sequence[str] = ()


class Database(ABC):
    """Every statement commits at once, unless `begin` has been run."""

    lexicon = Lexicon()
    begin: ClassVar[str | None] = "BEGIN"
    """The statement that starts a transaction, or None if the database has no transactions."""
    name_quote: ClassVar[str] = '"'
    max_columns: ClassVar[int]
    widens_columns: ClassVar[bool] = True
    driver_errors: tuple[type[Exception], ...]
    label: str
    """Which database this is, for messages; never a secret."""

    def run(self, sql: str, parameters: Mapping[str, Any] = MappingProxyType({})) -> Answer:
        """Run a statement or a script, all or nothing where the database allows that.

        `:name` parameters, and the values pasted into a `Template`, are bound.
        """
        statements = parse(sql, parameters, self.lexicon)
        if not statements:
            raise JobError("the SQL holds no statement")
        # One statement is a transaction by itself, and some, such as VACUUM, refuse to run inside another.
        # But a change must not commit after a cancel, nor until the rows that it returns are known to fit in memory.
        changes_rows = re.match(_CHANGES_ROWS, statements[0].text("?"))
        needs_transaction = len(statements) > 1 or (changes_rows and not self.in_transaction)
        own_transaction = any(re.match(r"(?i)BEGIN\b|START\s+TRANS", each.fragments[0]) for each in statements)
        begin = self.begin if needs_transaction and not own_transaction else None
        answer = Answer([], [], 0)
        try:
            if begin:
                self.execute(begin)
            for number, statement in enumerate(statements, 1):
                with self.reporting(f"statement {number}" if len(statements) > 1 else None):
                    last = self._execute(statement)
                answer = (last if last.columns else answer)._replace(rowcount=answer.rowcount + last.rowcount)
            if begin or (own_transaction and self.in_transaction):
                with cancellable():
                    finish()
                    self.execute("COMMIT")
        except BreweryError:
            with suppress(BreweryError):
                if self.in_transaction:
                    self.execute("ROLLBACK")
            raise
        return answer

    def execute(self, statement: Statement | str) -> Answer:
        """Run one statement as it stands."""
        with self.reporting():
            return self._execute(Statement([statement]) if isinstance(statement, str) else statement)

    @contextmanager
    def reporting(self, subject: str | None = None) -> Iterator[None]:
        """Goes around every use of the driver. It turns errors into one line, and lets a cancel end the wait."""
        try:
            with interruptible(self._stop):
                yield
        except self.driver_errors as error:
            message, hint = self._explain(error)
            place = Place(f"{self.label}, {subject}" if subject else self.label)
            raise OutsideError(" ".join(message.split()), place, hint) from None

    def quote(self, name: str) -> str:
        return self.name_quote + name.replace(self.name_quote, self.name_quote * 2) + self.name_quote

    def quote_all(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    def path(self, table: str) -> Sequence[str]:
        """The schema, if any, and the name of a table as a manifest gives it."""
        return [table]

    def catalog_names(self, table: str) -> Mapping[str, str | None]:
        """The parameters `:schema` and `:name`."""
        *_, schema, name = None, *self.path(table)
        return {"schema": schema, "name": name}

    def quote_table(self, table: str) -> str:
        return ".".join(map(self.quote, self.path(table)))

    def check_name(self, name: str) -> None:  # noqa: B027
        """Refuse a name that the database would change."""

    def check_access(self, table: str, mode: str) -> None:  # noqa: B027
        """Refuse a load that this user may not make, if that can be told without trying."""

    def check_replace(self, table: str) -> None:  # noqa: B027
        """Refuse to replace the rows of an existing table if that is known to reach another table."""

    def has_rows(self, table: str) -> bool:
        """Whether the table exists and has a row."""
        return bool(self.definition(table) and self.execute(f"SELECT 1 FROM {self.quote_table(table)} LIMIT 1").rows)

    def column_types(self, schema: Schema, key: Sequence[str]) -> list[str]:
        """The types of a new table's columns."""
        return [self._column_type(column, len(key) * (name in key)) for name, column in schema.items()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def close(self) -> None:
        """Roll back what was not committed. It may be called again."""

    @abstractmethod
    def select(self, query: Statement, table: str | None) -> Selection:
        """Start to read a query, which may change nothing. The connection is of no other use afterwards.

        `table` is given if the query reads all the columns of one.
        """

    @abstractmethod
    def tables(self) -> list[str]:
        """The users' own tables, as a manifest names them. Views and partitions are left out."""

    @abstractmethod
    def definition(self, table: str) -> Definition | None:
        """The table's columns and keys, or None if there is no such table."""

    @abstractmethod
    def _column_type(self, column: Column, key_size: int) -> str:
        """`key_size` is the number of columns in the primary key, if it is one of them."""

    @abstractmethod
    def target(self, column_type: str) -> Target:
        """What a column of this type holds unchanged."""

    @abstractmethod
    def _execute(self, statement: Statement) -> Answer:
        """Run one statement. This may close the connection, to discard an answer that is too large."""

    @abstractmethod
    def _stop(self) -> None:
        """From any thread: end the running statement on the server, and the wait for it."""

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        """The message and the hint for one of the driver's errors."""
        return str(error), None


def answer_of(cursor: Any) -> Answer:
    """The outcome of the statement that a DB-API cursor has just run."""
    if not cursor.description:
        return Answer([], [], max(cursor.rowcount, 0))
    return Answer([column[0] for column in cursor.description], gather(cursor), 0)


def text_note(name: str, reason: str) -> str:
    return f"column {name!r} has {reason}, so it is read as text"


def gather(rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Collect the rows of an answer, and stop reading as soon as they pass the limit."""
    kept, size_bytes = [], 0
    for row in rows:
        kept.append(row)
        size_bytes += len(repr(row))
        if len(kept) > MAX_ANSWER_ROWS or size_bytes > MAX_ANSWER_BYTES:
            raise AnswerTooLarge
    return kept


def split_table(table: str, default_schema: str) -> tuple[str, str]:
    """`name` or `schema.name`. Either may be in double quotes, which lets it hold a dot."""
    found = re.fullmatch(r'(?s)(?:("(?:[^"]|"")+"|[^.]+)\.)??("(?:[^"]|"")+"|[^.]+)', table)
    if not found:
        raise JobError(f"{table!r} is neither `table` nor `schema.table`", hint="Put a name with a dot in quotes.")
    schema, name = (
        part[1:-1].replace('""', '"') if part and part[0] == part[-1] == '"' else part for part in found.groups()
    )
    return schema or default_schema, name


def join_table(*path: str) -> str:
    """The reverse of `split_table`."""
    return ".".join('"' + part.replace('"', '""') + '"' if re.search('[."]', part) else part for part in path)


def require_driver(module: str, extra: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        hint = f"Install it with: pip install 'brewery-etl[{extra}]'"
        raise OutsideError(f"this database needs the package {module}", hint=hint) from None
