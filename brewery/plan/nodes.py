"""The nodes of a plan. Each stands for a table, and says how it follows from the tables of its inputs.

A plan is a graph and not a tree, since a node may have several consumers. For `v / v.sum()`:

    ScanNode ─→ MapNode (cast v) ─┬─→ AggregateNode (sum) ─┐
                                  └────────────────────────┴─→ BroadcastNode ─→ MapNode (divide) ─→ SinkNode

Nodes are immutable, and are compared by identity. Each works out its schema from those of its inputs, so a rewrite that
swaps an input gets the right schema for free. A node says what is computed, never how: `lowering` chooses that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from brewery.graphs import postorder
from brewery.record import keyword_record
from brewery.schema import Column, Schema, Type
from brewery.schema.overlay import updated

if TYPE_CHECKING:
    from brewery.connectors.base import Destination, Reader
    from brewery.expr.functions.logic import Comparison
    from brewery.functions.calls import Transform
    from brewery.ops.base import Op
    from brewery.ops.combine.join import How
    from brewery.ops.group.aggregate import Measure
    from brewery.ops.shuffle.blocks import Block
    from brewery.ops.shuffle.sort import Order
    from brewery.ops.window.functions import ComputeWindow
    from brewery.ops.work import Emitted

Receiver = Callable[["Emitted"], None]
"""Gets what an op emits, in input order. The data is valid only during the call."""


@keyword_record
class PlanNode:
    inputs: Sequence[PlanNode] = ()
    """The first input gives the rows, and their order."""
    step: str | None = None
    """The step that added the node, as messages name it."""
    columns: Schema = field(default_factory=dict)
    """The columns that the node adds to its first input, or changes there."""

    def __post_init__(self) -> None:
        _ = self.schema  # Computed now, since a plan may be too deep to recurse through later.

    @cached_property
    def schema(self) -> Schema:
        return self._schema()

    def with_inputs(self, inputs: Sequence[PlanNode]) -> Self:
        return self if list(inputs) == list(self.inputs) else replace(self, inputs=inputs)

    def _schema(self) -> Schema:
        if not self.inputs:
            return self.columns
        return updated(self.inputs[0].schema, self.columns) if self.columns else self.inputs[0].schema


# Rows from outside, and to outside.


@keyword_record
class ScanNode(PlanNode):
    """The rows of a source. Its `columns` may be only some of the reader's."""

    reader: Reader
    label: str
    comparisons: Sequence[Comparison] = ()
    """A later filter drops the rows for which any of these is false, so the reader may leave them out."""


@keyword_record
class SinkNode(PlanNode):
    """Writes the rows, and passes them on. A plan may have several."""

    destination: Destination
    is_main: bool = False
    """It is the job's own destination, whose rows are the run's rows written."""


@keyword_record
class SideNode(PlanNode):
    """Passes the rows on as they are, and also gives them to a plan that ends in an output of its own.

    That plan is no input of this node. So it is rewritten by itself, and may be deferred while the main one goes on.
    """

    start: SideStartNode
    side: PlanNode
    """The root of the plan that begins at `start`."""


class SideStartNode(PlanNode):
    """The leaf of a side plan: the rows of its `SideNode`."""


# Nodes that treat each row by itself.


@keyword_record
class MapNode(PlanNode):
    op: Op
    replaces_columns: bool = False
    """The result has only `columns`."""
    receiver: Receiver | None = None

    def _schema(self) -> Schema:
        return self.columns if self.replaces_columns else super()._schema()


@keyword_record
class SelectNode(PlanNode):
    sources: Mapping[str, str]
    """Maps each column of the result to the input column that it is taken from."""

    def _schema(self) -> Schema:
        return {name: self.inputs[0].schema[source] for name, source in self.sources.items()}


@keyword_record
class UnionNode(PlanNode):
    """The rows of one input after those of another."""

    other_origins: Sequence[frozenset[object]]
    """For each input, the origins of text that only the others have; see `Sample`."""

    def _schema(self) -> Schema:
        return {
            name: column for name, column in self.columns.items() if all(name in each.schema for each in self.inputs)
        }


class DrainNode(PlanNode):
    """The rows of the first input. Those of the second are not needed, but are still checked and counted."""


# Nodes that put rows in a new order.


@keyword_record
class SortNode(PlanNode):
    order: Order
    keeps_origins: bool
    """Whether rows take their files and lines with them. Otherwise messages count the rows of the result."""


@keyword_record
class GroupByPositionNode(PlanNode):
    """A stable sort by a hidden column that counts from 0 up to `count`, and that is then dropped."""

    name: str
    count: int
    keeps_origins: bool

    def _schema(self) -> Schema:
        return {name: column for name, column in self.inputs[0].schema.items() if name != self.name}


