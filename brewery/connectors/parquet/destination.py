"""The Parquet destination: brewers encode row groups, and the writer joins them under one footer."""

from __future__ import annotations

from contextlib import ExitStack

from pydantic import Field

from brewery.connectors.base import Folders, Writer
from brewery.connectors.files.outputs import probe_output
from brewery.connectors.files.source import FileConnection
from brewery.connectors.files.writer import FileDestination, Rewriter, old_file, require_distinct_names
from brewery.connectors.parquet import thrift
from brewery.connectors.parquet.appending import Append, plan_append
from brewery.connectors.parquet.encoder import Compression, ParquetEncoder
from brewery.connectors.parquet.file import ParquetFile
from brewery.connectors.parquet.footer import (
    MAGIC,
    ChunkField,
    FileField,
    GroupField,
    ending,
    moved,
    read_footer,
    span_of,
)
from brewery.connectors.parquet.thrift import Struct, get
from brewery.errors import JobError, Place
from brewery.lazy import pl
from brewery.piece import BATCH_BYTES, Extent, File, cut, read
from brewery.schema import Schema, casts, title
from brewery.storage.existing import Existing


class ParquetWriteOptions(FileConnection):
    compression: Compression = Field("snappy", description="How the pages are compressed.")


class ParquetDestination(FileDestination):
    """One file. Columns keep their types, so uncast CSV columns are strings."""

    file_format = "Parquet"
    connection: ParquetWriteOptions = Field(default_factory=ParquetWriteOptions)

    def open(self, schema: Schema, folders: Folders) -> Writer:
        with ExitStack() as cleanup:
            writer = ParquetWriter(self.load, folders, self.connection.base_path)
            cleanup.callback(writer.close)
            writer.start(schema, self.connection.compression)
            cleanup.pop_all()
            return writer

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        existing = probe_output(self.load, folders, self.connection.base_path)
        _inspect(existing, old_file(existing, self.load), schema, self.connection.compression)


class ParquetWriter(Rewriter):
    encoder: ParquetEncoder

    def start(self, schema: Schema, compression: Compression) -> None:
        self._schema = schema
        self._append = _inspect(self._output.existing, self._old, schema, compression)
        self.encoder = self._append.encoder if self._append else ParquetEncoder(self._output.label, compression)
        self._footer: Struct | None = None
        self._groups: list[bytes] = []
        self._size = self._rows = 0

    def _begin(self) -> None:
        if not (self._old and self._append):
            self._put(MAGIC)
        elif self._append.keeps_pages:
            self._carry_over(Extent(self._old, 0, self._old.size))
        else:
            self._encode_again(self._append.file)

    def _carry_over(self, old: Extent) -> None:
        footer, size = read_footer(old)
        # The old pages stay where they are, so all that the old footer says of them still holds.
        for start in range(0, size, BATCH_BYTES):
            self._put(memoryview(read([cut(old, start, min(start + BATCH_BYTES, size))])))
        self._footer = footer
        for group in get(footer, FileField.GROUPS):
            self._enter(group)

    def _write(self, data: memoryview) -> None:
        footer, _ = read_footer(data)
        self._footer = self._footer or footer
        for group in get(footer, FileField.GROUPS):
            spans = [span_of(get(chunk, ChunkField.ABOUT)) for chunk in get(group, GroupField.CHUNKS)]
            start, stop = min(spans)[0], sum(max(spans))
            self._enter(moved(group, self._size - start))
            self._put(data[start:stop])

    def _end(self) -> None:
        self._put(ending(self._footer or self._empty_footer(), self._groups, self._rows))

    def _encode_again(self, file: ParquetFile) -> None:
        self.notes = [f"{file.label}: the old rows were encoded again, to store them as the new ones are stored"]
        self._put(MAGIC)
        for piece in file.pieces(BATCH_BYTES, {}):
            frame = pl.DataFrame({name: column() for name, column in piece.columns().items()})
            self._write(self.encoder.encode_frame(frame))

    def _empty_footer(self) -> Struct:
        """The footer for a run with no rows. Only such a run makes the writer load Polars."""
        dtypes = self.encoder.dtypes or {
            title(name): casts.to_polars(pl.Series(dtype=column.type.dtype), column.type).dtype
            for name, column in self._schema.items()
        }
        return read_footer(self.encoder.encode_frame(pl.DataFrame(schema=dtypes)))[0]

    def _enter(self, group: Struct) -> None:
        self._groups.append(thrift.encode(group))
        self._rows += get(group, GroupField.ROWS)

    def _put(self, data: bytes | memoryview) -> None:
        self._output.write(data)
        self._size += len(data)


def _inspect(existing: Existing, old: File | None, schema: Schema | None, compression: Compression) -> Append | None:
    """Raise if the rows cannot be written there, and return how to append them if there is an old file."""
    if existing.codec:
        hint = "Name it `.parquet`, and set `connection.compression`."
        raise JobError("Parquet is compressed within, not as a whole", Place(existing.label), hint)
    require_distinct_names(schema or {}, existing.label)
    return plan_append(ParquetFile(existing.label, Extent(old, 0, old.size)), schema, compression) if old else None
