"""The Parquet destination: brewers encode row groups, and the writer joins them under one footer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from pydantic import Field

from brewery.connectors.base import Brew, Folders, Load, Writer
from brewery.connectors.files.outputs import probe_output
from brewery.connectors.files.source import FileConnection
from brewery.connectors.files.writer import Rewriter, old_file, require_distinct_names
from brewery.connectors.parquet.appending import columns_for, old_rows
from brewery.connectors.parquet.coded import HeldRows
from brewery.connectors.parquet.encoder import Compression, EncodedRows, ParquetEncoder, split_group
from brewery.connectors.parquet.file import ParquetFile
from brewery.connectors.parquet.file_schema import paths_of
from brewery.connectors.parquet.footer import MAGIC, Chunk, FileField, encode_group, ending
from brewery.connectors.parquet.new_schema import new_footer
from brewery.connectors.parquet.thrift import get
from brewery.connectors.parquet.waiting import encoded
from brewery.connectors.partitions.destination import FolderDestination
from brewery.connectors.partitions.shares import Share
from brewery.errors import DataError, JobError, Place
from brewery.ops.work import Work
from brewery.piece import BATCH_BYTES, Extent, File, Piece, ScanResult, cut, read
from brewery.schema import Schema, Type
from brewery.storage.existing import Existing
from brewery.storage.spool import Spool

if TYPE_CHECKING:
    from brewery.connectors.partitions.writer import PartFormat

_SCHEMA_KEYS = (b"pandas", b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema")
"""Other programs describe the columns under these keys, and would go on reading them as they were."""


class ParquetWriteOptions(FileConnection):
    compression: Compression = Field("snappy", description="How the pages are compressed.")


class ParquetDestination(FolderDestination):
    """One file, or a folder of partitions. Columns keep their types, so uncast CSV columns are strings."""

    file_format = "Parquet"
    connection: ParquetWriteOptions = Field(default_factory=ParquetWriteOptions)

    def _open_file(self, schema: Schema, folders: Folders) -> Writer:
        with ExitStack() as cleanup:
            writer = ParquetWriter(self.load, folders, self.connection)
            cleanup.callback(writer.close)
            writer.start(schema, self.connection.compression)
            cleanup.pop_all()
            return writer

    def _probe_file(self, schema: Schema | None, folders: Folders) -> None:
        existing = probe_output(self.load, folders, self.connection)
        old = _inspect(existing, old_file(existing, self.load), schema)
        if schema is not None:
            columns_for(schema, old, evolve=self.load.evolve)

    def has_rows(self, folders: Folders) -> bool:
        if (is_filled := super().has_rows(folders)) and not self.load.partition_by:
            existing = self._existing(folders)
            with suppress(DataError):  # A file that is not Parquet may hold anything.
                file = _inspect(existing, existing.file, None)
                return bool(file and any(group.rows for group in file.footer.groups))
        return is_filled

    def column_types(self, folders: Folders) -> dict[str, Type]:
        if self.load.partition_by:
            existing = None if self.load.mode == "replace" else self._dataset(self._folder(folders)).latest_file()
            file = existing and _inspect(existing, existing.file, None)
        else:
            existing = probe_output(self.load, folders, self.connection)
            file = _inspect(existing, old_file(existing, self.load), None)
        return {field.name: field.type for field in file.fields} if file else {}

    def _part_format(self, schema: Schema, label: str, example: Existing | None) -> PartFormat:
        from brewery.connectors.parquet.partitions import ParquetFormat

        _require_plain_name(bool(self._compression()[1]), label)
        require_distinct_names(schema, label)
        old = _inspect(example, example.file, schema) if example else None
        fields, sources, changes = columns_for(schema, old, evolve=self.load.evolve)
        footer = new_footer(fields)
        encoder = ParquetEncoder(label, self.connection.compression, fields, paths_of(footer), sources)
        return ParquetFormat(encoder, footer, changes)


class ParquetWriter(Rewriter):
    """Row groups go straight to the file, until rows come that are not yet encoded. From then on all must wait."""

    encoder: ParquetEncoder

    def __init__(self, load: Load, folders: Folders, connection: FileConnection) -> None:
        super().__init__(load, folders, connection)
        self._evolve = load.evolve
        self._spool = Spool()
        self._waiting: list[Share] = []
        self._groups: list[bytes] = []
        self._size = self._rows = 0
        self.framing, self.split = self, split_group

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def start(self, schema: Schema, compression: Compression) -> None:
        old = self._old_file = _inspect(self._output.existing, self._old, schema)
        fields, sources, changes = self._columns = columns_for(schema, old, evolve=self._evolve)
        self._keeps_pages = bool(old and fields == old.fields)
        if old and self._keeps_pages:
            self._footer = old.footer.struct
        else:
            metadata = get(old.footer.struct, FileField.METADATA, []) if old else []
            kept = [pair for pair in metadata if not (changes and get(pair, 1) in _SCHEMA_KEYS)]
            self._footer = new_footer(fields, kept)
        self.notes = [change.note(self._output.label) for change in changes]
        self.encoder = ParquetEncoder(self._output.label, compression, fields, paths_of(self._footer), sources)

    def write_part(self, description: bytes, data: memoryview, placed_bytes: int) -> None:
        self._begin_once()
        if description:
            self._add(EncodedRows.unpack(description))
        self._put(data)
        self._size += placed_bytes

    def finish(self, brew: Brew) -> None:
        self._begin_once()
        waiting, self._waiting = self._waiting, []
        for group in encoded(waiting, self.encoder, brew):
            self._add(group)
        self._spool.close()

    def close(self) -> None:
        self._spool.close()
        super().close()

    def _begin(self) -> None:
        if self._old_file and self._keeps_pages:
            self._carry_over(self._old_file)
            return
        self._put(MAGIC)
        if self._old_file:
            self._encode_again(self._old_file)

    def _carry_over(self, old: ParquetFile) -> None:
        """The old pages stay where they are, so all that the old footer says of them still holds."""
        for start in range(0, old.content.size, BATCH_BYTES):
            self._put(memoryview(read([cut(old.content, start, start + BATCH_BYTES)])))
        self._groups = [group.encoded for group in old.footer.groups]
        self._rows = sum(group.rows for group in old.footer.groups)

    def _encode_again(self, old: ParquetFile) -> None:
        if not self._columns.changes:
            self.notes = [f"{old.label}: the old rows were encoded again, to store them as the new ones are stored"]
        for frame in old_rows(old, self._columns):
            self._add(self.encoder.encode_group(HeldRows(frame)))

    def _write(self, data: memoryview) -> None:
        message = EncodedRows.unpack(data)
        self.extra_bytes -= len(data)
        if message.chunks and not self._waiting:
            self._add(message)
        else:
            self._waiting.append(Share(self._spool.add([message.data]), message.rows, message.chunks))

    def _end(self) -> None:
        self.finish(_without_brewers)
        self._put(ending(self._footer, self._groups, self._rows))

    def _add(self, group: EncodedRows) -> None:
        self._groups.append(encode_group(group.rows, [Chunk(*chunk).moved(self._size) for chunk in group.chunks]))
        self._rows += group.rows
        self._put(group.data)
        self.extra_bytes += len(group.data)

    def _put(self, data: bytes | memoryview) -> None:
        self._output.write(data)
        self._size += len(data)


def _without_brewers(pieces: Iterable[Piece]) -> Iterator[ScanResult]:
    for piece in pieces:
        list(piece.batches(work := Work()))
        yield work.scan


def _inspect(existing: Existing, old: File | None, schema: Schema | None) -> ParquetFile | None:
    """Raise if the rows cannot be written there, and return the file that they are appended to, if any."""
    _require_plain_name(bool(existing.codec), existing.label)
    require_distinct_names(schema or {}, existing.label)
    return ParquetFile(existing.label, Extent(old, 0, old.size)) if old else None


def _require_plain_name(names_codec: bool, label: str) -> None:
    if names_codec:
        hint = "Name it `.parquet`, and set `connection.compression`."
        raise JobError("Parquet is compressed within, not as a whole", Place(label), hint)
