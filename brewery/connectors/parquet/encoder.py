"""Encodes rows as Parquet row groups. This runs in brewers, so it must stay free of pydantic.

A task gathers its rows until they fill a row group. If it ends with too few, it sends them on as they are, and the
writer later has a brewer encode them together with those of the tasks around it.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from brewery.connectors.evolution import WIDENING_HINT
from brewery.connectors.parquet.fields import Field, Physical
from brewery.connectors.parquet.footer import AboutField, Chunk, ChunkField, read_footer
from brewery.connectors.parquet.pages import without_lengths
from brewery.connectors.parquet.storing import no_values, store, with_maps
from brewery.connectors.parquet.thrift import BINARY, I32, I64, LIST, Items, Struct, get
from brewery.errors import DataError, Place, UnfitValue
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.emit import GatheringEncoder
from brewery.ops.work import OutputBlock, Work
from brewery.piece import Part, Piece, ScanResult, pack_message, read, read_message, size_of
from brewery.record import keyword_record, record
from brewery.schema import title

Compression = Literal["snappy", "zstd", "gzip", "lz4", "brotli", "uncompressed"]

GROUP_ROWS = 122_880
GROUP_BYTES = 32 << 20
"""Wide rows fill a group once they take this much memory."""
_PREFIX_BYTES = 8
"""Each message of an Arrow stream starts with a mark and a size. A stream is its schema, batches, and a bare prefix."""
_UNORDERED = ("INT96", "INTERVAL", "GEOMETRY", "GEOGRAPHY")
_WIDEN = "To store it in a wider type, cast the column."


class EncodedRows(NamedTuple):
    """The message for the writer."""

    rows: int
    data: bytes
    """The pages of a row group, or else the rows in Arrow's format."""
    chunks: Sequence[Chunk] = ()
    """For a row group. Their offsets count from the start of `data`."""


def split_group(message: memoryview) -> tuple[bytes, memoryview] | None:
    """Return a row group's message without its pages, and the pages. Rows that are not yet encoded have none."""
    group = read_message(EncodedRows, message)
    return (pack_message(group._replace(data=b"")), memoryview(group.data)) if group.chunks else None


def fullness(rows: int, size_bytes: float) -> float:
    """How many row groups these rows would fill."""
    return max(rows / GROUP_ROWS, size_bytes / GROUP_BYTES)


def unencoded(frame: pl.DataFrame) -> bytes:
    """The rows as an Arrow stream, for `FewRows`."""
    return frame.rechunk().write_ipc_stream(None).getvalue()


