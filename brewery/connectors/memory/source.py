"""Sources in the caller's memory: a frame, any iterable of rows, or a function that gives one of those."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain, islice
from typing import Any

from pydantic import Field, PrivateAttr

from brewery.connectors.base import Folders, Reader, Source
from brewery.connectors.memory.frames import to_polars
from brewery.connectors.memory.pieces import FrameRows, noting_dtype, pack
from brewery.errors import DataError, JobError, Place
from brewery.functions.tea import Misfit, fields_of, is_tea, kinds_in, take_apart
from brewery.functions.values import column_of, type_for
from brewery.lazy import pl
from brewery.piece import Piece, Segment
from brewery.schema import STR, UUID, Column, Sample, Type, casts, find_column

SAMPLE_ROWS = 1000
_BYTES_PER_VALUE = 64
"""About what one takes as a Python object."""


class FrameSource(Source):
    type: str = "frame"
    frame: Any = Field(repr=False)
    label: Any = None
    _had_rows: bool = PrivateAttr(False)

    def open(self, folders: Folders) -> Reader:
        frame = self.frame.collect() if isinstance(self.frame, pl.LazyFrame) else self.frame
        if not _is_frame(frame):
            hint = "Give a Polars, pandas or Arrow table, or a dict of columns. For rows, there is Fill.rows."
            raise JobError(f"a value of type {type(frame).__name__} is not a frame", hint=hint)
        try:
            frame = to_polars(frame, self.describe())
        except (ImportError, OverflowError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise DataError(f"the frame cannot be read: {error}") from None
        if self._had_rows and not frame.height and not isinstance(self.frame, Sized | pl.LazyFrame):
            raise JobError(
                "the stream of batches was used up by an earlier brew", hint="Give a table, or a new stream."
            )
        self._had_rows |= bool(frame.height)
        if not frame.width:
            raise DataError("the frame has no columns")
        ids = [name for name, dtype in frame.schema.items() if dtype == pl.Object]
        for name in ids:  # Polars has no type for UUIDs.
            if type_for(values := frame[name].to_list()) != UUID:
                raise DataError("it holds Python objects", Place(self.describe(), column=name), "Convert them first.")
            frame = frame.with_columns(column_of(values, UUID).alias(name))
        return _FrameReader(frame, self.describe(), dict.fromkeys(ids, UUID))

    def describe(self) -> str:
        return self.label or "the frame"


class _FrameReader(Reader):
    def __init__(self, frame: pl.DataFrame, label: str, types: Mapping[str, Type]) -> None:
        """`types` has the columns whose text stands for another type."""
        self._frame = frame
        self._types = types
        self._label = label
        self.size_bytes = max(int(frame.estimated_size()), frame.height)
        self.schema = {
            values.name: noting_dtype(_column(casts.type_of(values.dtype), values.head(SAMPLE_ROWS)), values.dtype)
            for values in frame.get_columns()
        } | {name: Column(type) for name, type in types.items()}

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        row_bytes = (self.size_bytes or 1) / max(self._frame.height, 1)
        for rows in self._frame.iter_slices(max(int(chunk_bytes / row_bytes), 1)):
            size = int(rows.height * row_bytes)
            yield FrameRows(
                parts=[pack(rows)], segments=[Segment(self._label, None, "row")], size_bytes=size, types=self._types
            )


class RowsSource(Source):
    type: str = "rows"
    rows: Any = Field(repr=False)
    tea: Any = None
    label: Any = None
    _is_spent: bool = PrivateAttr(False)

    def open(self, folders: Folders) -> Reader:
        if isinstance(self.rows, str | bytes | Mapping) or not isinstance(self.rows, Iterable):
            raise JobError(f"a value of type {type(self.rows).__name__} is not an iterable of rows")
        if self._is_spent:  # It would give no rows, and those would replace the first brew's.
            raise JobError(
                "the iterator of rows was used up by an earlier brew", hint="Give a list, or a new iterator."
            )
        rows = iter(self.rows)
        self._is_spent = rows is self.rows
        return _RowsReader(rows, self.tea, self.describe())

    def describe(self) -> str:
        return self.label or "the iterable"


class FunctionSource(Source):
    """Calls a function each time that it is opened. That gives a frame, or rows, or batches of rows."""

    type: str = "function"
    function: Callable[[], Any]
    tea: Any = None
    label: str

    def open(self, folders: Folders) -> Reader:
        made = self.function()
        if _is_frame(made):
            return FrameSource(frame=made, label=self.label).open(folders)
        if isinstance(made, str | bytes) or not isinstance(made, Iterable):
            hint = "It must return a frame, or return or yield rows or lists of rows."
            raise JobError(f"{self.label} returned a value of type {type(made).__name__}", hint=hint)
        return _RowsReader(chain.from_iterable(map(self._rows_in, made)), self.tea, self.label)

    def describe(self) -> str:
        return self.label

    def _rows_in(self, item: Any) -> Iterable[Any]:
        if isinstance(item, list):
            is_batch = not item or isinstance(item[0], Mapping | tuple | list) or is_tea(type(item[0]))
            return item if is_batch else [item]
        return to_polars(item, self.label).iter_rows(named=True) if hasattr(item, "__arrow_c_stream__") else [item]


def _is_frame(value: Any) -> bool:
    is_arrow = hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    return is_arrow or isinstance(value, dict | pl.LazyFrame)


class _RowsReader(Reader):
    """The first rows, and the Tea if there is one, settle the columns and their types."""

    def __init__(self, rows: Iterator[Any], tea: Any, label: str) -> None:
        self._label = label
        self._fields = {name: field for name, field in fields_of(tea).items() if field.is_input} if tea else {}
        first = list(islice(rows, SAMPLE_ROWS))
        self._rows = chain(first, rows)

        columns = self._take_apart(first, 0, None)
        for name, field in self._fields.items():
            # A field that the first rows lack may yet come.
            if not (find_column(name, columns) or field.alias in columns) and (not first or field.default is None):
                columns[name] = []
        if not columns:
            raise DataError("there are no rows to show the columns", Place(label), "Pass a Tea as `tea`.")
        kinds = kinds_in(first) | {name: field.kind for name, field in self._fields.items()}
        self.schema = {}
        for name, values in columns.items():
            is_text = any(isinstance(value, str) for value in values)  # A cast reads that, in the layout it shows.
            self.schema[name] = _column(type_for(values, None if is_text else kinds.get(name)), values)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        types = {name: column.type for name, column in self.schema.items()}
        hint = None if self._fields else f"Types follow the first {SAMPLE_ROWS:,} rows, unless `tea` declares them."
        done = 0
        while rows := list(islice(self._rows, max(chunk_bytes // (_BYTES_PER_VALUE * len(types)), 1))):
            columns = self._take_apart(rows, done, list(types))
            frame = pl.DataFrame([column_of(values, types[name]).alias(name) for name, values in columns.items()])
            yield FrameRows(parts=[pack(frame)], segments=[Segment(self._label, None, "row")], types=types, hint=hint)
            done += len(rows)

    def _take_apart(self, rows: list[Any], done: int, names: Sequence[str] | None) -> dict[str, list[Any]]:
        if self._fields and not {tuple, list}.isdisjoint(map(type, rows)):
            rows = [self._named(row, done + position) for position, row in enumerate(rows)]
        try:
            return take_apart(rows, names)
        except Misfit as misfit:
            hint = f"Columns follow the first {SAMPLE_ROWS:,} rows. Plain tuples need `tea` to name their values."
            raise DataError(f"the row {misfit.reason}", self._place(done + misfit.position), hint) from None

    def _named(self, row: Any, position: int) -> Any:
        if type(row) not in (tuple, list):
            return row
        if len(row) != len(self._fields):
            raise DataError(f"expected {len(self._fields)} values, found {len(row)}", self._place(position))
        return dict(zip(self._fields, row, strict=True))

    def _place(self, position: int) -> Place:
        return Place(self._label, position + 1, unit="row")


def _column(type: Type, first_values: Iterable[Any]) -> Column:
    """Text has a sample, as in a file, so that a cast can settle how its dates are written."""
    if type != STR:
        return Column(type)
    texts = [value for value in first_values if isinstance(value, str) and value]
    return Column(type, Sample(lambda: texts))
