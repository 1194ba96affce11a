"""Rows of MySQL's binary protocol, on their way to brewers."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.connectors.mysql.encodings import Encoding
from brewery.connectors.sql.pieces import SqlPiece
from brewery.ops.batch import Batch, LazyColumn
from brewery.record import keyword_record


@keyword_record
class MysqlRows(SqlPiece):
    """Each row is a packet."""

    lengths: bytes
    """The length of each row, as 32 bits."""
    encodings: Sequence[Encoding]

    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        columns = self._columns()
        return [list(filter(None, columns[index].values())) for index in indexes]

    def _decode(self) -> Batch:
        return Batch(dict(zip(self.columns, self._columns(), strict=True)), len(self.lengths) // 4)

    def _columns(self) -> list[LazyColumn]:
        from brewery.connectors.mysql.rows import read_columns

        return list(read_columns(self.data, self.lengths, self.encodings, self.columns.values(), self.describe()))
