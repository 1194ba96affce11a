"""How brewers read JSON Lines: once for the keys, and once for their values."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from brewery import native
from brewery.connectors.files.lines import LinePiece, holds_lone_cr, split_lines, too_long, undecodable
from brewery.errors import shorten
from brewery.lazy import pl
from brewery.native._codec import MAX_JSON_DEPTH, BadLine, Flaw, JsonLines
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import BadRow, Work
from brewery.piece import ScanResult, pack_message, read
from brewery.record import keyword_record
from brewery.schema import BOOL, FLOAT, INT, STR, Type
from brewery.schema.json_values import Json

Path = tuple[str, ...]
"""A top-level key, or the key of an object and then the key of one of its members."""

_NOT_LINES = "If the file is one JSON document, not an object on each line, set `connection.lines` to false."
_REASONS = {
    Flaw.syntax: "the JSON is not valid at",
    Flaw.not_object: "a record must be a JSON object, but here is",
    Flaw.text_after: "text follows the object:",
    Flaw.key_twice: "the object has a key twice:",
    Flaw.escape: "an escape stands for no character:",
    Flaw.control: "a control character in a string must be escaped:",
    Flaw.too_deep: f"values are nested more than {MAX_JSON_DEPTH} deep at",
}


class KeyColumn(NamedTuple):
    """Where a column's values come from."""

    path: Path
    kinds: int
    type: Type


Keys = Sequence[tuple[Path, int, int]]
"""As `JsonLines.keys` gives them."""


class FoundKeys(NamedTuple):
    """What the first pass found in a piece. Each field has an item for each part."""

    keys: list[Keys]
    rows: list[int]
    first_bad_rows: list[tuple[int, str, str | None] | None]
    """The line, the reason and the hint."""


class CommonKeys(NamedTuple):
    paths: list[Sequence[Path]]
    """An item for each part that has records."""


@keyword_record
class JsonRows(LinePiece):
    pickled_columns: bytes = b""
    """Each `KeyColumn` by name. With thousands of keys, pickling them anew for each piece would be slow."""
    unit: str = "line"
    keeps_records: bool = False

    def decode(self, data: native.Bytes, origin: int, work: Work) -> tuple[Batch, int]:
        lines = JsonLines(data, keeps_values=True)
        bad_lines = lines.bad_lines
        work.counts["read"] += lines.height + lines.skipped + len(bad_lines)
        work.counts["skipped"] += lines.skipped
        for bad in bad_lines if work.keeps_rejects else bad_lines[:1]:
            work.bad_rows.append(self.reject_row(bad, data, origin))
        # A sparse input has most of its keys in no row of a batch. Those columns share one column of empty cells,
        # which the codec writes without any call to Polars.
        empty = {type: LazyColumn(type, cell=1) for type in (STR, INT, FLOAT, BOOL)}
        key_columns = _unpickled(self.pickled_columns)
        places = {path: place for place, (path, _, _) in enumerate(lines.keys())}

        def values(path: Path, kinds: int, type: Type) -> pl.Series:
            return Json(lines.values(places[path])).read(type, kinds)

        columns = {
            name: LazyColumn(column.type, partial(values, *column)) if column.path in places else empty[column.type]
            for name, column in key_columns.items()
        }
        cells = None if all(column.path in places for column in key_columns.values()) else _empty_cells(lines.height)
        origins = LazyColumn(INT, lambda: pl.Series(lines.lines()) + origin)
        records = LazyColumn(STR, partial(_records, data, lines)) if self.keeps_records else None
        return Batch(columns, lines.height, origins, cells, records=records), lines.line_count

    def reject_row(self, bad: BadLine, data: native.Bytes, origin: int) -> BadRow:
        hint = _NOT_LINES if self.unit == "line" else None
        if bad.flaw == Flaw.too_long:
            return too_long(origin + bad.line, hint)
        view = memoryview(data)
        record = str(view[bad.begin : bad.end], "utf-8", "backslashreplace").removesuffix("\r")
        reason, own_hint = explain(bad, view)
        is_of_document = record.startswith("[") or record.rstrip() == "{"
        return BadRow(origin + bad.line, reason, hint if is_of_document else own_hint, record=record)


@keyword_record
class JsonKeys(JsonRows):
    """The first pass, which gives no rows."""

    def batches(self, work: Work) -> Iterator[Batch]:
        counts, found = [], FoundKeys([], [], [])
        for part in self.parts:
            data = read([part])
            lines = JsonLines(data, keeps_values=False)
            found.first_bad_rows.append(self.reject_row(lines.bad_lines[0], data, 0)[:3] if lines.bad_lines else None)
            counts.append(lines.line_count)
            found.keys.append(lines.keys())
            found.rows.append(lines.height)
        work.scan = ScanResult(counts, findings=pack_message(found))
        return iter(())


@keyword_record
class JsonCommonKeys(JsonRows):
    """A pass that gives no rows, and finds the keys that all records have, if only as null."""

    def batches(self, work: Work) -> Iterator[Batch]:
        counts, found = [], CommonKeys([])
        for part in self.parts:
            lines = JsonLines(read([part]), keeps_values=True)
            counts.append(lines.line_count)
            if lines.height:
                found.paths.append(
                    [
                        path
                        for place, (path, kinds, _) in enumerate(lines.keys())
                        if not pl.Series(lines.values(place).read_text(kinds, False)).has_nulls()
                    ]
                )
        work.scan = ScanResult(counts, findings=pack_message(found))
        return iter(())


@lru_cache(4)
def _unpickled(columns: bytes) -> Mapping[str, KeyColumn]:
    key_columns: Mapping[str, KeyColumn] = pickle.loads(columns)
    return key_columns


def _records(data: native.Bytes, lines: JsonLines) -> pl.Series:
    content = bytes(data)
    return split_lines(data, content, holds_lone_cr(content))["text"].gather(pl.Series(lines.lines()))


def _empty_cells(height: int) -> native.Cells:
    """Rows whose second cell is empty. The first is not, or the scanner would skip them as blank."""
    data = native.padded([b"x,\n" * height])
    return native.Cells(data, native.Dialect(2).native(), 0, len(data), len(data), True)


def explain(bad: BadLine, data: memoryview) -> tuple[str, str | None]:
    """The reason and hint for a bad line. They depend only on its own bytes, and so not on how the input was cut."""
    if bad.flaw == Flaw.encoding:
        return undecodable(data[bad.at])
    if bad.flaw == Flaw.cut_short:
        return "the JSON is cut short", None
    excerpt = shorten(str(data[bad.at : min(bad.at + 200, bad.end)], "utf-8", "replace").removesuffix("\r"), 40)
    hint = "Each object needs a line of its own, ended by LF or CRLF." if bad.flaw == Flaw.text_after else None
    return f"{_REASONS[bad.flaw]} {excerpt}", hint
