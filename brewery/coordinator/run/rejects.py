"""The rejects file: every bad row, in input order."""

from __future__ import annotations

import heapq
import marshal
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice
from operator import itemgetter

from brewery.connectors.base import Load, Writer
from brewery.connectors.files.outputs import output_for
from brewery.connectors.files.paths import borrowed_base
from brewery.coordinator.run.origins import Origins
from brewery.declarations.secrets import mask
from brewery.errors import DataError, JobError, Place
from brewery.ops.work import BadRow
from brewery.piece import Extent, read
from brewery.plan.job import Job
from brewery.storage.existing import Existing
from brewery.storage.failures import trying_to
from brewery.storage.inputs import inputs_on
from brewery.storage.spool import Spool

_HEADER = "file,line,column,reason,record\n"
_NEEDS_QUOTES = re.compile(r'[,"\r\n]').search
_BLOCK_ROWS = 1000
_RUN_ROWS = 200_000

_Row = tuple[int, str]
"""An origin, and its line of the file."""


class RejectsFile:
    """A later stage can reject an earlier row, so rejects wait on disk in sorted runs, which are merged at the end."""

    def __init__(self, job: Job, origins: Origins) -> None:
        assert job.rejects
        self.count = 0
        self._rejects = job.rejects
        self._secrets = job.secrets
        self._origins = origins
        self._waiting: list[_Row] = []
        self._first: BadRow | None = None
        self._is_in_order, self._latest = True, -1
        self._runs: list[list[Extent]] = []
        self._spool = Spool()
        base = borrowed_base(job.rejects.table, job.destination, job.source)
        # An incremental job will not read its bad rows again, so it adds to those of its earlier runs.
        load = Load(table=job.rejects.table, mode="append" if job.source.incremental else "replace")
        self.output = output_for(load, job.folders, base)

    def add(self, bad_rows: Sequence[BadRow]) -> None:
        """Secrets are masked in all but the record, which is the user's data and must stay whole."""
        self.count += len(bad_rows)
        self._first = min([*bad_rows, self._first] if self._first else bad_rows, key=itemgetter(0, 1))
        self._is_in_order &= self._latest < min(bad_rows, key=itemgetter(0)).origin
        self._latest = max(bad_rows, key=itemgetter(0)).origin
        locate, cell = self._origins.locate, cache(lambda text: _cell(mask(text, self._secrets)))
        for origin, reason, _, column, _, record, _ in bad_rows:
            label, line, _ = locate(origin)
            self._waiting.append(
                (origin, f"{cell(label)},{line},{cell(column or '')},{cell(reason)},{_cell(record)}\n")
            )
        if len(self._waiting) >= _RUN_ROWS:
            self._spill()
        if isinstance(self._rejects.max, int) and self.count > self._rejects.max:
            raise self._too_many(f"more than {self._rejects.max:,} rows were rejected")

    def prepare(self, rows_read: int, writers: Sequence[Writer]) -> None:
        from fractions import Fraction

        # Only now are all sources open: the plan cannot see those that follow a pivot or a transpose.
        old = self.output.existing
        if old.file and inputs_on(old.version):
            raise JobError("the rejects would replace this input", Place(old.label), "Change pipeline.rejects.table.")
        limit = self._rejects.max
        if isinstance(limit, str) and self.count * 100 > Fraction(limit.rstrip("% ")) * rows_read:
            raise self._too_many(f"{self.count:,} of {rows_read:,} rows were rejected, which is more than {limit}")
        with trying_to("write", old.label):
            for writer in writers:
                self.output.draft.restrict_to(writer.file_status())
        self._spill()
        runs = map(_read_run, self._runs)
        lines: Iterator[str] = map(itemgetter(1), chain(*runs) if self._is_in_order else heapq.merge(*runs))
        text, compress = _HEADER, self.output.compress
        if old.kept_bytes and (end := old.tail(1)):
            listed = _listed(old) if self.count else set()
            lines = (line for line in lines if _fingerprint(line.encode(errors="backslashreplace")) not in listed)
            text = "\n" * (end != b"\n") + next(lines, "")
        while text:
            data = text.encode(errors="backslashreplace")
            self.output.write(memoryview(compress(data) if compress else data))
            text = "".join(islice(lines, 20 * _BLOCK_ROWS))
        self.output.prepare()

    def first(self) -> str:
        """A hint that names the first bad row, for a run that fails and so leaves no rejects file."""
        assert self._first
        place = self._origins.place(self._first.origin, self._first.column, self._first.step)
        return f"The first is at {place}: {self._first.reason}"

    def close(self) -> None:
        self._spool.close()
        self.output.close()

    def _spill(self) -> None:
        rows, self._waiting = sorted(self._waiting), []
        blocks = (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))
        self._runs.append([self._spool.add([marshal.dumps(block)]) for block in blocks])

    def _too_many(self, what: str) -> DataError:
        return DataError(f"{what}, the most that pipeline.rejects.max allows", hint=self.first())


def _listed(old: Existing) -> set[bytes]:
    """The rejects of earlier runs. Those of a run that was killed before its commit are about to be found again."""
    found, lines, is_quoted = set(), [], False
    with old.open() as content:
        for line in content:
            lines.append(line)
            if not (is_quoted := is_quoted ^ bool(line.count(b'"') % 2)):
                found.add(_fingerprint(b"".join(lines)))
                lines = []
    return found


def _fingerprint(reject: bytes) -> bytes:
    import hashlib

    return hashlib.blake2b(reject, digest_size=16).digest()


def _read_run(run: list[Extent]) -> Iterator[_Row]:
    for extent in run:
        yield from marshal.loads(read([extent]))


def _cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES(text) else text
