"""Ops that tidy and split text, and that deal with missing values."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from brewery.expr import matching
from brewery.expr.memo import TextMemo
from brewery.expr.operands import blank_as_null
from brewery.lazy import pl
from brewery.ops.base import ColumnOp, Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.repeats import repeat_each
from brewery.ops.rows.evaluate import discard
from brewery.ops.series import pick, repeated
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import INT, STR, casts
from brewery.schema.overlay import updated
from brewery.schema.types import MAX_DIGITS

_WRITTEN_NUMBER = r"\A[^0-9]*?[0-9,' ]*(?:\.(?<fraction>[0-9]+))?(?:[eE](?<exponent>[-+]?[0-9]{1,3}))?[^0-9]*\z"
_OFFSET = r"\A\s*[0-9]{4}-[0-9-]{5}(?:[T ][0-9:.]+)? ?(|Z|UTC|[-+][01][0-9](?::?[0-5][0-9])?)\s*\z"


@record
class TrimText(Op):
    """Trim text columns. They are stacked first, so that a very wide table takes few calls."""

    can_fail = False
    keeps_rows = True
    replays = True
    names: Sequence[str]
    squeeze: bool = False
    case: str = "none"

    @property
    def reads(self) -> Collection[str]:
        return self.names

    def apply(self, batch: Batch, work: Work) -> Batch:
        texts, height = self._memo(batch.stacked(self.names)), batch.height
        tidied = {name: LazyColumn(STR, texts.slice(at * height, height)) for at, name in enumerate(self.names)}
        return batch.with_columns(updated(batch.columns, tidied))

    @cached_property
    def _memo(self) -> TextMemo:
        return TextMemo(self._tidied)

    def _tidied(self, texts: pl.Series) -> pl.Series:
        texts = texts.str.strip_chars()
        if self.squeeze:
            texts = texts.str.replace_all(r"\s{2,}|[^\S ]", " ")  # A lone space needs no replacing.
        if self.case != "none":
            texts = texts.str.to_lowercase() if self.case == "lower" else texts.str.to_uppercase()
        return blank_as_null(texts)


class BlankAsMissing(ColumnOp):
    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_values(self.name, blank_as_null(batch[self.name]), STR)


@record
class Split(Op):
    replays = True
    name: str
    separator: str
    regex: bool
    trim: bool
    keep_empty: bool
    index_name: str | None

    @property
    def reads(self) -> Collection[str]:
        return [self.name]

    @property
    def can_fail(self) -> bool:
        return self.regex

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        lists = self.lists(batch[self.name])
        rows, pieces = pl.DataFrame({"piece": lists}).with_row_index().explode("piece", keep_nulls=True)
        is_piece = pieces.is_not_null()
        pieces = blank_as_null(pieces.str.strip_chars() if self.trim else pieces)
        if not self.keep_empty and pieces.has_nulls():
            is_piece = pieces.is_not_null()
            has_piece = repeated(False, batch.height).scatter(rows.filter(is_piece), True)
            keep = is_piece | (rows.ne_missing(rows.shift()) & ~pick(has_piece, rows))
            rows, pieces, is_piece = rows.filter(keep), pieces.filter(keep), is_piece.filter(keep)
        numbers = None
        if self.index_name is not None:
            number = pl.when("is_piece").then(pl.int_range(1, pl.len() + 1).over("row"))
            numbers = pl.DataFrame({"row": rows, "is_piece": is_piece}).select(number).to_series()
        done = 0
        for part in repeat_each(batch.with_missing(self.name, STR), rows):
            part = part.with_values(self.name, pieces.slice(done, part.height), STR)
            if self.index_name is not None and numbers is not None:
                part = part.with_values(self.index_name, numbers.slice(done, part.height), INT)
            done += part.height
            yield part

    def lists(self, texts: pl.Series) -> pl.Series:
        def split(texts: pl.Series) -> pl.Series:
            return pl.select(pl.lit(texts).str.split(self.separator, literal=not self.regex)).to_series()

        return matching(self.separator, split, texts)


@record
class FillMissing(ColumnOp):
    text: str
    """The value, which is known to cast to the column's type."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        values, type = batch[self.name], batch.columns[self.name].type
        if not values.has_nulls():
            return batch
        filler, _ = casts.convert(pl.Series([self.text]), STR, type)
        return batch.with_values(self.name, values.zip_with(values.is_not_null(), filler), type)


@record
class DropMissing(Op):
    can_fail = False
    replays = True
    names: Sequence[str]

    @property
    def reads(self) -> Collection[str]:
        return self.names

    def apply(self, batch: Batch, work: Work) -> Batch:
        keep = None
        for values in map(batch.__getitem__, self.names):
            if values.has_nulls():
                keep = values.is_not_null() if keep is None else keep & values.is_not_null()
        return batch if keep is None else discard(batch, batch.filter(keep), work)


@record
class NoteWrittenPlaces(ColumnOp):
    """Replace numbers that are text, with a decimal point, by the largest scale that those of their batch have."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = batch[self.name].str.extract_groups(_WRITTEN_NUMBER).struct.unnest()
        scales = parts["fraction"].str.len_bytes().fill_null(0) - parts["exponent"].cast(pl.Int64).fill_null(0)
        places: Any = scales.filter(scales <= MAX_DIGITS).clip(0).max()
        return batch.with_values(self.name, repeated(places or 0, batch.height, pl.Int64), INT)


@record
class NoteOffsets(ColumnOp):
    """Replace each ISO time by `TIME`, followed by its UTC offset if it has one. Other text becomes missing."""

    TIME = "2000-01-01T00:00:00"

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_values(self.name, self.TIME + batch[self.name].str.extract(_OFFSET), STR)
