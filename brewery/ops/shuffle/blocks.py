"""The form in which rows travel between stages: CSV, as Brewery writes it.

Text can be cut at any record and joined in any order with no work for each cut, and a column that a stage only
passes on is never parsed. That matters more here than the cost of printing numbers, which is exact.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise
from typing import Any

from brewery import native
from brewery.errors import DataError, OutsideError
from brewery.lazy import pl
from brewery.ops.batch import Batch, Field, LazyColumn
from brewery.ops.series import as_rows
from brewery.ops.work import Work
from brewery.piece import BATCH_BYTES, Extent, Part, Piece, packed, read, size_of
from brewery.record import keyword_record, record
from brewery.schema import INT, STR, Schema, Type, casts

_STYLE = native.Style()
_ESCAPE = "\x1b"
_MAX_SCAN_BYTES = 1 << 30


@record
class Format:
    """The columns of a block."""

    types: dict[str, Type]
    escaped: frozenset[str]
    """Text columns that may hold an empty string, which a bare cell cannot tell from a missing value."""
    has_origins: bool
    has_records: bool = False

    @classmethod
    def of(cls, schema: Schema, has_origins: bool = False, has_records: bool = False) -> Format:
        escaped = (name for name, column in schema.items() if column.type == STR and not column.from_cells)
        return cls({name: column.type for name, column in schema.items()}, frozenset(escaped), has_origins, has_records)

    @property
    def dialect(self) -> native.Dialect:
        return native.Dialect(len(self.types) + self.has_origins + self.has_records)

    def encode(self, batch: Batch, groups: pl.Series | None = None, count: int = 1) -> tuple[native.Bytes, list[int]]:
        """Return the rows laid out by group, and the offsets at which the groups start and end."""
        escaped = self._to_escape(batch)
        fields = [self._field(batch, name, escaped) for name in self.types]
        if self.has_origins:
            assert batch.origins
            origins = batch.origins
            fields.append((origins.values().rechunk(), None) if origins.cell is None else origins.cell)
        if self.has_records:
            fields.append((batch.as_records().rechunk(), None))
        arguments = batch.cells, batch.rows, batch.height, fields, _STYLE.native()
        if groups is not None:
            return native.encode_groups(*arguments, as_rows(groups).rechunk(), count)
        data = native.encode(*arguments)
        return data, [0, len(data)]

    def decode(self, parts: Sequence[Part]) -> Batch:
        if len(parts) > 1 and sum(map(size_of, parts)) > _MAX_SCAN_BYTES:
            return Batch.concat([self.decode(parts[: len(parts) // 2]), self.decode(parts[len(parts) // 2 :])])
        return self.batch_of(self.scan(parts))

    def scan(self, parts: Sequence[Part], trusted: bool = True) -> native.Cells:
        data = read(parts)
        cells = native.Cells(data, self.dialect.native(), 0, len(data), len(data), True)
        if trusted and (bad := cells.bad_records):
            if bad[0].damage == native.Damage.too_long:
                raise DataError(f"a row has grown past the limit of {native.MAX_RECORD_BYTES >> 20} MB")
            raise OutsideError("rows that were stored between two steps came back damaged")
        return cells

    def batch_of(self, cells: native.Cells) -> Batch:
        def column(cell: int, kind: str) -> pl.Series:
            return pl.Series(cells.read(cell, None, native.Notation(kind).native()).values)

        def restore(cell: int, type: Type) -> pl.Series:
            texts = column(cell, "str")
            return texts.str.strip_prefix(_ESCAPE) if type == STR else _from_exact_texts(texts, type.dtype)

        escaped = self.escaped if self.escaped and cells.has_byte(_ESCAPE) else ()
        columns = {
            name: LazyColumn(type, partial(restore, cell, type))
            if name in escaped or not casts.is_native(type)
            else LazyColumn(type, cell=cell)
            for cell, (name, type) in enumerate(self.types.items())
        }
        origins = LazyColumn(INT, partial(column, len(columns), "int"), len(columns)) if self.has_origins else None
        records = LazyColumn(STR, partial(column, len(columns) + 1, "str")) if self.has_records else None
        return Batch(columns, cells.height, origins, cells, records=records)

    def texts(self, batch: Batch, name: str) -> pl.Series:
        """The cells that a column has in a block, without their quotes."""
        field = self._field(batch, name, self._to_escape(batch))
        if isinstance(field, int):
            return pl.Series(batch.parse(field, native.Notation("str")).values)
        return field[0] if field[0].dtype == pl.String else pl.Series(native.print_column(*field))

    def _to_escape(self, batch: Batch) -> Collection[str]:
        """A cell is never an empty string, so it can be copied as it is unless it may hold the escape."""
        built = {name for name in self.escaped if name in batch.columns and batch.columns[name].cell is None}
        return self.escaped if built != self.escaped and batch.cells and batch.cells.has_byte(_ESCAPE) else built

    def _field(self, batch: Batch, name: str, escaped: Collection[str]) -> Field:
        if not casts.is_native(self.types[name]):
            return _exact_texts(batch[name]).rechunk(), None
        if name in escaped:
            texts = batch[name]
            special = (texts == "") | texts.str.starts_with(_ESCAPE)
            return ((_ESCAPE + texts).zip_with(special, texts) if special.any() else texts).rechunk(), None
        return batch.field(name, _STYLE)


@record
class Block:
    """A table small enough to go to every brewer as part of a program."""

    format: Format
    parts: Sequence[Part]
    owner: object = None
    """The store that the parts lie in, whose files close once nothing refers to it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.format, [bytes(read(self.parts))])

    def reduce_for_this_host(self) -> tuple[Any, ...]:
        """As `__reduce__`, for brewers that can read the parts where they lie."""
        return Block, (self.format, self.parts)

    @cached_property
    def batch(self) -> Batch:
        return self.format.decode(self.parts)

    @property
    def height(self) -> int:
        return self.format.scan(self.parts).height

    def texts(self, name: str) -> list[str]:
        """A column as it prints, with `''` for missing values. For the usual types, this does not load Polars."""
        if not casts.is_native(type := self.format.types[name]):
            return casts.to_text(self.batch[name], type).fill_null("").to_list()
        texts = self.format.scan(self.parts).strings(list(self.format.types).index(name))
        return [text.removeprefix(_ESCAPE) for text in texts] if name in self.format.escaped else texts


