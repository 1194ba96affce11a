"""The rules by which a node's strategy is chosen. Lowering follows them, and `explain` predicts from them."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.ops.group.aggregate import Measure, states_of
from brewery.ops.window.functions import ComputeWindow

BROADCAST = "send the right side to every brewer"
TOTALS = "aggregate first, and send the totals to every brewer"


def max_broadcast_bytes(memory_bytes: int) -> int:
    """The largest right side to send to every brewer. With its index, it takes several times this much memory."""
    return memory_bytes // 32


def counts_values(measures: Sequence[Measure]) -> bool:
    """Whether tasks must send counts of values, as for a median, besides their partial states."""
    return any(state.kind.derive for state in states_of(measures))


def has_only_totals(window: ComputeWindow) -> bool:
    """Whether a window needs no more than an aggregate of each partition."""
    return len(window.totals) == len(window.functions) and not window.order.keys and not counts_values(window.totals)


def only_numbers_rows(window: ComputeWindow) -> bool:
    return not window.full_order.keys and [function.func for function in window.functions] == ["index"]
