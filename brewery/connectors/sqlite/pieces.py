"""How brewers read the columns that SQLite has written as JSON arrays."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal

import msgpack

from brewery import native
from brewery.connectors.sql.pieces import PythonValues
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.record import keyword_record
from brewery.schema import FLOAT, INT, STR, Type, casts
from brewery.schema.json_values import Json

Form = Literal["integers", "texts", "numbers", "mixed"]
"""How a column travels. JSON would round floats and cannot hold blobs, so those come in a list beside the array.

`integers` and `texts` are all in the array, and `numbers` are all in the list. The array of a `mixed` column has its
texts, and a null for each value in the list.
"""
Run = tuple[str, Sequence[Any]]


@keyword_record
class SqliteRows(PythonValues):
    """A msgpack list for each run of rows, with the array and the list of each column."""

    forms: Sequence[Form]

    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        runs = self._runs()
        return [self._sample(_values(runs[index], self.forms[index])) for index in indexes]

    def _decode(self) -> Batch:
        columns = list(map(self._joined, self._runs(), self.forms, self.columns.values()))
        return Batch(dict(zip(self.columns, columns, strict=True)), len(columns[0].values()))

    def _runs(self) -> list[Sequence[Run]]:
        unpacker = msgpack.Unpacker(max_buffer_size=len(self.data))
        unpacker.feed(self.data)
        return list(zip(*unpacker, strict=True))

    def _joined(self, runs: Sequence[Run], form: Form, type: Type) -> LazyColumn:
        if form == "integers":
            values, bad = _integers(runs)
            if bad is None:
                return LazyColumn(type, values.cast(type.dtype))
        if form == "texts":
            items, _ = Json(pl.Series([array for array, _ in runs])).items()
            return LazyColumn(STR, items.read(STR))
        if form == "numbers" and type == FLOAT:
            return LazyColumn(type, pl.Series(_values(runs, form), dtype=pl.Float64, strict=False))
        return self._column(_values(runs, form), type)


def _integers(runs: Sequence[Run]) -> casts.Converted:
    """With one on each line they are CSV, which the codec reads several times faster than JSON."""
    data = native.padded([array[1:-1].replace(",", "\n").encode() + b"\n" for array, _ in runs])
    cells = native.Cells(data, native.Dialect(1, null_values=("null",)).native(), 0, len(data), len(data), True)
    return casts.unpack(cells.read(0, None, casts.notation_of(INT).native()))


def _values(runs: Sequence[Run], form: Form) -> list[Any]:
    listed = chain.from_iterable(values for _, values in runs)
    if form == "numbers":
        return list(listed)
    return [next(listed, None) if text is None else text for array, _ in runs for text in json.loads(array)]
