"""Ops that call a user's function: on a frame, on NumPy arrays, or on one row at a time.

A column that the function returns unchanged keeps its lazy column, and so its link to the CSV cells, which the encoder
copies instead of printing. Only the values are compared, so that every kind of change is noticed.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import is_
from typing import Any

from brewery.errors import DataError
from brewery.functions.lineage import trace_rows
from brewery.functions.pickling import Pickled, users_traceback
from brewery.functions.tea import Misfit, kinds_in, make_rows, take_apart
from brewery.functions.values import (
    column_of,
    conform,
    each_row,
    from_numpy,
    texts_of,
    to_python,
    type_for,
    without_unclear_points,
)
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.rows.evaluate import discard
from brewery.ops.series import pick
from brewery.ops.work import BadRow, Work
from brewery.record import keyword_record, record
from brewery.schema import FLOAT, INT, JSON, STR, Type, casts

Types = Mapping[str, Type]

_SAME_COLUMNS = "A function must give the same columns and types for all rows. `returns` can declare them."


class FunctionFailed(Exception):
    """The function failed on a whole batch. The arguments are a reason and a hint."""


@record
class UserFunction:
    name: str
    pickled: Pickled
    """Holds the function with its arguments bound, and its Tea or None."""

    @cached_property
    def _content(self) -> tuple[Callable[[Any], Any], Any]:
        content: tuple[Callable[[Any], Any], Any] = self.pickled.open(self.name)
        return content

    def call(self, batch: Any) -> Any:
        function, _ = self._content
        self.pickled.adopt_paths()
        try:
            result = function(batch)
            return result.collect() if isinstance(result, pl.LazyFrame) else result
        except MemoryError:
            raise
        except (Exception, SystemExit, pl.exceptions.PanicException) as error:
            raise FunctionFailed(self._raised(error), users_traceback(error)) from None

    def call_each(
        self, batch: Batch, names: Sequence[str], work: Work
    ) -> tuple[Batch, list[Any], dict[str, list[Any]]]:
        """Call the function on each row. Return the rows that raised nothing, their results, and the input values."""
        function, tea = self._content
        self.pickled.adopt_paths()
        given = {name: to_python(batch, name) for name in names}

        def explain(error: BaseException) -> tuple[str, str | None]:
            return self._raised(error), users_traceback(error)

        kept, results = each_row(batch, map(function, make_rows(tea, given)), work, explain)
        return kept, results, given if kept is batch else {}

    def _raised(self, error: BaseException) -> str:
        message = " ".join(str(error).split("\n\n")[0].split())
        return f"{self.name} raised {type(error).__name__}{f': {message}' if message else ''}"


@record
class Transform(Op):
    runs_user_code = True
    function: UserFunction
    types: Types | None = None
    """The types of all columns of the result. None while they are still being inferred."""
    guessed: frozenset[str] = frozenset()
    """The columns whose types were inferred, not declared."""
    gets_decimal_commas: bool = False

    @abstractmethod
    def transform(self, batch: Batch, work: Work) -> Batch:
        """The result, in whatever types the function gave."""

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        types = self.types
        try:
            result = self.transform(batch, work) if batch.height else None
            if types is None:
                return None
            if result is None or not result.height:
                empty = {name: LazyColumn(type, pl.Series(dtype=type.dtype)) for name, type in types.items()}
                return Batch(empty, 0, LazyColumn(INT, pl.Series(dtype=pl.Int64)))
            if differing := [
                name for name in {**result.columns, **types} if (name in types) != (name in result.columns)
            ]:
                verb = "did not give the" if differing[0] in types else "gave the unexpected"
                raise FunctionFailed(f"{self.function.name} {verb} column {differing[0]!r}", _SAME_COLUMNS)
            for name, type in types.items() if self.gets_decimal_commas else ():
                if type.is_number and result.columns[name].type == STR:
                    result = result.with_values(name, without_unclear_points(result[name], type), STR)
            return conform(result.select(types), types, work, _SAME_COLUMNS, self.guessed)
        except FunctionFailed as failure:
            assert batch.origins
            reason, hint = failure.args
            rows = f"the batch of {batch.height:,} rows that starts here" if batch.height > 1 else "this row"
            first = batch.origins.values().sort()[0]
            work.bad_rows.append(BadRow(first, f"on {rows}, {reason}", hint, step=work.step, fatal=True))
            return None

    def _column(self, name: str, values: pl.Series) -> LazyColumn:
        if values.dtype == pl.Object:
            hint = "Give values of a Polars type, such as numbers or text."
            raise FunctionFailed(f"{self.function.name} gave Python objects in column {name!r}", hint)
        return LazyColumn(casts.type_of(values.dtype), casts.from_polars(values))

    def _python_column(self, name: str, values: Sequence[Any], guess: Callable[[], Type]) -> LazyColumn:
        if self.types and name in self.types:
            return self._column(name, column_of(values, self.types[name]))
        target = guess()  # The columns are being inferred, so only the type matters.
        column = column_of(values, target)
        return LazyColumn(target, casts.convert(casts.from_polars(column), casts.type_of(column.dtype), target)[0])


class OnFrames(Transform):
    def transform(self, batch: Batch, work: Work) -> Batch:
        given = {name: casts.to_polars(batch[name], column.type) for name, column in batch.columns.items()}
        result = self.function.call(pl.DataFrame([values.alias(name) for name, values in given.items()]))
        if not isinstance(result, pl.DataFrame) or not result.width:
            found = "no columns" if isinstance(result, pl.DataFrame) else _type_name(result)
            raise FunctionFailed(f"{self.function.name} returned {found}", "It must return a Polars DataFrame.")

        made = {values.name: values for values in result.get_columns()}
        columns = {
            name: batch.columns[name] if name in given and _is_same(given[name], values) else self._column(name, values)
            for name, values in made.items()
        }
        work.counts["filtered"] += max(batch.height - result.height, 0)
        # The function may have dropped or moved rows. That is worked out only if an origin is ever needed.
        origins = batch.origins
        traced = origins and LazyColumn(INT, lambda: pick(origins.values(), trace_rows(given, made)))
        if result.height != batch.height:
            return Batch(columns, result.height, traced)
        rows = batch.rows
        return Batch(columns, result.height, traced, batch.cells, None if rows is None else LazyColumn(INT, rows))


class OnArrays(Transform):
    def transform(self, batch: Batch, work: Work) -> Batch:
        arrays = _Arrays(batch)
        result = self.function.call(arrays)
        if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
            hint = "It must return a dict of the columns to add or replace."
            raise FunctionFailed(f"{self.function.name} returned {_type_name(result)}", hint)
        changed = {name: array for name, array in result.items() if array is not arrays.made.get(name, arrays)}
        return batch.with_columns(
            {**batch.columns, **{name: self._from(name, changed[name], batch) for name in changed}}
        )

    def _from(self, name: str, result: Any, batch: Batch) -> LazyColumn:
        import numpy as np

        if not isinstance(result, np.ndarray):
            is_column = isinstance(result, Collection) and not isinstance(result, str | bytes)
            result = np.fromiter(result if is_column else [result] * batch.height, object)
        array = np.ma.asarray(result)
        if array.shape != (batch.height,):
            reason = f"{self.function.name} gave column {name!r} the shape {array.shape}"
            raise FunctionFailed(reason, "Each array must have one value for each row.")
        if array.dtype.kind in "bif" or array.dtype in ("u1", "u2", "u4"):
            values = pl.Series(np.array(array.data))  # A copy, since the function may use its buffer again.
            return self._column(
                name, values.set(pl.Series(np.ma.getmaskarray(array)), None) if np.ma.is_masked(array) else values
            )
        if array.dtype in ("M8[ns]", "m8[ns]") and name in batch.columns and batch.columns[name].type.unit == "ns":
            return self._column(name, pl.Series(array.filled(array.dtype.type("NaT"))))
        items = from_numpy(array)
        return self._python_column(name, items, partial(type_for, items))


@keyword_record
class OnRows(Transform):
    inputs: Sequence[str]
    """The columns that the function gets. Its result replaces them, and all other columns are passed on."""

    def transform(self, batch: Batch, work: Work) -> Batch:
        batch, rows, given = self.function.call_each(batch, self.inputs, work)
        passing = {name: column for name, column in batch.columns.items() if name not in self.inputs}
        try:
            columns = take_apart(rows, None if self.types is None else self._names(rows, self.types, passing))
        except Misfit as misfit:
            assert batch.origins
            hint = "Return a Tea or a dict for each row, with the same columns. To drop rows, use a filter."
            reason = f"the result of {self.function.name} {misfit.reason}"
            work.bad_rows.append(
                BadRow(batch.origins.values()[misfit.position], reason, hint, step=work.step, fatal=True)
            )
            return batch.slice(0, 0)

        lazy_columns = {}
        for name, values in columns.items():
            before = batch.columns[name].type if name in self.inputs else None
            if before and not before.is_nested and name in given and all(map(is_, values, given[name])):
                lazy_columns[name] = batch.columns[name]
            elif before and self.types and self.types[name] == before and _outdoes_python(before):
                lazy_columns[name] = self._column(name, _with_changes(batch, name, values))
            else:
                lazy_columns[name] = self._python_column(name, values, partial(_guess_type, name, values, rows, batch))
        kept = {name: column for name, column in batch.columns.items() if name in passing or name in lazy_columns}
        return batch.with_columns({**kept, **lazy_columns} if passing else lazy_columns)

    def _names(self, rows: Sequence[Any], types: Types, passing: Mapping[str, LazyColumn]) -> list[str]:
        """The columns that the function itself gives, which may include one that it was not given."""
        own = take_apart(rows[:1]) if passing else {}
        return [name for name in types if name not in passing or name in own]


@record
class KeepRows(Op):
    runs_user_code = True
    function: UserFunction
    inputs: Sequence[str]
    wanted: bool

    def apply(self, batch: Batch, work: Work) -> Batch:
        batch, verdicts, _ = self.function.call_each(batch, self.inputs, work)
        keep = pl.Series(list(map(bool, verdicts)), dtype=pl.Boolean) == self.wanted
        return discard(batch, batch.filter(keep), work)


class _Arrays(Mapping[str, Any]):
    """A batch as read-only NumPy arrays, each made when it is first asked for."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.made: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        import numpy as np

        if name not in self.made:
            type = self._batch.columns[name].type
            values = casts.to_polars(self._batch[name], type)
            array: Any
            if type.kind in ("int", "bool") and values.has_nulls():  # As floats, large ints would lose digits.
                array = np.ma.array(values.fill_null(strategy="zero").to_numpy(), mask=values.is_null().to_numpy())
                array.mask.flags.writeable = False
            else:
                array = values.to_numpy()
            array.flags.writeable = False
            self.made[name] = array
        return self.made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._batch.columns)

    def __len__(self) -> int:
        return len(self._batch.columns)


