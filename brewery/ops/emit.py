"""The op that hands rows to a destination."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, ClassVar

from brewery.errors import UnfitValue
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.series import repeated
from brewery.ops.work import OutputBlock, Work
from brewery.record import record

_SHARES = 16


class Encoder(ABC):
    """The half of a destination that runs in brewers."""

    task_scale: ClassVar[int] = 1
    """How many batches a task should have, where more of them make a better output."""

    @abstractmethod
    def encode(self, batch: Batch) -> Any:
        """Return the rows as a buffer of bytes, which `Writer.write` will get. The batch is never empty.

        Raise `UnfitValue` for a value that the destination cannot hold. Its row is then found, and is a bad row.
        """

    def encode_in_parts(self, batch: Batch) -> Iterator[tuple[Any, int]]:
        """For rows that may take far more bytes than they do now: buffers of a bounded size, each with its row count.

        `UnfitValue` must be raised before the first.
        """
        yield self.encode(batch), batch.height


class GatheringEncoder(Encoder):
    """For a format whose blocks are larger than batches. `encode` only checks a batch, and its result is held."""

    @abstractmethod
    def release(self, held: list[Any], *, is_last: bool) -> Iterator[tuple[Any, int]]:
        """Take from `held` what fills blocks, or at the task's end all of it. Yield buffers with their row counts.

        For a `BlockWriter`, each is an `OutputBlock`.
        """


@record
class Emit(Op):
    encoder: Encoder
    sources: Mapping[str, str] | None = None
    """The column that each of the destination's is taken from, where these differ."""

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        if not batch.height:
            return batch
        try:
            parts = self.encoder.encode_in_parts(self._renamed(batch))
            data, rows = next(parts)
            if isinstance(self.encoder, GatheringEncoder):
                work.state(list[Any]).append(data)
                self._release(work, is_last=False)
            else:
                work.emit(data, rows)
            return batch if rows == batch.height else _emit_rest(batch, rows, parts, work)
        except UnfitValue:
            refused = dict(islice(self._refused(batch, 0), None if work.keeps_rejects else 1)) if batch.origins else {}
            if not refused:
                raise
        for row, error in refused.items():
            work.reject_row(batch.slice(row, row + 1), error)
        kept = batch.filter(repeated(True, batch.height).scatter(list(refused), False))
        return self.apply(kept, work) if work.keeps_rejects else kept

    def flush(self, work: Work) -> None:
        self._release(work, is_last=True)

    def _release(self, work: Work, *, is_last: bool) -> None:
        if isinstance(self.encoder, GatheringEncoder) and (held := work.state(list[Any])):
            for data, rows in self.encoder.release(held, is_last=is_last):
                (work.emit_block if isinstance(data, OutputBlock) else work.emit)(data, rows)

    def _renamed(self, batch: Batch) -> Batch:
        if not self.sources:
            return batch
        return batch.with_columns({name: batch.columns[source] for name, source in self.sources.items()})

    def _refused(self, batch: Batch, first_row: int) -> Iterator[tuple[int, UnfitValue]]:
        """Find the refused rows by encoding ever smaller slices, so that encoders need not say which row is wrong."""
        step = -(-batch.height // _SHARES)
        for start in range(0, batch.height, step):
            share = batch.slice(start, start + step)
            try:
                next(self.encoder.encode_in_parts(self._renamed(share)))
            except UnfitValue as error:
                yield from self._refused(share, first_row + start) if step > 1 else [(first_row + start, error)]


def _emit_rest(batch: Batch, done: int, parts: Iterator[tuple[Any, int]], work: Work) -> Iterator[Batch]:
    """The rows go on part by part, so that the task can pause in between."""
    yield batch.slice(0, done)
    for data, rows in parts:
        work.emit(data, rows)
        yield batch.slice(done, done := done + rows)
