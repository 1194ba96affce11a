"""How brewers read CrateDB's answers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from brewery.connectors.sql.pieces import PythonValues
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.record import keyword_record
from brewery.schema import STR, Type

_CALENDAR_MS = range(-62_135_596_800_000, 253_402_300_800_000)
"""The years 1 to 9999."""


@keyword_record
class CratedbRows(PythonValues):
    """The whole answer to a FETCH."""

    has_nested_numerics: bool = False
    """Whether an array or object may hold a number with more digits than a float."""

    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        rows = self._rows()
        return [self._sample(row[index] for row in rows) for index in indexes]

    def _decode(self) -> Batch:
        rows = self._rows()
        columns = zip(self.columns.items(), zip(*rows, strict=True), strict=True)
        return Batch({name: self._column(values, type) for (name, type), values in columns}, len(rows))

    def _rows(self) -> list[Sequence[Any]]:
        parse = _exact if self.has_nested_numerics else None
        rows: list[Sequence[Any]] = json.loads(self.data, parse_float=parse)["rows"]
        return rows

    def _column(self, values: Sequence[Any], type: Type) -> LazyColumn:
        if not type.is_time:
            return super()._column(values, type)
        milliseconds = pl.Series(values, dtype=pl.Int64)
        times = milliseconds.cast(pl.Datetime("ms"))
        usual = milliseconds.is_between(_CALENDAR_MS[0], _CALENDAR_MS[-1])
        if usual.all():
            return LazyColumn(type, times.cast(type.dtype))
        texts = times.set(~usual.fill_null(True), None).cast(type.dtype).cast(pl.String)
        return LazyColumn(STR, texts.fill_null(milliseconds.cast(pl.String) + " ms from 1970"))  # These are bad rows.

    def _text(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _exact(text: str) -> float | str:
    """A number that no float holds becomes a JSON string, from which CrateDB also loads it unchanged."""
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else text