def _is_same(before: pl.Series, after: pl.Series) -> bool:
    if before.dtype != after.dtype or len(before) != len(after) or before.dtype.is_nested():
        return False
    if before.dtype == FLOAT.dtype and (before == 0).any():  # -0.0 equals 0.0, but prints otherwise.
        before, after = before.reinterpret(dtype=pl.Int64), after.reinterpret(dtype=pl.Int64)
    return before.equals(after) if before.has_nulls() or after.has_nulls() else (before == after).all()


def _outdoes_python(type: Type) -> bool:
    """Whether the values may have nanoseconds, which Python's own lack."""
    return type.is_nested or type.unit == "ns" or type.kind == "time"


def _with_changes(batch: Batch, name: str, values: Sequence[Any]) -> pl.Series:
    """A column for `conform`, in which a value that came back as it was given keeps its nanoseconds."""
    held, pairs = batch.columns[name].type, zip(values, to_python(batch, name), strict=True)
    is_same = pl.Series([type(new) is type(old) and new == old for new, old in pairs], dtype=pl.Boolean)
    if not held.is_nested:
        return casts.to_text(batch[name], held).zip_with(is_same, texts_of(values, held))
    given = casts.to_polars(batch[name], held)
    return given if is_same.all() else given.zip_with(is_same, column_of(values, held))


def _guess_type(name: str, values: Sequence[Any], rows: Sequence[Any], batch: Batch) -> Type:
    found, before = type_for(values, kinds_in(rows).get(name)), batch.columns.get(name)
    if not before:
        return found
    if before.type.is_nested and found == JSON:
        with suppress(DataError):
            column_of(values, before.type)
            return before.type
    return before.type if found == before.type._replace(unit="us") else found


def _type_name(value: Any) -> str:
    library = type(value).__module__.partition(".")[0]
    return "None" if value is None else f"a value of type {library}.{type(value).__name__}".replace("builtins.", "")
