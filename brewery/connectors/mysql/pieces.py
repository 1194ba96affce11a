"""How brewers read the rows of MySQL's text protocol. Parsing them is most of the cost of reading."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brewery.connectors.sql.pieces import PackedRows
from brewery.errors import DataError, Place
from brewery.record import keyword_record

_NULL = 251
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}
"""A value starts with its length or, if that is large, with one of these and then its length."""


@keyword_record
class MysqlRows(PackedRows):
    """Each row is the payload of its packet."""

    is_text: Sequence[bool]
    """For each column. The others hold raw bytes."""

    def _rows(self) -> list[Sequence[Any]]:
        try:
            return list(map(self._values, super()._rows()))
        except UnicodeDecodeError as error:
            hint = "Read it with a query that casts the column to BINARY."
            raise DataError(f"the text {error.object[:80]!r} is not UTF-8", Place(self.describe()), hint) from None

    def _values(self, payload: Any) -> list[str | bytes | None]:
        values: list[str | bytes | None] = []
        end = 0
        for is_text in self.is_text:
            start, length = end + 1, payload[end]
            if length == _NULL:
                values.append(None)
                end = start
                continue
            if length > _NULL:
                start += _LENGTH_BYTES[length]
                length = int.from_bytes(payload[end + 1 : start], "little")
            end = start + length
            values.append(payload[start:end].decode() if is_text else payload[start:end])
        return values

    def _text(self, value: Any) -> str:
        """Outside binary columns, only a BIT comes as bytes."""
        return str(int.from_bytes(value)) if isinstance(value, bytes) else value
