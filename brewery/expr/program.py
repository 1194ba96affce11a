"""Translates a typed tree into a flat list of Polars kernels, and runs that on batches.

Kernels run one at a time, on whole columns. Each result is thus computed once however often a check reads it, and no
optimiser rewrites the arithmetic. On a batch, that is also faster than one Polars query of the same steps.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from brewery.expr.memo import TextMemo
from brewery.expr.tree import Checked, ColumnRef, Kernel, KernelCall, Node, Planned, Value, ticks_of, walk
from brewery.lazy import pl
from brewery.record import record
from brewery.schema import Type

_K = TypeVar("_K", bound=Kernel)
_COSTLY: set[Kernel] = set()


def costly(kernel: _K) -> _K:
    """Mark a text kernel as slower than a cache lookup, so that it runs only once for each distinct text."""
    _COSTLY.add(kernel)
    return kernel


class FailedRows(NamedTuple):
    """Rows for which an expression has no value."""

    rows: pl.Series
    reason: str
    columns: list[str]


_Failures = dict[tuple[int, str], "pl.Series"]
"""The rows that have failed, by the position of the instruction and the reason."""


class _Apply(NamedTuple):
    kernel: Kernel
    operands: Sequence[int]
    """The positions of the earlier instructions that give the operands."""
    options: Mapping[str, Any]
    reached: Callable[..., Sequence[pl.Series | None]] | None
    columns: list[str]
    """The columns that a message about a failure shows."""
    is_costly: bool


class _ConstantLoad(NamedTuple):
    value: Any
    type: Type

    def series(self) -> pl.Series:
        values = self.value if isinstance(self.value, tuple) else [self.value]
        if self.type.dtype.is_temporal():
            column = pl.Series([None if each is None else ticks_of(each) for each in values], dtype=pl.Int64)
        else:
            column = pl.Series(values, dtype=self.type.dtype)
        column = column.cast(self.type.dtype)
        return column.implode() if values is self.value else column


@record
class KernelProgram:
    instructions: Sequence[str | _ConstantLoad | _Apply]
    """A string reads that column. The last instruction gives the result."""

    @classmethod
    def of(cls, root: Node, names: Mapping[Planned, str]) -> KernelProgram:
        positions: dict[Node, int] = {}
        instructions: list[str | _ConstantLoad | _Apply] = []
        for node in walk(root):
            positions[node] = len(instructions)
            if isinstance(node, KernelCall):
                operands = [positions[arg] for arg in node.args]
                columns = columns_of(node, names) if node.can_fail else []
                is_costly = node.kernel in _COSTLY
                instructions.append(_Apply(node.kernel, operands, node.options, node.reached, columns, is_costly))
            elif isinstance(node, Value):
                instructions.append(_ConstantLoad(node.value, node.type))
            else:
                instructions += columns_of(node, names)
        return cls(instructions)

    def run(self, columns: Mapping[str, pl.Series], height: int) -> tuple[pl.Series, list[FailedRows]]:
        values = dict(self._constants)
        failures: dict[int, _Failures] = {}
        for position, each in enumerate(self.instructions):
            if isinstance(each, str):
                values[position] = columns[each]
            elif isinstance(each, _Apply):
                operands = [values[at] for at in each.operands]
                result = self._kernels[position](*operands)
                found = _inherited(each, operands, failures) if failures else {}
                if isinstance(result, Checked):
                    result, own = result
                    for bad, reason in own:
                        if bad.any():
                            found[position, reason] = rows = stretched(bad.fill_null(False), height)
                            result = stretched(result, height).set(rows, None)
                if found:
                    failures[position] = found
                values[position] = result
                for at in self._last_uses.get(position, ()):
                    del values[at]  # Its memory, still in the caches, serves the next result.

        last = len(self.instructions) - 1
        bad_rows = []
        for (position, reason), rows in sorted(failures.get(last, {}).items(), key=lambda item: item[0][0]):
            failed = self.instructions[position]
            assert isinstance(failed, _Apply)
            bad_rows.append(FailedRows(rows, reason, failed.columns))
        return stretched(values[last], height), bad_rows

    @cached_property
    def _kernels(self) -> dict[int, Kernel]:
        kernels: dict[int, Kernel] = {}
        for position, each in enumerate(self.instructions):
            if isinstance(each, _Apply):
                kernel: Any = partial(each.kernel, **each.options)
                kernels[position] = TextMemo(kernel) if each.is_costly else kernel
        return kernels

    @cached_property
    def _constants(self) -> dict[int, pl.Series]:
        return {at: each.series() for at, each in enumerate(self.instructions) if isinstance(each, _ConstantLoad)}

    @cached_property
    def _last_uses(self) -> dict[int, list[int]]:
        """For each instruction, the results that no later one needs."""
        users = {
            at: user for user, each in enumerate(self.instructions) if isinstance(each, _Apply) for at in each.operands
        }
        last_uses: dict[int, list[int]] = {}
        for at, user in users.items():
            last_uses.setdefault(user, []).append(at)
        return last_uses


def columns_of(root: Node, names: Mapping[Planned, str]) -> list[str]:
    leaves = (node for node in walk(root) if isinstance(node, ColumnRef | Planned))
    return list(dict.fromkeys(node.name if isinstance(node, ColumnRef) else names[node] for node in leaves))


def stretched(values: pl.Series, height: int) -> pl.Series:
    """Repeat a constant for every row."""
    return values if len(values) == height else values.new_from_index(0, height)


def aligned(*operands: pl.Series) -> list[pl.Series]:
    """Operands of one length, for kernels that do not broadcast a constant."""
    height = max(map(len, operands))
    return [stretched(values, height) for values in operands]


def _inherited(apply: _Apply, operands: Sequence[pl.Series], failures: Mapping[int, _Failures]) -> _Failures:
    """The failures of the operands, in the rows where each is needed."""
    found: _Failures = {}
    masks = apply.reached(*operands) if apply.reached else [None] * len(operands)
    for at, mask in zip(apply.operands, masks, strict=True):
        for key, rows in failures.get(at, {}).items():
            if (rows := rows if mask is None else rows & mask).any():
                found[key] = found[key] | rows if key in found else rows
    return found
