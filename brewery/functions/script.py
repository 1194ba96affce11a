"""Ops that run the code of a `script` step, on each row or on whole columns."""

from __future__ import annotations

import builtins
import json
import math
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta, timezone
from functools import cache, cached_property, partial
from importlib import import_module
from itertools import repeat, starmap
from types import MappingProxyType
from typing import Any, NoReturn

from brewery.errors import DataError
from brewery.functions.script_code import (
    BUILT_INS,
    FILE,
    FUNCTION,
    MODULES,
    NAN_AS_NONE,
    UNASSIGNED,
    compared_with_empty,
    compile_script,
)
from brewery.functions.values import (
    column_of,
    conform,
    each_row,
    texts_of,
    to_python,
    type_of_value,
    without_unclear_points,
)
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, HIDDEN_MARK, INT, STR, Type, casts

MISFIT_HINT = "Change the code, or the column's type in `outputs`."


def types_column(output: str) -> str:
    """The hidden column that goes with an output of type `any`. It has each value's type, as JSON."""
    return f"{HIDDEN_MARK}type of {output}"


_as_json = cache(json.dumps)


class _Unassigned(Exception):
    pass


def _unassigned(output: str) -> NoReturn:
    raise _Unassigned(f"the code did not assign the output {output!r}")


class _MissingNumber(float):
    """A NaN that, like None, is false and equals None."""

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return other is None

    def __hash__(self) -> int:
        return hash(None)


class _MissingText(str):
    """An empty text that also equals None."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other is None or other == ""

    def __ne__(self, other: object) -> bool:
        return not self == other


_MISSING_NUMBER, _MISSING_TEXT = _MissingNumber("nan"), _MissingText()


def _nan_as_none(value: Any) -> Any:
    return None if value is _MISSING_TEXT or (isinstance(value, float) and math.isnan(value)) else value


@record
class _ScriptOp(Op):
    keeps_rows = True
    runs_user_code = True
    code: str
    inputs: Sequence[str]
    outputs: Mapping[str, Type | None]
    """The type of each output, or None for `any`. The op stores an `any` output as text."""
    params: Mapping[str, Any]
    gets_decimal_commas: bool

    @property
    def reads(self) -> Collection[str]:
        return self.inputs

    @cached_property
    def _run(self) -> Callable[..., tuple[Any, ...]]:
        return self._function(for_nan=False)

    def _function(self, *, for_nan: bool) -> Callable[..., tuple[Any, ...]]:
        code, reads, pasted, _ = compile_script(self.code, self.inputs, self.outputs, for_nan=for_nan)
        # The code cannot name `__import__`, but methods such as `strftime` look for it in their caller's scope.
        given = {name: getattr(builtins, name) for name in (*BUILT_INS, "__import__")}
        given |= {name: import_module(module) for name, module in MODULES.items() if name in reads}
        given |= {**pasted, "params": MappingProxyType(self.params), UNASSIGNED: _unassigned, NAN_AS_NONE: _nan_as_none}
        scope: dict[str, Any] = {"__builtins__": given}
        exec(code, scope)
        function: Callable[..., tuple[Any, ...]] = scope[FUNCTION]
        return function

    def _with_output(self, batch: Batch, name: str, values: pl.Series) -> Batch:
        values = without_unclear_points(values, self.outputs[name]) if self.gets_decimal_commas else values
        return batch.with_values(name, values, casts.type_of(values.dtype))

    def _with_any(self, batch: Batch, name: str, values: Sequence[Any]) -> Batch:
        types = [type and _as_json(type) for type in map(type_of_value, values)]
        batch = batch.with_values(types_column(name), pl.Series(types, dtype=pl.String), STR)
        return batch.with_values(name, texts_of(values, STR), STR)


@record
class RowScript(_ScriptOp):
    """A missing value is None. If the code cannot use that, the row is run again with NaN, or '' for an empty cell."""

    cells: Collection[str]
    """The inputs that are uncast cells, in which nothing tells '' from a missing value."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        columns = [to_python(batch, name) for name in self.inputs]
        gaps = {
            position: _MISSING_TEXT if name in self.cells else _MISSING_NUMBER
            for position, name in enumerate(self.inputs)
            if (name in self.cells or batch.columns[name].type.kind in ("int", "float")) and batch[name].has_nulls()
        }
        run = partial(self._run_with_gaps, gaps) if gaps else self._run
        calls = map(run, *columns) if columns else starmap(run, repeat((), batch.height))
        batch, rows = each_row(batch, calls, work, lambda error: (_explain(error), None))
        for index, (name, target) in enumerate(self.outputs.items()):
            values = [row[index] for row in rows]
            if target is None:
                batch = self._with_any(batch, name, values)
            else:
                batch = self._with_output(batch, name, column_of(values, target))
        return conform(batch, {name: type for name, type in self.outputs.items() if type}, work, MISFIT_HINT)

    def _run_with_gaps(self, gaps: Mapping[int, object], *row: Any) -> tuple[Any, ...]:
        missing = {at: stand_in for at, stand_in in gaps.items() if row[at] is None}
        if not missing:
            return self._run(*row)
        if not any(self.inputs[at] in self._compared_with_empty for at in missing):
            with suppress(TypeError, AttributeError):
                return self._run(*row)
        return tuple(map(_nan_as_none, self._run_on_nan(*starmap(missing.get, enumerate(row)))))

    @cached_property
    def _compared_with_empty(self) -> set[str]:
        """With None, `name == ''` would be false without any error."""
        return compared_with_empty(compile_script(self.code, self.inputs, self.outputs).statements) & set(self.cells)

    @cached_property
    def _run_on_nan(self) -> Callable[..., tuple[Any, ...]]:
        return self._function(for_nan=True)


