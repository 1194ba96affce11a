"""The interface of a connector.

`Source` and `Destination` are what users declare. Opening them gives a `Reader` and a `Writer`, which live in the
coordinator. The costly work is done in brewers, by the `Decoder` in each piece and by the writer's `Encoder`.
Those two are pickled and sent, so they must never hold a secret.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

from pydantic import AliasChoices, Field, model_validator

from brewery.declarations.model import Model, Names

if TYPE_CHECKING:
    from brewery.connectors.files.outputs import Output
    from brewery.connectors.incremental import Cursor, Since, StateStore
    from brewery.expr.functions.logic import Comparison
    from brewery.ops.emit import Encoder
    from brewery.piece import Extent, Part, Piece, ScanResult
    from brewery.schema import Schema, Type
    from brewery.storage.inputs import Input
    from brewery.wire.messages import Split

Brew = Callable[[Iterable["Piece"]], Iterator["ScanResult"]]
"""Has brewers read pieces, and gives what they found, in order."""

ParsedAs = Literal["number", "time"]


class Folders(NamedTuple):
    """Where a job's relative paths start."""

    job: Path
    project: Path | None = None

    def resolve(self, table: str, base_path: str | None = None) -> Path:
        start = self.job if base_path is None else (self.project or self.job) / os.path.expanduser(base_path)
        return start / os.path.expanduser(table)


class AbsentColumn(NamedTuple):
    """A column of a source that one of its files lacks."""

    label: str
    column: str
    is_in_earlier_file: bool


class SparseRecords(Protocol):
    def lacked_columns(self, brew: Brew) -> Collection[str]:
        """The columns that some record may lack. It takes a pass over the input."""

    def lacked_on(self, label: str, lines: Collection[int]) -> Iterator[tuple[int, Collection[str]]]:
        """The columns that the records on these lines of a file lack, in order."""


class Reader(ABC):
    """An open source. Opening reads only enough to learn the columns."""

    schema: Schema
    size_bytes: int | None = None
    """The sum of the pieces' `size_bytes`, if it is known beforehand."""
    notes: Sequence[str] = ()
    """What was detected or skipped, for the run's summary."""
    rereadable: bool = False
    """Its pieces hold extents rather than bytes, so a plan may have them read again, or cut them afresh."""
    keeps_records: bool = False
    """Its batches have `records`: each row as the source wrote it."""
    skips_rows: bool = False
    """It makes use of the comparisons that `restrict` gets."""
    is_columnar: bool = False
    """Columns are read apart. So a pass over a few is cheap, and `size_bytes` counts only those that are needed."""
    inputs: Sequence[Input] | None = None
    """The files that it reads, if the same files always give the same pieces. `--resume` needs that."""

    def infer_schema(self, brew: Brew) -> None:  # noqa: B027
        """Set `schema` here if that takes a pass over all the input."""

    def restrict(self, names: Collection[str], comparisons: Sequence[Comparison]) -> None:  # noqa: B027
        """A hint, before `pieces`: only these columns are needed, and only rows for which all comparisons are true.

        Rows that a reader leaves out for that reason must be counted as both read and filtered.
        """

    @abstractmethod
    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        """Cut the rows, in order, into pieces of about this size. They are taken as brewers get free.

        It is called once, unless the reader is `rereadable`.
        """

    def spread_sample(self, count: int) -> Piece | None:
        """A piece of a few rows from each of `count` places, if that is cheap. It only serves to balance a sort."""
        return None

    def unread_columns(self) -> Collection[str]:
        """The columns of earlier loads that `extract.union_columns` adds, since all the files of this one lack them."""
        return ()

    def absent_columns(self, brew: Brew) -> Iterable[AbsentColumn]:
        """The columns that `extract.union_columns` fills with missing values. It may open each file again."""
        return ()

    def sparse_records(self) -> SparseRecords | None:
        """Set if single records may lack a column, which differs from having no value in it."""
        return None

    def verify(self) -> None:  # noqa: B027
        """Raise if what was read cannot be trusted, as when a file changed meanwhile."""

    def close(self) -> None:  # noqa: B027
        """Release files and connections."""


class Framing(Protocol):
    """The ability to let brewers write the parts of a file that ends with an index of them, as Parquet does."""

    @property
    def output(self) -> Output: ...

    @property
    def is_waiting(self) -> bool:
        """Whether it holds back rows, which all later ones must follow."""

    @property
    def split(self) -> Split:
        """Brewers call this, so its module must not import pydantic."""

    def write_part(self, description: bytes, data: memoryview, placed_bytes: int) -> None:
        """Start a part, or with an empty description go on with it. A brewer has written the bytes after `data`."""


class Writer(ABC):
    """An open destination. Nothing shows to its readers before `commit`, wherever the store allows that."""

    encoder: Encoder
    notes: Sequence[str] = ()
    file: Output | None = None
    """Set if batches go into a file as they are, with nothing after them. `--resume` and grants to brewers need it."""
    framing: Framing | None = None
    parses: Mapping[str, ParsedAs] = {}
    """The text columns that the store holds as numbers or times. The plan reads them as a cast would, so the encoder
    gets that text in Brewery's own notation: a decimal point, no thousands marks, and ISO 8601."""
    extra_bytes: int = 0
    """How much more it has written than `write` was given. It is negative if `finish` made the rows smaller."""

    @abstractmethod
    def write(self, data: memoryview, rows: int) -> None:
        """Take the next encoded batch. `data` is valid only during the call."""

    def replaces_rows(self) -> bool:
        """Whether the commit would delete rows of a table, index or collection. Asked only if the source is empty."""
        return False

    def file_status(self) -> os.stat_result | None:
        """That of the regular file that it writes, if any. The rejects get no wider permissions than these."""
        return None

    def finish(self, brew: Brew) -> None:  # noqa: B027
        """After the last batch: have brewers do whatever work had to wait for it."""

    def prepare(self) -> None:  # noqa: B027
        """Do all that can still fail. Every writer of a run prepares before any commits."""

    @abstractmethod
    def commit(self) -> None:
        """Publish what was written."""

    @abstractmethod
    def close(self) -> None:
        """Release everything, and discard whatever was not committed. Always called."""

    def left_behind(self) -> str | None:
        """After a failure: what readers can see of this run, if anything."""
        return None


