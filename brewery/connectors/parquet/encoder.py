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
from brewery.connectors.parquet.coded import CodedText, HeldRows
from brewery.connectors.parquet.encodings import MIN_ROWS, StandIn, stand_in_for
from brewery.connectors.parquet.fields import Field, Physical
from brewery.connectors.parquet.footer import AboutField, Chunk, ChunkField, read_footer
from brewery.connectors.parquet.pages import without_lengths
from brewery.connectors.parquet.statistics import set_bounds
from brewery.connectors.parquet.storing import is_stored_as_held, no_values, store, with_maps
from brewery.connectors.parquet.thrift import BINARY, I32, I64, LIST, Items, Struct, get
from brewery.errors import DataError, Place, UnfitValue
from brewery.lazy import pl
from brewery.ops.arrow_streams import read_streams, write_stream
from brewery.ops.batch import Batch
from brewery.ops.emit import GatheringEncoder
from brewery.ops.work import OutputBlock, Work
from brewery.piece import Piece, ScanResult, pack_message, read_message
from brewery.record import keyword_record, record
from brewery.schema import STR, title

Compression = Literal["snappy", "zstd", "gzip", "lz4", "brotli", "uncompressed"]

GROUP_ROWS = 122_880
GROUP_BYTES = 32 << 20
"""Wide rows fill a group once they take this much memory."""
_SIZE_BYTES = 4
_UNORDERED = ("INT96", "INTERVAL", "GEOMETRY", "GEOGRAPHY")
_WIDEN = "To store it in a wider type, cast the column."


class EncodedRows(NamedTuple):
    """The message for the writer."""

    rows: int
    data: bytes | memoryview
    """The pages of a row group, or else the rows in Arrow's format."""
    chunks: Sequence[Chunk] = ()
    """For a row group. Their offsets count from the start of `data`."""

    def pack(self) -> bytes:
        """The data follows its description as it is, so that `unpack` need not copy it."""
        description = pack_message((self.rows, self.chunks))
        return b"".join([len(description).to_bytes(_SIZE_BYTES), description, self.data])

    @classmethod
    def unpack(cls, message: bytes | memoryview) -> EncodedRows:
        end = _SIZE_BYTES + int.from_bytes(message[:_SIZE_BYTES])
        data = memoryview(message)[end:]
        return read_message(lambda rows, chunks: cls(rows, data, chunks), message[_SIZE_BYTES:end])


class _Settings(NamedTuple):
    """Columns with the same settings are written in one call."""

    compression: Compression
    has_bounds: bool = True


def split_group(message: memoryview) -> tuple[bytes, memoryview] | None:
    """Return a row group's message without its pages, and the pages. Rows that are not yet encoded have none."""
    group = EncodedRows.unpack(message)
    return (group._replace(data=b"").pack(), memoryview(group.data)) if group.chunks else None


