"""Lets a job that infers types start again; see `plan.guesses`. Its sources must then give their rows once more."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from typing import Any, cast

from brewery.connectors.base import Reader
from brewery.errors import BreweryError, DataError, JobError, MissingColumn
from brewery.piece import Extent, Piece, read
from brewery.plan.guesses import Guesses
from brewery.plan.job import Job
from brewery.storage.spool import Spool


def reads_files(reader: Reader) -> bool:
    return reader.inputs is not None and all(each.version for each in reader.inputs)


class JobAttempts:
    def __init__(self, job: Job, cleanup: ExitStack, *, moves_rows: bool) -> None:
        self._may_repeat = any(step.infers_types for step, _ in job.steps)
        moves_rows &= self._may_repeat
        outputs = job.destinations if moves_rows and job.destination else ()
        self.guesses = Guesses(moves_rows=moves_rows, may_guess=all(each.is_atomic(job.folders) for each in outputs))
        self._cleanup = cleanup
        self._kept: dict[int, Reader] = {}
        self._numbers = count()
        self._failure: BreweryError | None = None

    def begin(self) -> None:
        """Start an attempt, unless the survey has shown that the last one failed with the right types."""
        if self._failure and self.guesses.were_right:
            raise self._failure
        self.guesses.planned, self._numbers = 0, count()

    def may_mend(self, error: BreweryError) -> bool:
        """Whether other types might avoid an error. If so, the next attempt is a survey.

        An error with notes has left something behind, which another attempt would repeat.
        """
        if self._failure or not (self._may_repeat and self.guesses.are_open) or hasattr(error, "__notes__"):
            return False
        self._failure, self.guesses.may_guess = error, False
        return isinstance(error, DataError | JobError) and not isinstance(error, MissingColumn)

    def reader(self, open: Callable[[], Reader], cleanup: ExitStack) -> Reader:
        """The attempt's next source. A file is opened afresh each time, and any other source only once."""
        number = next(self._numbers)
        if number in self._kept:
            return self._kept[number]
        reader = open()
        if not self._may_repeat or reads_files(reader):
            cleanup.callback(reader.close)
            return reader
        self._cleanup.callback(reader.close)
        self._kept[number] = cast(Reader, _Replaying(reader, self._cleanup.enter_context(Spool())))
        return self._kept[number]


class _Replaying:
    """Stands in for a reader that gives its rows only once, as a pipe does. Its pieces are spooled as they pass."""

    def __init__(self, reader: Reader, spool: Spool) -> None:
        self._reader = reader
        self._spool = spool
        self._spooled: list[Extent] = []
        self._rest: Iterator[Piece] | None = None
        self._error: Exception | None = None
        self._has_schema = self._has_ended = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def infer_schema(self, brew: Any) -> None:
        if not self._has_schema:
            self._reader.infer_schema(brew)
        self._has_schema = True

    def restrict(self, *_: object) -> None:
        """The next attempt may need other columns and rows."""

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        for index in count():
            if index < len(self._spooled):
                yield pickle.loads(read([self._spooled[index]]))
            elif piece := self._next(chunk_bytes):
                yield piece
            else:
                return

    def verify(self) -> None:
        if self._has_ended:  # Some readers close when they are verified.
            self._reader.verify()

    def _next(self, chunk_bytes: int) -> Piece | None:
        if self._error:  # An iterator that has failed would now seem to have ended.
            raise self._error
        try:
            self._rest = self._rest or self._reader.pieces(chunk_bytes)
            if piece := next(self._rest, None):
                self._spooled.append(self._spool.add([pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)]))
        except Exception as error:
            self._error = error
            raise
        self._has_ended = piece is None
        return piece
