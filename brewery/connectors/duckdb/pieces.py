"""How brewers read the Parquet that DuckDB has written, and write the Parquet that it will read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brewery.connectors.parquet.encoder import ParquetEncoder
from brewery.connectors.sql.encoders import SqlEncoder
from brewery.connectors.sql.pieces import SqlPiece
from brewery.connectors.sql.typed import TableType
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.record import record
from brewery.schema import JSON, STR, casts


class DuckdbRows(SqlPiece):
    """A Parquet file whose columns are named by their places."""

    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        frame = pl.read_parquet(self.data)
        return [list(filter(None, frame.to_series(index))) for index in indexes]

    def _decode(self) -> Batch:
        frame = pl.read_parquet(self.data, parallel="none")
        columns = {
            name: LazyColumn(STR if type == JSON else type, casts.from_polars(values).cast(type.dtype))
            for values, (name, type) in zip(frame, self.columns.items(), strict=True)
        }
        return Batch(columns, frame.height)


@record
class RowGroups(SqlEncoder):
    """Makes a row group of each batch."""

    sends_wide = True
    types: Sequence[TableType]
    parquet: ParquetEncoder

    def _fitted(self, batch: Batch) -> Batch:
        pairs = zip(self.fits, self.types, strict=True)
        return batch.with_columns({fit.name: type.fitted(batch, fit, self.table) for fit, type in pairs})

    def _encode(self, batch: Batch) -> Any:
        names = (field.name for field in self.parquet.fields)
        renamed = batch.with_columns(dict(zip(names, batch.columns.values(), strict=True)))
        return self.parquet.encode_group(self.parquet.encode(renamed)).pack()
