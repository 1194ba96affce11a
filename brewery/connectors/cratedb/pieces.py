"""How brewers read CrateDB's answers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from brewery.connectors.sql.pieces import PackedRows
from brewery.lazy import pl
from brewery.ops.batch import Slot
from brewery.record import keyword_record
from brewery.schema import STR, Type

_CALENDAR_MS = range(-62_135_596_800_000, 253_402_300_800_000)
"""The years 1 to 9999."""


@keyword_record
class JsonRows(PackedRows):
    """The whole answer to a FETCH."""

    def _rows(self) -> list[Sequence[Any]]:
        rows: list[Sequence[Any]] = json.loads(self.data)["rows"]
        return rows

    def _slot(self, values: Sequence[Any], type: Type) -> Slot:
        if type.kind not in ("date", "datetime"):
            return super()._slot(values, type)
        milliseconds = pl.Series(values, dtype=pl.Int64)
        times = milliseconds.cast(pl.Datetime("ms"))
        usual = milliseconds.is_between(_CALENDAR_MS[0], _CALENDAR_MS[-1])
        if usual.all():
            return Slot(type, times.cast(type.dtype))
        texts = times.set(~usual.fill_null(True), None).cast(type.dtype).cast(pl.String)
        return Slot(STR, texts.fill_null(milliseconds.cast(pl.String) + " ms from 1970"))  # These will be bad rows.

    def _text(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