@record
class ParquetEncoder(GatheringEncoder):
    task_scale = 8
    label: str
    compression: Compression
    fields: Sequence[Field]
    paths: Sequence[Sequence[bytes]]
    """Those of the leaves, as the file's schema has them."""
    sources: Sequence[str | None] | None = None
    """For an append: the column that fills each field, or None if it stays missing. Otherwise they go by name."""

    def encode(self, batch: Batch) -> pl.DataFrame:
        names, columns, appends = {title(name): name for name in batch.columns}, [], self.sources is not None
        for place, field in enumerate(self.fields):
            name = self.sources[place] if self.sources else names[field.name]
            if name is None:
                columns.append(no_values(field, batch.height).alias(str(place)))
                continue
            try:
                columns.append(store(batch[name], batch.columns[name].type, field).alias(str(place)))
            except ValueError as error:
                lead = "cannot append: the file has this column as" if appends else "its source stored it as"
                where = Place(self.label, column=field.name)
                raise UnfitValue(f"{lead} {error}", where, WIDENING_HINT if appends else _WIDEN) from None
        return pl.DataFrame(columns)

    def release(self, held: list[pl.DataFrame], *, is_last: bool) -> Iterator[tuple[bytes, int]]:
        return ((pack_message(group), group.rows) for group in self.take_groups(held, is_last=is_last))

    def take_groups(self, held: list[pl.DataFrame], *, is_last: bool) -> Iterator[EncodedRows]:
        """Half a group's rows are always kept back, so that the task's last group is not a small one."""
        full = fullness(sum(map(len, held)), sum(frame.estimated_size() for frame in held))
        if full < 1.5 and not is_last:
            return
        rest = pl.concat(held)
        size = max(round(len(rest) / full), 1)
        while 2 * len(rest) >= 3 * size:
            yield self.encode_group(rest[:size])
            rest = rest[size:]
        held[:] = [rest]
        if is_last and 2 * len(rest) >= size:
            yield self.encode_group(rest)
        elif is_last:
            yield EncodedRows(len(rest), unencoded(rest))

    def encode_group(self, frame: pl.DataFrame) -> EncodedRows:
        """The frame has the values as `store` gives them. Columns with fixed bytes are left uncompressed."""
        columns = [with_maps(values, field) for values, field in zip(frame, self.fields, strict=True)]
        are_fixed = [any(map(_fixed_size, field.leaves())) for field in self.fields]
        written = {
            kind: self._written([each for each, own in zip(columns, are_fixed, strict=True) if own == kind], kind)
            for kind in set(are_fixed)
        }
        pages: list[bytes | memoryview] = []
        chunks, paths, size = list[Chunk](), iter(self.paths), 0
        for field, is_fixed in zip(self.fields, are_fixed, strict=True):
            for leaf, levels in zip(field.leaves(), field.levels(), strict=True):
                about, data = next(written[is_fixed])
                if length := _fixed_size(leaf):
                    data = _resized(about, without_lengths(bytes(data), length, levels))
                if leaf.kind in _UNORDERED or leaf.is_raw_decimal or (length and leaf.kind != "UUID"):
                    about.pop(AboutField.STATISTICS, None)
                about[AboutField.TYPE] = I32, leaf.physical
                about[AboutField.PATH] = LIST, Items(BINARY, list(next(paths)))
                chunk = Chunk.of(about)
                chunks.append(chunk.moved(size - chunk.start))
                pages.append(data)
                size += len(data)
        return EncodedRows(len(frame), b"".join(pages), chunks)

    def _written(self, columns: list[pl.Series], is_plain: bool) -> Iterator[tuple[Struct, bytes | memoryview]]:
        """The description and the pages of each leaf."""
        out, frame = io.BytesIO(), pl.DataFrame(columns).rechunk()
        try:
            frame.write_parquet(
                out, compression="uncompressed" if is_plain else self.compression, row_group_size=len(frame)
            )
        except pl.exceptions.PolarsError as error:
            raise DataError(f"cannot write as Parquet: {str(error).splitlines()[0]}", Place(self.label)) from None
        file = out.getbuffer()
        (group,) = read_footer(file, is_lazy=False).groups
        for found in group.found_chunks:
            assert isinstance(found, dict)
            about = get(found, ChunkField.ABOUT)
            start = get(about, AboutField.DICTIONARY_OFFSET) or get(about, AboutField.DATA_OFFSET)
            yield about, file[start : start + get(about, AboutField.STORED_BYTES)]


@keyword_record
class FewRows(Piece):
    """The rows of several tasks, which make one row group. Each part is `unencoded`."""

    encoder: ParquetEncoder

    def batches(self, work: Work) -> Iterator[Batch]:
        work.scan = ScanResult(findings=pack_message(self.encoder.encode_group(_joined(self.parts))))
        return iter(())


@keyword_record
class FewRowsOfFiles(Piece):
    """As `FewRows`, for several row groups. They are emitted as a block, with the size and the chunks of each."""

    encoder: ParquetEncoder
    part_counts: Sequence[int]

    def batches(self, work: Work) -> Iterator[Batch]:
        parts = iter(self.parts)
        groups = [self.encoder.encode_group(_joined(list(islice(parts, count)))) for count in self.part_counts]
        description = pack_message(tuple((len(group.data), group.rows, group.chunks) for group in groups))
        work.emit_block(OutputBlock(b"".join(group.data for group in groups), description), 0)
        return iter(())


def _joined(parts: Sequence[Part]) -> pl.DataFrame:
    """The streams are joined into one, since each call to Polars costs as much as reading thousands of rows."""
    data, batches, start = memoryview(read(parts)), [], 0
    schema_bytes = _PREFIX_BYTES + int.from_bytes(data[4:_PREFIX_BYTES], "little")
    for size in map(size_of, parts):
        batches.append(data[start + schema_bytes : start + size - _PREFIX_BYTES])
        start += size
    return pl.read_ipc_stream(b"".join([data[:schema_bytes], *batches, data[-_PREFIX_BYTES:]]))


def _fixed_size(leaf: Field) -> int:
    """The size of each value, if Polars gets the values as byte strings and the file has them as fixed bytes."""
    if leaf.physical == Physical.INT96:
        return 12
    return 0 if leaf.kind == "FLOAT16" or (leaf.kind == "DECIMAL" and not leaf.is_raw_decimal) else leaf.length


def _resized(about: Struct, pages: Sequence[bytes]) -> bytes:
    """Make a chunk's description fit its new pages, and join them."""
    about[AboutField.PLAIN_BYTES] = about[AboutField.STORED_BYTES] = I64, sum(map(len, pages))
    about.pop(AboutField.SIZES, None)
    if start := get(about, AboutField.DICTIONARY_OFFSET):
        about[AboutField.DATA_OFFSET] = I64, start + len(pages[0])
    return b"".join(pages)
