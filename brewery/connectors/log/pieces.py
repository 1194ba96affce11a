"""How brewers read logs: lines, then entries, then the groups of a pattern."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from brewery import native
from brewery.connectors.files.lines import LinePiece, holds_lone_cr, split_lines, too_long, undecodable
from brewery.connectors.log.spaced import CommonLogFormat
from brewery.errors import shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import positions
from brewery.ops.work import BadRow, Work
from brewery.piece import ScanResult, pack_message
from brewery.record import keyword_record
from brewery.schema import INT, STR

_BLANK = r"\A[ \t\r\n]*\z"


@keyword_record
class LogRows(LinePiece):
    patterns: Sequence[str]
    """The last pattern decides; an earlier one is quicker but matches less. Each starts with an empty group, so that a
    match shows even if no other group took part."""
    shortcuts: Sequence[CommonLogFormat]
    entry_start: str | None
    null_values: tuple[str, ...]
    hint: str

    def decode(self, data: native.Bytes, origin: int, work: Work) -> tuple[Batch, int]:
        content = bytes(data)
        has_lone_cr = holds_lone_cr(content)
        for form in () if has_lone_cr else self.shortcuts:
            if batch := form.read(data, self.null_values):
                work.counts["read"] += batch.height
                return batch.with_origins(LazyColumn(INT, partial(positions, batch.height, origin))), batch.height
        return self._capture(split_lines(data, content, has_lone_cr), len(data), origin, work)

    def _capture(self, lines: pl.DataFrame, size: int, origin: int, work: Work) -> tuple[Batch, int]:
        entries = _entries(lines, self.entry_start) if self.entry_start else lines
        texts = entries["text"]
        groups, matched = self._match(texts)
        bad = ~matched | entries["bad_byte"].is_not_null()
        starts_blank = texts < "!"
        is_blank = texts.str.contains(_BLANK) if starts_blank.any() else starts_blank
        if size > native.MAX_RECORD_BYTES:
            for line in entries["line"].filter(texts.str.len_bytes() > native.MAX_RECORD_BYTES):
                work.bad_rows.append(too_long(origin + line, self.hint))

        work.counts["read"] += entries.height
        work.counts["skipped"] += int(is_blank.sum())
        if bad.any():
            faulty = entries.filter(bad & ~is_blank)
            work.bad_rows += [
                self._fault(origin, *row) for row in faulty.head(faulty.height if work.keeps_rejects else 1).rows()
            ]
        columns = {values.name: LazyColumn(STR, partial(self._cleaned, values)) for values in groups}
        batch = Batch(columns, entries.height, LazyColumn(INT, lambda: entries["line"] + origin))
        return batch.filter(~(bad | is_blank)), lines.height

    def _match(self, texts: pl.Series) -> tuple[list[pl.Series], pl.Series]:
        for pattern in self.patterns:
            witness, *groups = texts.str.extract_groups(pattern).struct.unnest()
            if not witness.has_nulls():
                break
        # Polars gives each unnamed group its number, and no name can start with a digit.
        return [values for values in groups if not values.name.isdecimal()], witness.is_not_null()

    def _cleaned(self, values: pl.Series) -> pl.Series:
        is_missing = values == ""
        for marker in self.null_values:
            is_missing |= values == marker
        return values.set(is_missing.fill_null(False), None) if is_missing.any() else values

    def _fault(self, origin: int, line: int, text: str, bad_byte: int | None) -> BadRow:
        if bad_byte is not None:
            return BadRow(origin + line, *undecodable(bad_byte), record=text)
        return BadRow(origin + line, f"the pattern does not match {shorten(text)}", self.hint, record=text)


class FoundValues(NamedTuple):
    by_column: Mapping[str, Sequence[str]]


@keyword_record
class LogSample(LogRows):
    """Finds the columns and their values, so that the coordinator need not load Polars."""

    def batches(self, work: Work) -> Iterator[Batch]:
        (batch,) = super().batches(Work())
        found = FoundValues({name: batch[name].drop_nulls().to_list() for name in batch.columns})
        work.scan = ScanResult(findings=pack_message(found))
        return iter(())


def _entries(lines: pl.DataFrame, entry_start: str) -> pl.DataFrame:
    """Join each line that starts no entry to the one before. Blank lines at the end of an entry are not part of it."""
    numbered = lines.with_columns(entry=lines["text"].str.contains(entry_start).cum_sum().set_sorted())
    entries = numbered.group_by("entry", maintain_order=True).agg(
        pl.col("line").first(), pl.col("text"), pl.col("bad_byte").drop_nulls().first()
    )
    return entries.select("line", pl.col("text").list.join("\n").str.replace(r"\n[ \t\r\n]*\z", ""), "bad_byte")
