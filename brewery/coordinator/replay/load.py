"""One run of a replay: the records of one dialect go through the job's steps, and into its destination."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from brewery.connectors.base import Reader, Writer
from brewery.connectors.incremental import NothingNew
from brewery.coordinator.rejects.entries import Reject
from brewery.coordinator.run.keys import without_row_count
from brewery.coordinator.run.origins import Origins
from brewery.coordinator.state.replays import Position, RecordKey, Replays
from brewery.errors import JobError, Place
from brewery.ops.rows.origins import ReportOrigins, RowOrigins
from brewery.ops.work import BadRow, Emitted
from brewery.piece import read_message
from brewery.plan import nodes
from brewery.plan.job import Job, PlacedStep
from brewery.plan.table import WRITING, Table
from brewery.steps.base import InternalStep

MEND_SOURCE = "Mend the source instead, and run the job again."
_LABEL = "the mended records"
_KEEPING_JOINS = ("inner", "left", "semi", "anti")


class Mended(NamedTuple):
    key: RecordKey
    reject: Reject
    text: bytes
    lines: int


Open = Callable[[Sequence[Mended], str, ExitStack], Reader]


def first_lines(records: Sequence[Mended]) -> list[int]:
    """Where each record starts if they are read as one file."""
    return list(accumulate((each.lines for each in records), initial=1))


class ReplayLoad:
    """The `Increment` of such a run."""

    def __init__(self, job: Job, state: Replays, records: Sequence[Mended], open: Open) -> None:
        self.still_bad: dict[Mended, BadRow] = {}
        self.positions: Mapping[str, Position] = {}
        """For an upsert: where each key comes from."""
        self._job, self._state, self._records, self._open = job, state, records, open
        self._first_lines = first_lines(records)
        self._outcomes: Counter[int] = Counter()
        """By origin: how many rows reached the destination, or were rejected on the way."""
        self._cleanup = ExitStack()

    @property
    def job(self) -> Job:
        steps = [placed._replace(step=without_row_count(placed.step)) for placed in self._job.steps]
        return replace(self._job, steps=[*steps, PlacedStep(InternalStep(planner=self._plan), Place(step="replay"))])

    def open(self) -> Reader:
        return self._open(self._records, _LABEL, self._cleanup)

    def digest_of(self, label: str) -> None:
        return None

    def require_news(self) -> None:
        raise NothingNew

    def announce(self, writer: Writer) -> None:
        self._refuse_multiplied()
        if len(self.still_bad) == len(self._records):
            raise NothingNew
        self._state.announce(writer)

    def stage(self, writer: Writer, rows: int) -> None:
        self._state.stage(
            writer, rows, [each.key for each in self._records if each not in self.still_bad], self.positions
        )

    def confirm(self) -> None:
        self._state.confirm()

    def close(self) -> None:
        self._cleanup.close()

    def rejects(self, origins: Origins) -> _StillBad:
        self._origins = origins
        return _StillBad(self._reject)

    def _reject(self, bad_row: BadRow) -> None:
        if record := self._record_at(bad_row.origin):  # A second source's bad rows are listed already.
            self.still_bad.setdefault(record, bad_row)
            self._outcomes[bad_row.origin] += bad_row.step != (self._job.destination_name or WRITING)

    def _record_at(self, origin: int) -> Mended | None:
        return self.record_on_line(*self._origins.locate(origin)[:2])

    def record_on_line(self, label: str | None, line: int) -> Mended | None:
        return self._records[bisect_right(self._first_lines, line) - 1] if label == _LABEL else None

    def _plan(self, table: Table) -> Table:
        for node in _main_path(table.node):
            if not _takes_rows_alone(node):
                message = f"this job cannot be replayed, since step {node.step} depends on the other rows"
                raise JobError(message, hint=MEND_SOURCE)
        return table.then(ReportOrigins(), receiver=self._receive)

    def _receive(self, output: Emitted) -> None:
        self._outcomes.update(read_message(RowOrigins, output.data).origins)

    def _refuse_multiplied(self) -> None:
        """A record may have been rejected for one of its rows, while the others were loaded."""
        if self._job.destinations[-1].load.mode == "upsert":
            return
        for origin, rows in sorted(self._outcomes.items()):
            if rows > 1 and (record := self._record_at(origin)):
                message = f"this record gives {rows:,} rows, of which some may be loaded already"
                hint = "Nothing was changed. Load it by other means and remove it from the rejects, or use `upsert`."
                raise JobError(message, Place(record.reject.file, int(record.reject.line)), hint)


class _StillBad:
    """The `RejectSink` of a replay. It writes nothing, since these records are in the rejects file already."""

    def __init__(self, reject: Callable[[BadRow], None]) -> None:
        self.count = 0
        self._reject = reject

    def add(self, bad_rows: Sequence[BadRow]) -> None:
        self.count += len(bad_rows)
        for bad_row in bad_rows:
            self._reject(bad_row)

    def first(self) -> str:
        return ""

    def prepare(self, rows_read: int, writers: Sequence[Writer]) -> None: ...

    def commit(self) -> None: ...

    def confirm(self) -> None: ...

    def close(self) -> None: ...


def _main_path(node: nodes.PlanNode) -> Iterator[nodes.PlanNode]:
    """The nodes that the main source's rows have passed, the last first."""
    while True:
        if isinstance(node, nodes.LoweredNode | nodes.ValuesNode):
            node = node.original
            continue
        yield node
        if not node.inputs:
            return
        node = node.inputs[0]


def _takes_rows_alone(node: nodes.PlanNode) -> bool:
    if isinstance(node, nodes.JoinNode):
        return node.how in _KEEPING_JOINS
    return isinstance(node, nodes.ScanNode | nodes.MapNode | nodes.SelectNode | nodes.DrainNode)