def fullness(rows: int, size_bytes: float) -> float:
    """How many row groups these rows would fill."""
    return max(rows / GROUP_ROWS, size_bytes / GROUP_BYTES)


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

    def encode(self, batch: Batch) -> HeldRows:
        return self.stored(batch, codes_text=batch.height >= MIN_ROWS)

    def stored(self, batch: Batch, *, codes_text: bool = False) -> HeldRows:
        """The values as the fields store them."""
        names, columns, texts = {title(name): name for name in batch.columns}, [], {}
        for place, field in enumerate(self.fields):
            name = self.sources[place] if self.sources else names[field.name]
            if name is None:
                values = no_values(field, batch.height)
            elif codes_text and _is_plain_text(batch, name, field) and (coded := CodedText.of(batch, name)):
                values, texts[str(place)] = coded
            else:
                values = self._stored(batch, name, field)
            columns.append(values.alias(str(place)))
        return HeldRows(pl.DataFrame(columns), texts)

    def release(self, held: list[HeldRows], *, is_last: bool) -> Iterator[tuple[bytes, int]]:
        return ((group.pack(), group.rows) for group in self.take_groups(held, is_last=is_last))

    def take_groups(self, held: list[HeldRows], *, is_last: bool) -> Iterator[EncodedRows]:
        """Half a group's rows are always kept back, so that the task's last group is not a small one."""
        full = fullness(sum(len(each.frame) for each in held), sum(each.size_bytes for each in held))
        if full < 1.5 and not is_last:
            return
        rest = HeldRows.concat(held)
        size = max(round(len(rest.frame) / full), 1)
        while 2 * len(rest.frame) >= 3 * size:
            yield self.encode_group(rest.sliced(0, size))
            rest = rest.sliced(size, None)
        held[:] = [rest]
        if is_last and 2 * len(rest.frame) >= size:
            yield self.encode_group(rest)
        elif is_last:
            yield EncodedRows(len(rest.frame), write_stream(rest.decoded()))

    def encode_group(self, rows: HeldRows) -> EncodedRows:
        frame, texts = rows
        columns = [
            self._to_write(values.rechunk(), texts.get(values.name), field)
            for values, field in zip(frame, self.fields, strict=True)
        ]
        written = {
            settings: self._written([values for values, own, _ in columns if own == settings], settings)
            for settings in {settings for _, settings, _ in columns}
        }
        pages: list[bytes | memoryview] = []
        chunks, paths, size = list[Chunk](), iter(self.paths), 0
        for field, (_, settings, stand_in) in zip(self.fields, columns, strict=True):
            for leaf, levels in zip(field.leaves(), field.levels(), strict=True):
                about, data = next(written[settings])
                if length := _fixed_size(leaf):
                    data = _resized(about, without_lengths(bytes(data), length, levels))
                if stand_in and stand_in.bounds:
                    set_bounds(about, *stand_in.bounds)
                if leaf.kind in _UNORDERED or leaf.is_raw_decimal or (length and leaf.kind != "UUID"):
                    about.pop(AboutField.STATISTICS, None)
                about[AboutField.TYPE] = I32, leaf.physical
                about[AboutField.PATH] = LIST, Items(BINARY, list(next(paths)))
                chunk = Chunk.of(about)
                chunks.append(chunk.moved(size - chunk.start))
                pages.append(data)
                size += len(data)
        return EncodedRows(len(frame), b"".join(pages), chunks)

    def _stored(self, batch: Batch, name: str, field: Field) -> pl.Series:
        try:
            return store(batch[name], batch.columns[name].type, field)
        except ValueError as error:
            appends = self.sources is not None
            lead = "cannot append: the file has this column as" if appends else "its source stored it as"
            where = Place(self.label, column=field.name)
            raise UnfitValue(f"{lead} {error}", where, WIDENING_HINT if appends else _WIDEN) from None

    def _to_write(
        self, values: pl.Series, texts: pl.Series | None, field: Field
    ) -> tuple[pl.Series, _Settings, StandIn | None]:
        """Columns with fixed bytes are left uncompressed, since their pages are edited."""
        if any(map(_fixed_size, field.leaves())):
            return with_maps(values, field), _Settings("uncompressed"), None
        if stand_in := stand_in_for(values, texts):
            return stand_in.values, _Settings(self.compression, has_bounds=False), stand_in
        return with_maps(values, field), _Settings(self.compression), None

    def _written(self, columns: list[pl.Series], settings: _Settings) -> Iterator[tuple[Struct, bytes | memoryview]]:
        """The description and the pages of each leaf."""
        out, frame = io.BytesIO(), pl.DataFrame(columns)
        statistics = {"null_count": True, "min": settings.has_bounds, "max": settings.has_bounds}
        try:
            frame.write_parquet(out, compression=settings.compression, statistics=statistics, row_group_size=len(frame))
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
    """The rows of several tasks, which make one row group. Each part is an Arrow stream."""

    encoder: ParquetEncoder

    def batches(self, work: Work) -> Iterator[Batch]:
        work.scan = ScanResult(findings=self.encoder.encode_group(HeldRows(read_streams(self.parts))).pack())
        return iter(())


@keyword_record
class FewRowsOfFiles(Piece):
    """As `FewRows`, for several row groups. They are emitted as a block, with the size and the chunks of each."""

    encoder: ParquetEncoder
    part_counts: Sequence[int]

    def batches(self, work: Work) -> Iterator[Batch]:
        parts = iter(self.parts)
        groups = [
            self.encoder.encode_group(HeldRows(read_streams(list(islice(parts, count))))) for count in self.part_counts
        ]
        description = pack_message(tuple((len(group.data), group.rows, group.chunks) for group in groups))
        work.emit_block(OutputBlock(b"".join(group.data for group in groups), description), 0)
        return iter(())


def _is_plain_text(batch: Batch, name: str, field: Field) -> bool:
    return batch.columns[name].type == field.type == STR and field.kind == "STRING" and is_stored_as_held(field)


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
