"""The rejects file: every bad row, in input order."""

from __future__ import annotations

import heapq
import marshal
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice
from operator import itemgetter

from brewery.connectors.base import Writer
from brewery.coordinator.rejects.earlier import save_earlier
from brewery.coordinator.rejects.entries import HEADER, Reject
from brewery.coordinator.rejects.listing import Listing
from brewery.coordinator.rejects.places import rejects_output
from brewery.coordinator.run.origins import Origins
from brewery.declarations.secrets import mask
from brewery.errors import DataError, JobError, Place
from brewery.ops.work import BadRow
from brewery.piece import Extent, read
from brewery.plan.job import Job
from brewery.storage.failures import trying_to
from brewery.storage.inputs import inputs_on
from brewery.storage.spool import Spool

_BLOCK_ROWS = 1000
_RUN_ROWS = 200_000

_Row = tuple[int, str]
"""An origin, and its line of the file."""


class RejectsFile:
    """A later stage can reject an earlier row, so rejects wait on disk in sorted runs, which are merged at the end."""

    def __init__(self, job: Job, listing: Listing, origins: Origins) -> None:
        assert job.rejects
        self.count = 0
        self._rejects = job.rejects
        self._secrets = job.secrets
        self._listing = listing
        self._origins = origins
        self._waiting: list[_Row] = []
        self._first: BadRow | None = None
        self._is_in_order, self._latest = True, -1
        self._runs: list[list[Extent]] = []
        self._spool = Spool()
        # A destination that keeps the rows of earlier runs still lacks their bad rows.
        self._saves_earlier = not job.source.incremental and any(
            each.load.mode != "replace" for each in job.destinations
        )
        # An incremental job will not read its bad rows again, so it adds to those of its earlier runs.
        self._output = rejects_output(job, append=bool(job.source.incremental))
        listing.start(self._output.existing)

    def add(self, bad_rows: Sequence[BadRow]) -> None:
        """Secrets are masked in all but the record, which is the user's data and must stay whole."""
        self.count += len(bad_rows)
        self._first = min([*bad_rows, self._first] if self._first else bad_rows, key=itemgetter(0, 1))
        self._is_in_order &= self._latest < min(bad_rows, key=itemgetter(0)).origin
        self._latest = max(bad_rows, key=itemgetter(0)).origin
        locate, listing, masked = self._origins.locate, self._listing, cache(lambda text: mask(text, self._secrets))
        for origin, reason, _, column, _, record, _, is_computed in bad_rows:
            label, line, _ = locate(origin)
            reject = Reject(listing.name_of(label), str(line), masked(column or ""), masked(reason), record)
            if listing.is_new(reject, is_computed=is_computed):
                self._waiting.append((origin, reject.text()))
        if len(self._waiting) >= _RUN_ROWS:
            self._spill()
        if isinstance(self._rejects.max, int) and self.count > self._rejects.max:
            raise self._too_many(f"more than {self._rejects.max:,} rows were rejected")

    def prepare(self, rows_read: int, writers: Sequence[Writer]) -> None:
        from fractions import Fraction

        # Only now are all sources open: the plan cannot see those that follow a pivot or a transpose.
        old = self._output.existing
        if old.file and inputs_on(old.version):
            raise JobError("the rejects would replace this input", Place(old.label), "Change pipeline.rejects.table.")
        limit = self._rejects.max
        if isinstance(limit, str) and self.count * 100 > Fraction(limit.rstrip("% ")) * rows_read:
            raise self._too_many(f"{self.count:,} of {rows_read:,} rows were rejected, which is more than {limit}")
        self._outputs = [writer.file_status() for writer in writers]
        with trying_to("write", old.label):
            for status in self._outputs:
                self._output.draft.restrict_to(status)
        self._spill()
        runs = map(_read_run, self._runs)
        lines: Iterator[str] = map(itemgetter(1), chain(*runs) if self._is_in_order else heapq.merge(*runs))
        text, compress = HEADER, self._output.compress
        if old.kept_bytes and (end := old.tail(1)):
            text = "\n" * (end != b"\n") + next(lines, "")
        while text:
            data = text.encode(errors="backslashreplace")
            self._output.write(memoryview(compress(data) if compress else data))
            text = "".join(islice(lines, 20 * _BLOCK_ROWS))
        self._output.prepare()

    def commit(self) -> None:
        if self._saves_earlier:
            lines = (line for run in self._runs for _, line in _read_run(run))
            save_earlier(self._output.existing, lines, like=self._outputs)
        self._listing.commit(like=self._outputs)
        self._output.commit()

    def confirm(self) -> None:
        self._listing.confirm(like=self._outputs)

    def first(self) -> str:
        """A hint that names the first bad row, for a run that fails and so leaves no rejects file."""
        assert self._first
        place = self._origins.place(self._first.origin, self._first.column, self._first.step)
        return f"The first is at {place}: {self._first.reason}"

    def close(self) -> None:
        self._spool.close()
        self._output.close()

    def _spill(self) -> None:
        rows, self._waiting = sorted(self._waiting), []
        blocks = (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))
        self._runs.append([self._spool.add([marshal.dumps(block)]) for block in blocks])

    def _too_many(self, what: str) -> DataError:
        return DataError(f"{what}, the most that pipeline.rejects.max allows", hint=self.first())


def _read_run(run: list[Extent]) -> Iterator[_Row]:
    for extent in run:
        yield from marshal.loads(read([extent]))