@keyword_record
class AggregateNode(PlanNode):
    """One row for each group, sorted by key."""

    keys: Sequence[str]
    measures: Sequence[Measure]

    def _schema(self) -> Schema:
        return {key: self.inputs[0].schema[key] for key in self.keys} | dict(self.columns)


@keyword_record
class GroupMapNode(PlanNode):
    """An op makes new rows of batches that hold whole groups. The batches come in the order of the keys."""

    keys: Sequence[str]
    op: Op

    def _schema(self) -> Schema:
        return self.columns


# Nodes that keep the order of the rows, but look at other rows.


@keyword_record
class LimitNode(PlanNode):
    rows: int


@keyword_record
class DistinctNode(PlanNode):
    keys: Sequence[str]
    keep_last: bool
    missing_differ: bool
    """A row with a missing key repeats no other."""


@keyword_record
class AnnotateNode(PlanNode):
    """An op adds `columns` to rows, given all rows with the same keys. A row that it drops gets missing values."""

    keys: Sequence[str]
    reads: Sequence[str]
    """The columns that the op needs besides the keys."""
    op: Op
    likely_types: Mapping[str, Type] = field(default_factory=dict)
    """For results that travel as text, the types that they will be cast to."""


@keyword_record
class WindowNode(AnnotateNode):
    op: ComputeWindow


@keyword_record
class JoinNode(PlanNode):
    """Adds the columns `names` of the matching rows of the second input. Paired keys have one type."""

    how: How
    keys: Sequence[str]
    right_keys: Sequence[str]
    names: Sequence[str]

    def _schema(self) -> Schema:
        left, right = self.inputs
        return {**left.schema, **{name: right.schema[name] for name in self.names}}


class BroadcastNode(PlanNode):
    """Adds the columns of the second input, which has one row, to every row."""

    def _schema(self) -> Schema:
        return {**self.inputs[0].schema, **self.inputs[1].schema}


@keyword_record
class CrossJoinNode(BroadcastNode):
    """Pairs every row with each row of the second input."""

    max_rows: int


# Nodes for columns that depend on the data.


@keyword_record
class DeferredNode(PlanNode):
    """The plan ends here for now. Once some rows have been looked at, `resume` gives the rest of it.

    Its `columns` are those that are known already. It is always the root.
    """

    other_columns: Column | None = None
    """What each of the other columns will be, if that is known."""

    def _schema(self) -> Schema:
        return self.columns


@keyword_record
class CollectNode(DeferredNode):
    """Defers until the rows of the last input are known."""

    resume: Callable[[PlanNode, Block], PlanNode]
    """Gets the first input, and those rows."""
    what: str
    """What the rows are, for a message that there are too many."""


@keyword_record
class InferNode(DeferredNode):
    """Defers until a user's function has been called on the first rows."""

    op: Transform
    resume: Callable[[PlanNode, Schema | None], PlanNode]
    """Gets the input, and the columns that the function made; None if no row came to show them."""


@keyword_record
class LoweredNode(PlanNode):
    """Stands for a part of the plan that has been turned into stages already, and so can no longer be rewritten."""

    original: PlanNode


@keyword_record
class ValuesNode(PlanNode):
    """Rows that the coordinator holds, as one batch."""

    block: Block
    original: PlanNode
    """The node that produced the rows."""


def walk(root: PlanNode) -> Iterator[PlanNode]:
    """Each node once, after its inputs."""
    return postorder(root, lambda node: node.inputs)


def sinks(root: PlanNode) -> Iterator[SinkNode]:
    """Yield every sink of a plan, including those of its side plans."""
    for node in walk(root):
        if isinstance(node, SinkNode):
            yield node
        elif isinstance(node, SideNode):
            yield from sinks(node.side)


def is_row_wise(side: PlanNode) -> bool:
    """Whether a side plan takes each row by itself, as far as it is planned, and so needs no pass of its own."""
    return all(
        is_row_wise(node.side) and not isinstance(node.side, DeferredNode)
        if isinstance(node, SideNode)
        else isinstance(node, SideStartNode | MapNode | SelectNode | SinkNode | InferNode)
        for node in walk(side)
    )


def consumers(root: PlanNode) -> Counter[PlanNode]:
    """How many nodes read each."""
    return Counter(each for node in walk(root) for each in node.inputs)


def sole_consumers(root: PlanNode) -> dict[PlanNode, PlanNode]:
    """Map each node that has only one consumer to that consumer."""
    counts = consumers(root)
    return {each: node for node in walk(root) for each in node.inputs if counts[each] == 1}


def transform(root: PlanNode, rebuild: Callable[[PlanNode, list[PlanNode]], PlanNode]) -> PlanNode:
    """Make a new plan from the leaves up. `rebuild` gets each old node, and what has become of its inputs."""
    rebuilt: dict[PlanNode, PlanNode] = {}
    for node in walk(root):
        rebuilt[node] = rebuild(node, [rebuilt[each] for each in node.inputs])
    return rebuilt[root]
