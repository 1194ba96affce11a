"""How brewers read the columns that SQLite has written as JSON arrays."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal

import msgpack

from brewery.connectors.sql.pieces import PythonValues
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.record import keyword_record
from brewery.schema import INT, STR, Type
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
        if form in ("numbers", "mixed"):
            return self._column(_values(runs, form), type)
        items, _ = Json(pl.Series([array for array, _ in runs])).items()
        if form == "texts":
            return LazyColumn(STR, items.read(STR))
        return LazyColumn(type, items.read(INT).cast(type.dtype))


def _values(runs: Sequence[Run], form: Form) -> list[Any]:
    listed = chain.from_iterable(values for _, values in runs)
    if form == "numbers":
        return list(listed)
    return [next(listed, None) if text is None else text for array, _ in runs for text in json.loads(array)]
