"""Encodes batches as Parquet. This runs in brewers, so it must stay free of pydantic."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Literal, NamedTuple

from brewery.errors import DataError, Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.emit import Encoder
from brewery.record import record
from brewery.schema import casts

Compression = Literal["snappy", "zstd", "gzip", "lz4", "brotli", "uncompressed"]


class Unit(NamedTuple):
    """A column's unit of time, where Polars counts in a finer one. The sizes are in Polars' unit."""

    name: str
    size: int
    stored: pl.DataType | None = None
    """The integers to write, if Polars' own numbers will not do."""
    stored_size: int = 1


@record
class ParquetEncoder(Encoder):
    """Encodes each batch as a whole file of one row group, from which the writer takes the pages."""

    label: str
    compression: Compression
    dtypes: Mapping[str, pl.DataType] | None = None
    """The columns of the file that is appended to."""
    units: Mapping[str, Unit] | None = None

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
        fitted = values
        if values.dtype != dtype:
            fitted = values.cast(dtype, strict=False)
            self._refuse(values.filter(fitted.cast(values.dtype, strict=False).ne_missing(values)), name, str(dtype))
        if not (unit := (self.units or {}).get(name)):
            return fitted
        self._refuse(values.filter(fitted.to_physical() % unit.size != 0), name, f"whole {unit.name}")
        return fitted if unit.stored is None else (fitted.to_physical() // unit.stored_size).cast(unit.stored)

    def _refuse(self, changed: pl.Series, name: str, stored_as: str) -> None:
        if len(changed):
            text = casts.to_text(casts.from_polars(changed), casts.type_of(changed.dtype))[0]
            message = f"cannot append: the file has this column as {stored_as}, which cannot hold {shorten(text)}"
            raise UnfitValue(message, Place(self.label, column=name))
