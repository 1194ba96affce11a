"""Rows that wait to be encoded. Text with few values is held as codes, from which its pages are quickly made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from brewery import native
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.keys import counts_of, entries
from brewery.ops.series import as_rows, inverse, pick, true_rows

_MAX_TEXTS = 2048
_MAX_TEXT_BYTES = 128
"""Longer text stays as it is, so that the average size of the values is a fair guess for any row."""


class CodedText(NamedTuple):
    codes: pl.Series
    texts: pl.Series
    """What the codes stand for."""

    @classmethod
    def of(cls, batch: Batch, name: str) -> CodedText | None:
        """Return None if the column has many values, or long ones. Its cells need not be built."""
        dictionary = native.Dictionary()
        if (codes := batch.codes(name, dictionary, _MAX_TEXTS)) is None:
            return None
        texts = entries(dictionary)
        return None if (texts.str.len_bytes() > _MAX_TEXT_BYTES).any() else cls(as_rows(codes), texts)

    def pruned(self) -> CodedText:
        """The same values, without the texts that no code stands for."""
        used = true_rows(counts_of(self.codes, len(self.texts)) > 0)
        if len(used) == len(self.texts):
            return self
        codes = pick(inverse(used, len(self.texts)), self.codes)
        return CodedText(codes.alias(self.codes.name), pick(self.texts, used))


class HeldRows(NamedTuple):
    frame: pl.DataFrame
    texts: Mapping[str, pl.Series] = {}
    """For each column that holds codes, what they stand for."""

    @classmethod
    def concat(cls, held: Sequence[HeldRows]) -> HeldRows:
        """A column keeps its codes only if all the rows have codes there."""
        coded = {name: native.Dictionary() for name in held[0].texts if all(name in each.texts for each in held)}
        frame = pl.concat([each._recoded(coded) for each in held])
        return cls(frame, {name: entries(dictionary) for name, dictionary in coded.items()})

    @property
    def size_bytes(self) -> float:
        """Codes count as the text that they stand for, which is what a reader of the rows will get."""
        text_bytes = sum(texts.estimated_size() / len(texts) for texts in self.texts.values() if len(texts))
        return self.frame.estimated_size() + text_bytes * len(self.frame)

    def sliced(self, start: int, stop: int | None) -> HeldRows:
        """Texts that outnumber the rows are pruned, or they would pile up in a task that makes many row groups."""
        frame, texts = self.frame[start:stop], dict(self.texts)
        for name in [name for name, own in texts.items() if len(own) > len(frame)]:
            codes, texts[name] = CodedText(frame[name], texts[name]).pruned()
            frame = frame.with_columns(codes)
        return HeldRows(frame, texts)

    def decoded(self) -> pl.DataFrame:
        return self._recoded({})

    def _recoded(self, dictionaries: Mapping[str, native.Dictionary]) -> pl.DataFrame:
        """The frame with codes of these dictionaries, and with text in place of any others."""
        columns = self.frame.to_dict()
        for name, texts in self.texts.items():
            if name in dictionaries:
                texts = as_rows(pl.Series(dictionaries[name].encode(texts, len(dictionaries[name]) + len(texts) + 1)))
            columns[name] = pick(texts, columns[name])
        return pl.DataFrame(columns) if self.texts else self.frame
