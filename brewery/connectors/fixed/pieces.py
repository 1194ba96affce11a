"""How brewers cut fixed-width lines into columns. A column is cut only when a step asks for it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from brewery import native
from brewery.connectors.files.lines import LinePiece, holds_lone_cr, split_lines, undecodable
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import BadRow, Work
from brewery.record import keyword_record
from brewery.schema import INT, STR

_NOT_DATA = "If it is not data, set `connection.skip_rows`, `connection.skip_footer` or `connection.comment`."


@keyword_record
class FixedRows(LinePiece):
    spans: Mapping[str, range]
    """Each column's characters, counted from 0."""
    is_whole: bool
    """The columns were given by their widths, so no text may follow the last."""
    pad_short_rows: bool
    comment: str | None
    null_values: tuple[str, ...]
    headers: tuple[str, ...] = ()
    """Lines that are skipped where they come again, without their trailing spaces."""
    skipped_lines: int = 0
    """Lines above and below the tables, which are counted along with this piece."""

    def decode(self, data: native.Bytes, origin: int, work: Work) -> tuple[Batch, int]:
        content = bytes(data)
        lines = split_lines(data, content, holds_lone_cr(content))
        texts = lines["text"]
        trimmed = texts.str.strip_chars_end()
        is_skipped = trimmed == ""
        for what, found in (
            ("comment lines", texts.str.starts_with(self.comment) if self.comment else None),
            ("repeated header lines", trimmed.is_in(self.headers) if self.headers else None),
        ):
            if found is not None and found.any():
                work.counts[f"note: {what} skipped"] += int(found.sum())
                is_skipped |= found
        above = self.skipped_lines if origin == work.origin else 0
        work.counts["read"] += lines.height + above
        work.counts["skipped"] += int(is_skipped.sum()) + above

        bad = lines["bad_byte"].is_not_null()
        if self.is_whole:
            bad |= trimmed.str.len_chars() > self._last.stop
        if not self.pad_short_rows:
            bad |= texts.str.len_chars() <= self._last.start
        faulty = lines.filter(bad & ~is_skipped)
        work.bad_rows += [
            self._fault(origin, *row) for row in faulty.head(faulty.height if work.keeps_rejects else 1).rows()
        ]

        columns = {name: LazyColumn(STR, partial(self._column, texts, span)) for name, span in self.spans.items()}
        origins = LazyColumn(INT, lambda: lines["line"] + origin)
        return Batch(columns, lines.height, origins, records=LazyColumn(STR, texts)).filter(
            ~(bad | is_skipped)
        ), lines.height

    @property
    def _last(self) -> range:
        return max(self.spans.values(), key=lambda span: span.stop)

    def _column(self, texts: pl.Series, span: range) -> pl.Series:
        values = texts.str.slice(span.start, len(span)).str.strip_chars(" ")
        is_missing = values.is_in(["", *self.null_values]) if self.null_values else values == ""
        return values.set(is_missing, None) if is_missing.any() else values

    def _fault(self, origin: int, line: int, text: str, bad_byte: int | None) -> BadRow:
        if bad_byte is not None:
            return BadRow(origin + line, *undecodable(bad_byte), record=text)
        if len(text) > self._last.start:
            reason = f"the line has {len(text.rstrip())} characters, but the columns end at {self._last.stop}"
            return BadRow(origin + line, reason, f"Check the widths in `connection.columns`. {_NOT_DATA}", record=text)
        reason = f"the line has {len(text)} characters, but the last column starts at {self._last.start + 1}"
        hint = f"{_NOT_DATA} If it only lacks trailing spaces, set `connection.pad_short_rows` to true."
        return BadRow(origin + line, reason, hint, record=text)