class ColumnScript(_ScriptOp):
    """Runs on the whole table. It cannot reject a row, so it gives text, which `Conform` casts in a later stage."""

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        import numpy as np

        if not batch.height:
            return None
        for (name, target), series in zip(self.outputs.items(), self._results(batch), strict=True):
            if target is None:
                batch = self._with_any(batch, name, series.tolist())
            elif target.kind in ("int", "float") and series.dtype in ("int64", "float64"):
                numbers = casts.from_polars(pl.Series(np.asarray(series)))
                batch = batch.with_values(name, numbers, casts.type_of(numbers.dtype))
            else:
                batch = self._with_output(batch, name, texts_of(series.tolist(), target))
        return batch

    def _results(self, batch: Batch) -> list[Any]:
        results = self._call([_to_pandas(batch, name) for name in self.inputs])
        return list(map(_one_for_each_row, self.outputs, results, repeat(batch.height)))

    def _call(self, columns: Sequence[Any]) -> tuple[Any, ...]:
        try:
            return self._run(*columns)
        except MemoryError:
            raise
        except Exception as error:
            raise DataError(_explain(error)) from None


class ElementwiseScript(ColumnScript):
    """Runs on each batch, for code that `is_elementwise`."""

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        answered = super().apply(batch, work)
        return answered and conform(answered, {name: type for name, type in self.outputs.items() if type}, work)

    def _results(self, batch: Batch) -> list[Any]:
        """Such code cannot tell an array from a Series, and importing pandas takes as long as millions of rows do."""
        import numpy as np

        from brewery.functions.arrays import SeriesLike

        types = {name: batch.columns[name].type for name in self.inputs}
        if not all(type == FLOAT or (type == INT and not batch[name].has_nulls()) for name, type in types.items()):
            return super()._results(batch)
        with np.errstate(all="ignore"):
            results = self._call([batch[name].to_numpy().view(SeriesLike) for name in self.inputs])
        return [np.broadcast_to(each, batch.height) for each in results]


@record
class Conform(Op):
    keeps_rows = True
    replays = True
    types: Mapping[str, Type]

    @property
    def reads(self) -> Collection[str]:
        return list(self.types)

    def apply(self, batch: Batch, work: Work) -> Batch:
        return conform(batch, self.types, work, MISFIT_HINT)


def _to_pandas(batch: Batch, name: str) -> Any:
    import pandas as pd

    values, type = batch[name], batch.columns[name].type
    if type.kind in ("int", "bool") and values.has_nulls():  # As floats, large ints would lose digits.
        return pd.Series(values.to_list(), dtype="Int64" if type.kind == "int" else "boolean", name=name)
    if type.kind not in ("int", "float", "str", "bool", "date", "datetime", "duration", "json"):
        return pd.Series(to_python(batch, name), dtype=object, name=name)
    series = pd.Series(
        values.to_numpy(writable=True), name=name, dtype="float64" if type == FLOAT else None, copy=False
    )
    if type.zone:
        return series.dt.tz_localize("UTC").dt.tz_convert(type.zone)
    return series if type.offset_min is None else series.dt.tz_localize(timezone(timedelta(minutes=type.offset_min)))


def _one_for_each_row(name: str, result: Any, height: int) -> Any:
    """Make a column as pandas does on assignment: a Series is aligned by index, and one value fills every row."""
    import pandas as pd

    frame = pd.DataFrame(index=pd.RangeIndex(height))
    try:
        if isinstance(result, pd.Series):
            if not (result.index.equals(frame.index) or result.index.isin(frame.index).all()):
                raise ValueError("its index is not that of the inputs")
            if len(result) < height:
                result = result.astype(object)  # Otherwise the missing rows would turn its ints into floats.
        frame["values"] = result
    except (TypeError, ValueError) as error:
        raise DataError(f"the output {name!r} does not have one value for each row: {error}") from None
    return frame["values"]


def _explain(error: BaseException) -> str:
    if isinstance(error, _Unassigned):
        return str(error)
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE]
    return f"{f'line {lines[-1]} of ' if lines else ''}the code raised {type(error).__name__}: {error}"
