"""The rules by which a node's strategy is chosen. Lowering follows them, and `explain` predicts from them."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.ops.group.aggregate import Measure, states_of

BROADCAST = "send the right side to every brewer"


def max_broadcast_bytes(memory_bytes: int) -> int:
    """The largest right side to send to every brewer. With its index, it takes several times this much memory."""
    return memory_bytes // 32


def counts_values(measures: Sequence[Measure]) -> bool:
    """Whether tasks must send counts of values, as for a median, besides their partial states."""
    return any(state.kind.derive for state in states_of(measures))
