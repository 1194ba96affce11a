"""The reader of JSON Lines. It serves any source that can put its records in a file, one object on each line."""

from __future__ import annotations

import json
import pickle
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import tee

from brewery import native
from brewery.connectors.base import Brew, SparseRecords
from brewery.connectors.files.lines import Texts
from brewery.connectors.files.readers import FileReader, Form
from brewery.connectors.json.columns import settle_columns, why_text
from brewery.connectors.json.pieces import (
    CommonKeys,
    FoundKeys,
    JsonCommonKeys,
    JsonKeys,
    JsonRows,
    KeyColumn,
    Keys,
    Path,
)
from brewery.errors import DataError, Place, shorten
from brewery.native._codec import Holds, JsonLines
from brewery.piece import BATCH_BYTES, Extent, File, Piece, packed, read_message
from brewery.schema import HIDDEN_MARK, MAX_COLUMNS, STR, Column, Sample, title

_CELLS_PER_PIECE = 2 << 20
_SHOWN_NOTES = 10


class JsonLinesReader(FileReader):
    """`unit` is what messages call a line. `schema` is set by `infer_schema`.

    Records without any keys give no columns, which is an error unless `fallback` names some.
    """

    rereadable = True

    def __init__(
        self,
        files: Sequence[tuple[str, File | Extent]],
        unit: str = "line",
        fallback: Sequence[str] = (),
        *,
        keeps_records: bool = False,
    ) -> None:
        texts = [(label, file if isinstance(file, Extent) else Extent(file, 0, file.size)) for label, file in files]
        self.keeps_records = keeps_records
        self._label, self._labels = files[0][0], {label for label, _ in files}
        self._places = {(text.file, text.start): place for place, (_, text) in enumerate(texts) if text.size}
        self._texts = Texts(texts, unit)
        self.size_bytes = self._texts.size_bytes
        self._unit = unit
        self._fallback = fallback
        self._keys: dict[Path, int] = {}
        self._firsts: dict[Path, tuple[int, int]] = {}
        """Where each key first has a value: which text, and how far into it."""
        self._first_fault: DataError | None = None
        self._row_bytes = BATCH_BYTES
        """The average size of a row, in the part of the input that has the shortest rows."""
        self._columns: dict[str, KeyColumn] = {}

    def expect(self, keys: Mapping[Path, int]) -> None:
        """Before `infer_schema`: count these keys as found, with these kinds of value."""
        self._keys.update(keys)

    def form_of(self, label: str) -> Form | None:
        return {"keys": list(self._keys.items())} if self.keeps_records and label in self._labels else None

    def infer_schema(self, brew: Brew) -> None:
        sent, kept = tee(self._texts.pieces(JsonKeys(unit=self._unit), BATCH_BYTES))
        place = offset = line = 0
        for scan, piece in zip(brew(sent), kept, strict=True):
            found = read_message(FoundKeys, scan.findings)
            for part, segment, count, keys, rows, fault in zip(
                piece.parts, piece.segments, scan.lines, *found, strict=True
            ):
                assert isinstance(part, Extent)
                if segment.first_line:
                    place, offset, line = self._places[part.file, part.start], 0, 1
                self._enter(keys, place, offset, segment.label)
                self._row_bytes = min(self._row_bytes, part.size // rows if rows else BATCH_BYTES)
                if fault and not self._first_fault:
                    where = Place(segment.label, line + fault[0], unit=self._unit)
                    self._first_fault = DataError(fault[1], where, fault[2])
                offset, line = offset + part.size, line + count
        self._settle()

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        # A short line of a wide, sparse input still becomes a cell in every column.
        affordable = max(_CELLS_PER_PIECE // len(self._columns), 1) * self._row_bytes
        batches = self._texts.pieces(self._blank, min(chunk_bytes, affordable))
        if chunk_bytes <= BATCH_BYTES:
            return batches
        return map(
            _joined, packed(batches, lambda piece: piece.size_bytes, 2 * chunk_bytes, chunk_bytes // BATCH_BYTES)
        )

    def spread_sample(self, count: int) -> Piece | None:
        return self._blank.with_parts([self._texts.spread_sample(count)])

    def sparse_records(self) -> SparseRecords | None:
        """An API or a document store gives whole documents, but a file may hold only what has changed."""
        return self if self.keeps_records else None

    def lacked_columns(self, brew: Brew) -> Collection[str]:
        common = {column.path for column in self._columns.values()}
        for scan in brew(self._texts.pieces(JsonCommonKeys(unit=self._unit), BATCH_BYTES)):
            common.intersection_update(*read_message(CommonKeys, scan.findings).paths)
        return [name for name, column in self._columns.items() if column.path not in common]

    def lacked_on(self, label: str, lines: Collection[int]) -> Iterator[tuple[int, Collection[str]]]:
        for line, text in enumerate(self._texts.lines_of(label), 1):
            if line in lines:
                record = json.loads(text, parse_int=str)
                yield line, [name for name, column in self._columns.items() if _lacks(record, column.path)]

    def _enter(self, keys: Keys, place: int, offset: int, label: str) -> None:
        for path, kinds, first_at in keys:
            self._keys[path] = self._keys.get(path, 0) | kinds
            if kinds != Holds.nothing:
                self._firsts.setdefault(path, (place, offset + first_at))
        if len(self._keys) > MAX_COLUMNS:
            message = f"the records have more than {MAX_COLUMNS:,} different keys, which is the limit for columns"
            raise DataError(message, Place(label), "Keys such as ids or dates should be values instead.")

    def _settle(self) -> None:
        keys = self._keys or {(name,): 0 for name in self._fallback}
        if not keys:
            raise self._first_fault or DataError("there are no keys, and so no columns", Place(self._label))
        for name in (path[-1] for path in keys):
            if name.startswith(HIDDEN_MARK) or title(name) != name:
                raise DataError(f"the key {shorten(name)} holds a control character", Place(self._label))
        self._columns = settle_columns(keys)
        self._blank = JsonRows(
            pickled_columns=pickle.dumps(self._columns), unit=self._unit, keeps_records=self.keeps_records
        )
        self.schema = {name: Column(column.type, self._sample(column)) for name, column in self._columns.items()}
        notes = [
            f"column {title(name)!r} holds {what}, so it is read as text"
            for name, column in self._columns.items()
            if (what := why_text(column))
        ]
        if len(notes) > _SHOWN_NOTES:
            notes[_SHOWN_NOTES:] = [f"{len(notes) - _SHOWN_NOTES:,} more such columns are read as text"]
        self.notes = [*self.notes, *notes]

    def _sample(self, column: KeyColumn) -> Sample | None:
        values = cache(partial(self._first_values, column))
        return Sample(values, is_json=not column.kinds & Holds.text) if column.type == STR else None

    def _first_values(self, column: KeyColumn) -> list[str]:
        """Sample a column from where its key first has a value, so that a key that appears late has a sample too."""
        if not column.kinds or column.path not in self._firsts:
            return []
        lines = JsonLines(native.padded([self._texts.sample(*self._firsts[column.path])]), keeps_values=True)
        places = [place for place, (path, _, _) in enumerate(lines.keys()) if path == column.path]
        return [value for place in places for value in lines.values(place).strings(column.kinds) if value]


def _lacks(value: object, path: Path) -> bool:
    """A null in place of an object speaks for all its members."""
    return bool(path) and isinstance(value, dict) and (path[0] not in value or _lacks(value[path[0]], path[1:]))


def _joined(pieces: Sequence[JsonRows]) -> JsonRows:
    """One task of several batches, for ops that do better with more rows."""
    return replace(
        pieces[0],
        parts=[part for piece in pieces for part in piece.parts],
        segments=[segment for piece in pieces for segment in piece.segments],
        size_bytes=sum(piece.size_bytes for piece in pieces),
    )