@keyword_record
class StoredRows(Piece):
    """Blocks that make one batch."""

    format: Format
    trusted: bool = True
    """False for a sample, whose record boundaries were guessed, so that damaged records are expected."""

    def batches(self, work: Work) -> Iterator[Batch]:
        fmt = self.format
        yield fmt.decode(self.parts) if self.trusted else fmt.batch_of(fmt.scan(self.parts, trusted=False))


@keyword_record
class PairedPiece(Piece):
    """A piece, and stored rows that its ops will find in `work.side_input`. Those are its last `side_parts` parts."""

    main: Piece
    side_format: Format
    side_parts: int
    in_batches: bool = False
    """The stored rows are too many to hold at once, so they come as `work.side_batches`."""

    @classmethod
    def of(cls, main: Piece, fmt: Format, parts: Sequence[Part], *, in_batches: bool = False) -> PairedPiece:
        return cls(
            parts=[*main.parts, *parts],
            segments=main.segments,
            size_bytes=main.size_bytes,
            main=main.with_parts(()),
            side_format=fmt,
            side_parts=len(parts),
            in_batches=in_batches,
        )

    def batches(self, work: Work) -> Iterator[Batch]:
        split = len(self.parts) - self.side_parts
        if self.in_batches:
            work.side_batches = map(self.side_format.decode, packed(self.parts[split:], size_of, BATCH_BYTES))
        else:
            work.side_input = self.side_format.decode(self.parts[split:])
        yield from self.main.with_parts(self.parts[:split]).batches(work)


@keyword_record
class Gathering(Piece):
    """The same partitions of several blocks, which it emits as one block. It has no batches."""

    offsets: Sequence[Sequence[int]]
    """For each part, where the partitions begin in its block, and where the last one ends."""

    def batches(self, work: Work) -> Iterator[Batch]:
        views = [memoryview(read([part]) if isinstance(part, Extent) else part) for part in self.parts]
        cuts = (
            [view[start - offsets[0] : stop - offsets[0]] for start, stop in pairwise(offsets)]
            for view, offsets in zip(views, self.offsets, strict=True)
        )
        partitions = list(zip(*cuts, strict=True))
        ends = accumulate((sum(map(len, partition)) for partition in partitions), initial=0)
        work.emit(b"".join(chain.from_iterable(partitions)), 0, list(ends))
        return iter(())


def _exact_texts(values: pl.Series) -> pl.Series:
    """Text for values that the codec does not print. It is quick to read back, and not meant for people."""
    values = values.alias("")
    if values.dtype.is_temporal():
        return values.to_physical().cast(pl.String)
    if values.dtype == pl.Binary:
        return values.bin.encode("base64") + "."  # An empty cell would be a missing value.
    return values.cast(_json_dtype(values.dtype)).to_frame("v").to_struct().struct.json_encode()


def _from_exact_texts(texts: pl.Series, dtype: Any) -> pl.Series:
    if dtype.is_temporal():
        return texts.cast(pl.Int64).cast(dtype)
    if dtype == pl.Binary:
        return texts.str.strip_suffix(".").str.decode("base64")
    return texts.str.json_decode(pl.Struct({"v": _json_dtype(dtype)})).struct.field("v").cast(dtype)


def _json_dtype(dtype: Any) -> Any:
    """A type that JSON holds exactly, and that casts to this one and back. Floats are text, as JSON lacks `inf`."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _json_dtype(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_json_dtype(dtype.inner))
    if dtype == pl.Binary:
        return pl.List(pl.UInt8)
    return pl.Int64 if dtype.is_temporal() else dtype if dtype in (pl.Boolean, pl.Int64) else pl.String
