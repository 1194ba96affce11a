"""Batches to Parquet. This runs in brewers, so it must stay free of pydantic."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Literal

from brewery import casts
from brewery.errors import DataError, Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.emit import Encoder
from brewery.record import record

Compression = Literal["snappy", "zstd", "gzip", "lz4", "brotli", "uncompressed"]


@record
class ParquetEncoder(Encoder):
    """Each batch becomes a whole file of one row group, from which the writer takes the pages."""

    label: str
    compression: Compression
    dtypes: Mapping[str, pl.DataType] | None = None
    """The columns of the file that is appended to."""

    def encode(self, batch: Batch) -> memoryview:
        return self.encode_frame(batch.to_polars())

    def encode_frame(self, frame: pl.DataFrame) -> memoryview:
        if self.dtypes:
            frame = pl.DataFrame(
                [
                    self._fitted(frame.get_column(name).alias(""), name, dtype).alias(name)
                    for name, dtype in self.dtypes.items()
                ]
            )
        out = io.BytesIO()
        try:
            frame.rechunk().write_parquet(out, compression=self.compression, row_group_size=max(frame.height, 1))
        except pl.exceptions.PolarsError as error:
            raise DataError(f"cannot write as Parquet: {str(error).splitlines()[0]}", Place(self.label)) from None
        return out.getbuffer()

    def _fitted(self, values: pl.Series, name: str, dtype: pl.DataType) -> pl.Series:
        if values.dtype == dtype:
            return values
        fitted = values.cast(dtype, strict=False)
        changed = values.filter(fitted.cast(values.dtype, strict=False).ne_missing(values))
        if len(changed):
            text = casts.to_text(casts.from_polars(changed), casts.type_of(values.dtype))[0]
            message = f"cannot append: the file has this column as {dtype}, which cannot hold {shorten(text)}"
            raise UnfitValue(message, Place(self.label, column=name))
        return fitted
