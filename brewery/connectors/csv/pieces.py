"""How brewers read their share of CSV input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from brewery import native
from brewery.connectors.csv.boundaries import guess_start
from brewery.connectors.csv.damage import MERGED_ROWS, UNNAMED_VALUE, explain
from brewery.connectors.csv.sections import first_stray_row
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import BadRow, Work
from brewery.piece import Extent, Piece, ScanResult, cut, read, size_of
from brewery.record import keyword_record
from brewery.schema import INT, STR

_FATAL = (native.Damage.unclosed_quote, native.Damage.too_long)
SLACK_BYTES = 32 << 10
"""How far past its end a range is read at first, to finish its last record."""


class RecordForm(NamedTuple):
    """How a file's records are read, and what each must bear out."""

    dialect: native.Dialect
    columns: Mapping[str, int]
    """Each column's position in the records."""
    unused: int = 0
    """How many of the last cells are empty in every record."""
    doubts_quotes: bool = False
    """Whether to look for rows that stray quotes have joined."""
    starts_with_digit: bool = False
    """Whether the first record does. A short row that starts with a word is then most likely a note."""
    value_columns: Sequence[str] = ()
    """The columns in which names show the start of a second table."""
    naming_words: Sequence[str] = ()
    full_columns: Sequence[str] = ()
    """The columns that all the first rows fill."""
    kept_totals: Sequence[Sequence[str]] = ()
    """As in `Tail`."""
    part: int | None = None
    """Which of the source's samples tells how these records write numbers, if it has several."""


@keyword_record
class _CsvPiece(Piece):
    form: RecordForm
    skipped_lines: int = 0
    """Lines above and below the table, which are counted along with this piece."""

    @property
    def dialect(self) -> native.Dialect:
        return self.form.dialect

    def _batch(self, data: native.Bytes, begin: int, cells: native.Cells, line: int, work: Work) -> Batch:
        """Report what is wrong among `cells`, which start `line` lines into the piece, and return the rest."""
        origin = work.origin + line
        work.source_part = self.form.part
        bad_records = cells.bad_records
        skipped = cells.skipped + self.skipped_lines
        work.counts["read"] += cells.height + skipped + len(bad_records)
        work.counts["skipped"] += skipped
        for what, count in (("comment lines", cells.comments), ("repeated header lines", cells.repeated_headers)):
            if count:
                work.counts[f"note: {what} skipped"] += count
        view = memoryview(data)
        for bad in bad_records if work.keeps_rejects else bad_records[:1]:
            fatal = bad.damage in _FATAL
            reason, hint = explain(bad, view, self.dialect, self.form.starts_with_digit)
            if work.keeps_rejects and not fatal:
                record = str(view[bad.begin : bad.end], "utf-8", "backslashreplace")
                work.bad_rows.append(BadRow(origin + bad.line, reason, hint, record=record))
            else:
                work.bad_rows.append(BadRow(origin + bad.fault_line, reason, hint, fatal=fatal))
        if self.form.doubts_quotes and (row := cells.first_merged_row()) is not None:
            work.bad_rows.append(BadRow(origin + pl.Series(cells.lines())[row], *MERGED_ROWS, fatal=True))
        if self.form.value_columns and (stray := first_stray_row(data, begin, cells, self.form)):
            work.bad_rows.append(BadRow(origin + stray[0], *stray[1], fatal=True))
        columns = {name: LazyColumn(STR, cell=cell) for name, cell in self.form.columns.items()}
        origins = LazyColumn(INT, lambda: pl.Series(cells.lines()) + origin)
        batch = Batch(
            columns, cells.height, origins, cells, records=LazyColumn(STR, lambda: pl.Series(cells.records()))
        )
        return self._without_unnamed_values(batch, cells, work) if self.form.unused else batch

    def _without_unnamed_values(self, batch: Batch, cells: native.Cells, work: Work) -> Batch:
        width, unused = self.dialect.width, self.form.unused
        values = pl.Series(cells.stacked(list(range(width - unused, width)), None, True))
        if values.null_count() == len(values):
            return batch
        bad = values.is_not_null().reshape((batch.height, unused)).arr.any()
        return work.reject(batch, bad, None, lambda rows: [UNNAMED_VALUE] * rows.height)


