"""The halves that run in brewers. They are pickled and sent, so they hold no secret and do not import pydantic."""

from collections.abc import Iterator

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.emit import Encoder
from brewery.ops.work import Work
from brewery.piece import Piece
from brewery.record import keyword_record, record
from brewery.schema import STR


@keyword_record
class Numbers(Piece):
    start: int
    stop: int

    def batches(self, work: Work) -> Iterator[Batch]:
        work.counts["read"] += self.stop - self.start
        yield work.number(Batch.of({"n": pl.int_range(self.start, self.stop, eager=True)}))


@record
class Hide(Op):
    column: str
    keep: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_values(self.column, "***" + batch[self.column].str.tail(self.keep), STR)


class PairsEncoder(Encoder):
    def encode(self, batch: Batch) -> bytes:
        rows = batch.to_polars().iter_rows(named=True)
        return "".join(" ".join(f"{name}={value!r}" for name, value in row.items()) + "\n" for row in rows).encode()