class Brewers(NamedTuple):
    """What a `BlockWriter` can have brewers do. Results come in the order of the pieces."""

    read: Brew
    store: Callable[[Iterable[Piece]], Iterator[tuple[bytes, Extent]]]
    """For pieces that each emit an `OutputBlock`. It gives each block's description, and where its bytes lie."""
    have_scratch: bool
    """Whether the blocks lie where other hosts can read them."""


class BlockWriter(Writer):
    """For an output of many files. Brewers store their encoded rows, and the writer needs only their addresses.

    Its encoder releases `OutputBlock`s, and it counts all that it writes in `extra_bytes`.
    """

    can_stream: bool = False
    """Whether it can write most blocks as they come. Brewers then store them only in shared scratch space."""

    def write(self, data: memoryview, rows: int) -> None:
        raise TypeError("this writer takes blocks")

    @abstractmethod
    def add_block(self, description: bytes, block: Part) -> None:
        """Take the next block. An extent lasts until the writer is closed, but bytes only during the call."""

    @abstractmethod
    def make_files(self, brewers: Brewers) -> None:
        """After the last block: stage the files."""


class Extract(Model):
    batch_size: int | None = Field(None, ge=1, description="Accepted for Hydra's sake; see `--chunk-size`.")


class Source(Model):
    """Subclasses add typed `connection` and `extract` blocks."""

    type: str
    declared_schema: dict[str, Any] | None = Field(None, alias="schema", description="Accepted; has no effect.")

    @abstractmethod
    def open(self, folders: Folders) -> Reader: ...

    @abstractmethod
    def describe(self) -> str:
        """A few words for messages, free of secrets: a file or table name."""

    def tables(self, folders: Folders) -> Sequence[str] | None:
        """The names of all the tables in its database, as `extract.table` takes them. None for a file."""
        return None

    def primary_key(self, folders: Folders) -> Sequence[str]:
        """The columns of its table's primary key, if it has one."""
        return ()

    @property
    def incremental(self) -> Literal["files"] | Cursor | None:
        return getattr(getattr(self, "extract", None), "incremental", None)

    @property
    def own_feed(self) -> str | None:
        return getattr(getattr(self, "extract", None), "feed", None)

    def feed(self, job_name: str) -> str:
        """The name under which a destination records what it has been given. A copy's job is named after its source."""
        if self.incremental == "files":
            parts = [getattr(getattr(self, "extract", None), key, None) for key in ("sheet", "member", "records")]
        else:
            parts = [self.describe()]
        name = "copy" if job_name == self.describe() else job_name
        return self.own_feed or ": ".join(str(part) for part in (name, *parts) if part is not None)

    def origin(self, folders: Folders) -> tuple[str, str]:
        """For a cursor: its database's path or address, without secrets, and all that chooses its rows there."""
        raise NotImplementedError

    def with_key(self) -> Source:
        """For a cursor: the same source with its `primary_key` as a column, if it otherwise leaves that out."""
        return self

    def since(self, since: Since) -> Source:
        """For a cursor: the same source, which may leave out the earlier rows."""
        return self


class Load(Model):
    table: str = Field(validation_alias=AliasChoices("table", "collection"), description="The file or table.")
    mode: Literal["append", "replace", "upsert"] = "append"
    key: Names = Field([], description="The columns that identify a row, for `upsert`.")
    atomic: bool = Field(True, description="Whether a failed run must leave the destination as it was.")
    evolve: bool = Field(False, description="Adds new columns, and widens a column where no stored value changes.")
    allow_empty: bool = Field(False, description="Lets a source with no rows empty a table, index or collection.")
    allow_absent: bool = Field(False, description="Lets an upsert erase the values that a file or a JSON record lacks.")
    batch_size: int | None = Field(None, ge=1, description="Accepted for Hydra's sake; see `--chunk-size`.")

    @model_validator(mode="after")
    def _upsert_needs_key(self) -> Self:
        if self.mode == "upsert" and not self.key:
            raise ValueError("mode upsert needs `key`, the columns that identify a row")
        return self


class Destination(Model):
    """Subclasses add a typed `connection` block, and may narrow `load`."""

    type: str
    load: Load

    @abstractmethod
    def open(self, schema: Schema, folders: Folders) -> Writer: ...

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        """Raise what `open` would, where that can be known without changing anything."""

    def is_atomic(self, folders: Folders) -> bool:
        """Whether a run that fails leaves no trace in it."""
        return self.load.atomic

    def column_types(self, folders: Folders) -> Mapping[str, Type]:
        """The types of the columns that it has already, and that the load will keep."""
        return {}

    def column_names(self, folders: Folders) -> Collection[str] | None:
        """The columns that it has already, or None if it cannot tell."""
        return None

    def has_rows(self, folders: Folders) -> bool:
        """Whether it may hold rows already. It changes nothing."""
        return True

    def keeps_state(self, folders: Folders) -> bool:
        """Whether it can take an incremental load. If so, it implements `open_state`."""
        return False

    def open_state(self, folders: Folders) -> StateStore:
        raise NotImplementedError

    def describe(self) -> str:
        return self.load.table