@keyword_record
class CsvRange(_CsvPiece):
    """The records of one file that start in [start, stop). Its one part runs from `offset` to some way past `stop`."""

    offset: int
    """`start` if a record is known to start there, and otherwise one byte before."""
    start: int
    stop: int
    end: int
    """Where the file's last record ends."""

    def batches(self, work: Work) -> Iterator[Batch]:
        (part,) = self.parts
        part_end = self.offset + size_of(part)
        settings = self.dialect.native()
        slack = max(part_end - self.stop, SLACK_BYTES)
        at, begin, lines = self.offset, None, 0
        while begin is None or at < self.stop:
            stop = max(at, min(at + work.batch_bytes + 1, self.stop))
            limit = min(stop + slack, part_end)
            data = read([cut(part, at - self.offset, limit - self.offset)])
            final = limit == self.end
            skip = guess_start(data, self.dialect, final) if at < self.start else 0
            begin = at + skip if begin is None else begin
            cells = native.Cells(data, settings, skip, stop - at, len(data), final)
            at += cells.end
            work.scan = ScanResult([lines + cells.line_breaks], begin, at, cells.complete or limit < part_end)
            yield self._batch(data, skip, cells, lines, work)
            lines += cells.line_breaks
            if not work.scan.complete or any(bad_row.fatal for bad_row in work.bad_rows[-1:]):
                return
            slack *= 1 if cells.complete else 8

    def describe(self) -> str:
        return f"{super().describe()}, bytes {self.start:,} to {self.stop:,}"

    def mend(self, previous: ScanResult, scan: ScanResult) -> Piece | None:
        begin = self.start if self.segments[0].first_line else previous.end
        if scan.begin == begin and scan.complete:
            return None
        (extent,) = self.parts
        assert isinstance(extent, Extent)
        end = max(begin, extent.start + extent.size)
        if scan.begin == begin:
            end = min(self.stop + 8 * max(end - self.stop, SLACK_BYTES), self.end)
        return replace(self, parts=[Extent(extent.file, begin, end - begin)], offset=begin, start=begin)


@keyword_record
class CsvRecords(_CsvPiece):
    """Whole records: a part for each segment, all in one dialect. Small files share a batch this way."""

    def batches(self, work: Work) -> Iterator[Batch]:
        settings = self.dialect.native()
        if len(self.parts) == 1:
            data = read(self.parts)
            cells = native.Cells(data, settings, 0, len(data), len(data), True)
            work.scan = ScanResult([cells.line_breaks])
        else:
            data, lines = self._join([read([part]) for part in self.parts])
            cells = native.Cells(data, settings, 0, len(data), len(data), True)
            work.scan = ScanResult(lines)
        yield self._batch(data, 0, cells, 0, work)

    def _join(self, files: list[native.Bytes]) -> tuple[native.Bytes, list[int]]:
        """Each file is scanned alone first, so that a quote left open in one cannot be closed by the next."""
        settings = self.dialect.native()
        parts: list[bytes | memoryview] = []
        lines = [0] * len(files)
        for index, data in enumerate(files):
            cells = native.Cells(data, settings, 0, len(data), len(data), True)
            view = memoryview(data)
            parts.append(view)
            lines[index] = cells.line_breaks
            if any(bad.damage in _FATAL for bad in cells.bad_records[-1:]):
                lines[index] += 1
                break
            if (last := bytes(view[-1:])) not in (b"\n", b""):
                parts.append(b"\n")
                lines[index] += last != b"\r"
        return native.padded(parts), lines
