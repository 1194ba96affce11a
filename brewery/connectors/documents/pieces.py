"""How brewers give back the types that documents lost on their way through JSON. It must stay free of pydantic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from brewery.errors import shorten
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import Piece
from brewery.record import keyword_record
from brewery.schema import BYTES, Type, casts


@keyword_record
class Retyped(Piece):
    """Another piece's rows, with some columns converted. Bytes come as base64."""

    rows: Piece
    types: Mapping[str, Type]
    order: Sequence[str] = ()
    """The columns, if they are to be rearranged."""

    @classmethod
    def of(cls, rows: Piece, types: Mapping[str, Type], order: Sequence[str] = ()) -> Retyped:
        return cls(
            parts=rows.parts,
            segments=rows.segments,
            size_bytes=rows.size_bytes,
            rows=rows.with_parts(()),
            types=types,
            order=order,
        )

    def batches(self, work: Work) -> Iterator[Batch]:
        for batch in self.rows.with_parts(self.parts).batches(work):
            for name, type in self.types.items():
                batch = _retyped(batch, name, type, work)
            yield batch.select(self.order) if self.order else batch


def _retyped(batch: Batch, name: str, type: Type, work: Work) -> Batch:
    def explain(rows: Batch) -> Iterator[tuple[str, None]]:
        return ((f"{shorten(str(value))} is not a valid {type}", None) for value in rows[name])

    old = batch[name]
    if type == BYTES:
        new = old.str.decode("base64", strict=False)
    else:
        new = casts.convert(old, batch.columns[name].type, type)[0]
    if new.null_count() > old.null_count():
        bad = new.is_null() & old.is_not_null()
        batch, new = work.reject(batch, bad, name, explain), new.filter(~bad)
    return batch.with_values(name, new, type)
