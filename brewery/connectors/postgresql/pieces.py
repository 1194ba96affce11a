"""How brewers read the text format of COPY, in which `\\N` is NULL and an empty cell is an empty string."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from brewery import native
from brewery.connectors.sql.pieces import SqlPiece
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.piece import read
from brewery.record import keyword_record
from brewery.schema import BOOL, BYTES, JSON, STR, UUID, Type, casts, list_of, nested

ROW_LEAD = b".\t"
"""A first cell for every row, since the scanner would skip a row of empty strings as blank."""
_ESCAPES = {"\\\\": "\\", "\\b": "\b", "\\f": "\f", "\\n": "\n", "\\r": "\r", "\\t": "\t", "\\v": "\v"}
_ITEM = r'(?s)"(?:[^"\\]|\\.)*"|[^{},"]+'
Decode = Callable[["pl.Series"], "pl.Series"]
_DECODERS: Mapping[Type, Decode] = {
    **dict.fromkeys((STR, UUID, JSON), lambda texts: texts),
    BOOL: lambda texts: texts == "t",
    BYTES: lambda texts: texts.str.slice(2).str.decode("hex"),
}
"""For the types in which no value can be bad."""


@keyword_record
class CopyText(SqlPiece):
    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        cells, unescape = self._scan(), partial(re.sub, r"\\.", lambda found: _ESCAPES[found[0]])
        return [[unescape(text) for text in cells.strings(index + 1) if text not in ("", "\\N")] for index in indexes]

    def _scan(self) -> native.Cells:
        data = read(self.parts)
        dialect = native.Dialect(len(self.columns) + 1, delimiter="\t", quote=None)
        cells = native.Cells(data, dialect.native(), 0, len(data), len(data), True)
        if cells.bad_records:
            message = f"a row is longer than {native.MAX_RECORD_BYTES >> 20} MB, or is not UTF-8"
            raise DataError(message, Place(self.describe()))
        return cells

    def _decode(self) -> Batch:
        cells = self._scan()
        columns = {name: self._column(cells, at, type) for at, (name, type) in enumerate(self.columns.items(), 1)}
        return Batch(columns, cells.height)

    def _column(self, cells: native.Cells, column: int, type: Type) -> LazyColumn:
        texts = partial(_texts, cells, column)
        if item := type.item:
            decode = _DECODERS.get(item)
            return LazyColumn(type if decode else list_of(STR), lambda: _items(texts(), decode))
        if decode := _DECODERS.get(type):
            return LazyColumn(type, lambda: decode(texts()))
        if casts.is_native(type):
            values, bad = casts.unpack(cells.read(column, None, casts.notation_of(type).native()))
            if bad is None or texts().filter(bad).null_count() == bad.sum():
                return LazyColumn(type, values)
        return LazyColumn(STR, texts)


def _texts(cells: native.Cells, column: int) -> pl.Series:
    texts = pl.Series(cells.read(column, None, native.Notation("str").native()).values).fill_null("")
    if not texts.str.contains("\\", literal=True).any():
        return texts
    return texts.replace("\\N", None).str.replace_many(_ESCAPES)


def _items(arrays: pl.Series, decode: Decode | None) -> pl.Series:
    """Split arrays of one dimension into lists."""

    def unquoted(items: pl.Series) -> pl.Series:
        bare = items.replace("NULL", None).str.strip_prefix('"').str.strip_suffix('"')
        texts = bare.str.replace_many(["\\\\", '\\"'], ["\\", '"'])
        return decode(texts) if decode else texts

    return nested.with_items(arrays.str.extract_all(_ITEM), unquoted)
