"""The state of one task in a brewer: all that it has to tell the coordinator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

from brewery.errors import BreweryError
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import positions
from brewery.piece import BATCH_BYTES, ScanResult
from brewery.schema import INT
from brewery.storage.scratch.shelves import Shelved

T = TypeVar("T")

LINE_BITS = 32
SHOWN_VIOLATIONS = 5
_EXAMPLE_CHARACTERS = 100

Explain = Callable[[Batch], Iterable[tuple[str, str | None]]]
"""Given the bad rows, a reason and a hint for each."""


class BadRow(NamedTuple):
    """A row that cannot be read, computed or written."""

    origin: int
    reason: str
    hint: str | None = None
    column: str | None = None
    step: str | None = None
    record: str = ""
    fatal: bool = False
    """The damage hides where the next row starts, so the run cannot go on even if it keeps rejects."""
    is_computed: bool = False
    """`record` holds the row's present values, since no text of its source stands behind it."""


class Violation(NamedTuple):
    """The rows of one batch that broke a rule of a check."""

    step: str | None
    rule: str
    rows: int
    first_origins: list[int]


class Tally(NamedTuple):
    """Texts of one kind that an op has met. `Op.conclude` gets their totals for the whole stage."""

    channel: int
    kind: str
    rows: int
    origin: int | None
    """The origin of the earliest row, if rows still carry their origins."""
    example: str
    """That row's text."""
    varies: bool
    """Whether any text differs from the example."""

    def __add__(self, later: Tally) -> Tally:  # type: ignore[override]
        first = later if (later.origin or 0) < (self.origin or 0) else self
        varies = self.varies or later.varies or self.example != later.example
        return first._replace(rows=self.rows + later.rows, varies=varies)


class Emitted(NamedTuple):
    channel: int
    """The position in the program of the op that made it."""
    data: Any
    """Any buffer in the brewer, and a memoryview in the coordinator."""
    rows: int
    offsets: Sequence[int] = ()
    """For a block of a shuffle, where each partition starts in `data`, and where the last one ends."""
    fingerprint: int | None = None
    """Identifies the hash function that chose the partitions; see `Router.fingerprint`."""
    placed_bytes: int = 0
    """How many bytes follow `data` that the brewer has written to the output file itself; see `direct_writes`."""
    shelved: Shelved | None = None
    """Where a block lies that the brewer has stored itself. `data` is then empty."""
    description: bytes | None = None
    """What a writer must know of `data`, so that it need not read it."""

    @property
    def size_bytes(self) -> int:
        return memoryview(self.data).nbytes + self.placed_bytes


class OutputBlock(NamedTuple):
    """Encoded rows for a `BlockWriter`."""

    data: bytes | memoryview
    description: bytes


class Work:
    def __init__(self, index: int = 0, serial: int = 0, fraction: float = 0.0, keeps_rejects: bool = False) -> None:
        self.index = index
        """The task's position in its stage."""
        self.fraction = fraction
        """How much of the stage's input lies before this task."""
        self.origin = serial << LINE_BITS
        """The origin of the piece's first line. A brewer cannot know line numbers, so it counts on from this."""
        self.keeps_rejects = keeps_rejects
        self.batch_bytes = BATCH_BYTES
        self.used_columns: Collection[str] | None = None
        """A hint for the piece: its other columns will most likely not be asked for."""
        self.step: str | None = None
        self.channel = 0
        self.side_input: Batch | None = None
        """Stored rows that came with the piece: the other side of a join, or a shuffle's results for its rows."""
        self.side_batches: Iterator[Batch] | None = None
        """In place of `side_input`, where that would be too large."""
        self.source_part: object = None
        """Which of the `Sample.parts` of its source the piece has, if the source has several."""

        self.scan = ScanResult()
        self.counts: Counter[str] = Counter()
        self.bad_rows: list[BadRow] = []
        self.violations: list[Violation] = []
        self.tallies: list[Tally] = []
        self.outputs: list[Emitted] = []
        self._states: dict[int, Any] = {}

    def state(self, initial: Callable[[], T]) -> T:
        """What the current op keeps from one batch of this task to the next."""
        if self.channel not in self._states:
            self._states[self.channel] = initial()
        state: T = self._states[self.channel]
        return state

    def count_rows(self, batch: Batch) -> int:
        """Return how many rows the current op has counted before these."""
        counts = self.state(Counter[str])
        counts["rows"] += batch.height
        return counts["rows"] - batch.height

    def emit(self, data: Any, rows: int, offsets: Sequence[int] = (), fingerprint: int | None = None) -> None:
        """Send bytes to the current op's receiver in the coordinator."""
        self.outputs.append(Emitted(self.channel, data, rows, offsets, fingerprint))

    def emit_block(self, block: OutputBlock, rows: int) -> None:
        """As `emit`, but the bytes may stay on a shelf."""
        self.outputs.append(
            Emitted(self.channel, block.data, rows, (0, len(block.data)), description=block.description)
        )

    def number(self, batch: Batch) -> Batch:
        """Give origins to the next rows of a piece that has one segment and counts in rows."""
        done = sum(self.scan.lines)
        self.scan = self.scan._replace(lines=[done + batch.height])
        return batch.with_origins(LazyColumn(INT, lambda: positions(batch.height, self.origin + done)))

    def reject(self, batch: Batch, bad: pl.Series, column: str | None, explain: Explain) -> Batch:
        """Report the rows where `bad` is true, and return the others.

        The task goes on even if the run must stop, since a later step may reject an earlier row.
        """
        rows = batch.filter(bad)
        if not rows.height:
            return batch
        if not self.keeps_rejects:
            origins = self._origins(rows)
            rows = rows.filter(origins == origins.min())
        records = rows.as_records().fill_null("").to_list() if self.keeps_rejects else repeat("")
        step = self.step
        self.bad_rows += [
            BadRow(origin, reason, hint, column, step, record, is_computed=not rows.records)
            for origin, (reason, hint), record in zip(
                self._origins(rows).to_list(), explain(rows), records, strict=False
            )
        ]
        return batch.filter(~bad)

    def reject_row(self, row: Batch, error: BreweryError) -> None:
        """Report a batch of one row as bad."""
        self.reject(row, pl.Series([True]), error.place.column, lambda _: [(error.message, error.hint)])

    def count_violations(self, batch: Batch, bad: pl.Series, rule: str) -> None:
        """Count the rows that break a rule. The run goes on to count them all, and then fails."""
        origins = self._origins(batch.filter(bad))
        self.violations.append(Violation(self.step, rule, len(origins), origins.bottom_k(SHOWN_VIOLATIONS).to_list()))

    def tally(self, kind: str, batch: Batch, texts: pl.Series, among: pl.Series) -> None:
        """Count the texts of the rows where `among` is true."""
        if not (rows := int(among.sum())):
            return
        texts = texts.filter(among)
        origins = batch.origins.values().filter(among) if batch.origins else None
        first = 0 if origins is None else origins.arg_min() or 0
        example = texts[first]
        varies = texts[-1] != example or (texts != example).any()
        origin = None if origins is None else origins[first]
        self.tallies.append(Tally(self.channel, kind, rows, origin, example[:_EXAMPLE_CHARACTERS], varies))

    def _origins(self, batch: Batch) -> pl.Series:
        assert batch.origins, "the plan keeps origins for as long as a step may need them"
        return batch.origins.values()
