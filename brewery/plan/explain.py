"""Describes a plan for `brewery explain` and `--profile`: its stages, strategies and columns."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from brewery.declarations.secrets import mask
from brewery.declarations.sizes import show_size
from brewery.graphs import postorder
from brewery.piece import total_size
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode
from brewery.plan.strategies import (
    BROADCAST,
    TOTALS,
    counts_values,
    has_only_totals,
    max_broadcast_bytes,
    only_numbers_rows,
)
from brewery.schema import HIDDEN_MARK, title
from brewery.schema.overlay import updated

_STREAMING = (
    nodes.MapNode
    | nodes.SelectNode
    | nodes.SinkNode
    | nodes.SideNode
    | nodes.JoinNode
    | nodes.BroadcastNode
    | nodes.DrainNode
)
"""These take the rows of their first input as they come, and so are in its stage."""


@dataclass
class Operator:
    """A line of the explanation: one node, or the row-wise nodes of one step."""

    stage: int
    """Stages are numbered in the order in which they run. Rows wait in a shuffle from one to the next."""
    step: str | None
    action: str
    strategy: str | None = None
    columns_read: list[str] | None = None
    """For a source: the columns that the job needs."""
    columns_built: list[str] | None = None
    """The columns read whose values some step looks at. The others are only copied."""
    rows: int | None = None
    """After a run: how many rows it produced."""
    seconds: float | None = None
    """After a run: the time that all brewers spent on it."""
    branches: list[list[Operator]] = field(default_factory=list)
    """Its inputs after the first. The first input is the next operator in the same list."""


@dataclass
class Explanation:
    operators: list[Operator]
    """From the destination to the main source."""
    rewrites: list[str]
    """The names of the rewrites that changed the plan."""


@dataclass
class Measured:
    """What running a node showed."""

    rows: int | None = None
    seconds: float = 0.0
    strategy: str | None = None
    became: PlanNode | None = None
    """For a deferred node, the rest of the plan."""


def explain(
    root: PlanNode,
    rewrites: Sequence[str],
    memory_bytes: int,
    secrets: Collection[str],
    measured: Mapping[PlanNode, Measured] | None,
) -> Explanation:
    return Explanation(_Explainer(root, memory_bytes, secrets, measured).operators(), list(dict.fromkeys(rewrites)))


def lines_of(explanation: Explanation) -> Iterator[str]:
    yield from _lines(explanation.operators, "", "")
    yield f"Rewrites: {', '.join(explanation.rewrites) or 'none'}"


class _Explainer:
    def __init__(
        self, root: PlanNode, memory_bytes: int, secrets: Collection[str], measured: Mapping[PlanNode, Measured] | None
    ) -> None:
        self._secrets = secrets
        self._memory_bytes = memory_bytes
        self._measured = measured
        self._root = self._resolved(root)
        self._order = list(postorder(self._root, self._inputs))
        self._stages = self._number_stages()
        self._built = self._find_built_columns()
        self._shown: set[PlanNode] = set()

    def operators(self, node: PlanNode | None = None) -> list[Operator]:
        operators: list[Operator] = []
        node = node or self._root
        while node not in self._shown:
            self._shown.add(node)
            operator, inputs = self._operator(node), self._inputs(node)
            last = operators[-1] if operators else None
            if (
                last
                and last.step == operator.step
                and last.stage == operator.stage
                and not (last.action and operator.action)
            ):
                last.action, last.strategy = last.action or operator.action, last.strategy or operator.strategy
                last.seconds = None if last.seconds is None else last.seconds + (operator.seconds or 0)
            else:
                operators.append(operator)
            operators[-1].branches += map(self.operators, inputs[1:])
            if not inputs:
                return operators
            node = inputs[0]
        rows = mask(node.label, self._secrets) if isinstance(node, nodes.ScanNode) else "the same rows"
        return [*operators, Operator(self._stages[node], node.step, f"{rows}, read again")]

    def _resolved(self, node: PlanNode) -> PlanNode:
        while True:
            if isinstance(node, nodes.LoweredNode):
                node = node.original
            elif self._measured and node in self._measured and (became := self._measured[node].became):
                node = became
            else:
                return node

    def _inputs(self, node: PlanNode) -> list[PlanNode]:
        if isinstance(node, nodes.SideNode):
            return [self._resolved(node.inputs[0]), self._resolved(node.side)]
        return list(map(self._resolved, [node.original] if isinstance(node, nodes.ValuesNode) else node.inputs))

    def _shares_pass(self, node: PlanNode) -> bool:
        return isinstance(node, nodes.SideNode) and nodes.is_row_wise(self._resolved(node.side))

    def _number_stages(self) -> dict[PlanNode, int]:
        """Identify each stage by its last node, and number the stages in the order in which those nodes run."""
        ends, later = {self._root: self._root}, set()
        for node in reversed(self._order):
            for place, each in enumerate(self._inputs(node)):
                is_streamed = (
                    isinstance(node, nodes.UnionNode)
                    or self._shares_pass(node)
                    or (isinstance(node, _STREAMING) and not place)
                )
                if node in later or (isinstance(node, nodes.SideNode) and not is_streamed):
                    later.add(each)
                if not is_streamed or each not in ends:
                    ends[each] = ends[node] if is_streamed else each
        last_nodes = sorted((node for node in self._order if ends[node] is node), key=later.__contains__)
        numbers = dict(zip(last_nodes, count(1), strict=False))
        return {node: numbers.get(end, 0) for node, end in ends.items()}

    def _find_built_columns(self) -> set[tuple[PlanNode, str]]:
        """Follow each source's columns for as long as they are unchanged, and note those that a node looks at."""
        built: set[tuple[PlanNode, str]] = set()
        sources: dict[PlanNode, Mapping[str, Sequence[tuple[PlanNode, str]]]] = {}
        forks: dict[PlanNode, list[PlanNode]] = {
            node.start: self._inputs(node)[:1] for node in self._order if isinstance(node, nodes.SideNode)
        }
        for node in self._order:
            inputs = [sources[each] for each in forks.get(node, self._inputs(node))]
            for own, names in zip(inputs, _looks_at(node), strict=False):
                built.update(column for name in (own if names is None else names) for column in own.get(name, ()))
            if isinstance(node, nodes.ScanNode):
                sources[node] = {name: [(node, name)] for name in node.columns}
            elif isinstance(node, nodes.SelectNode):
                sources[node] = {name: inputs[0].get(source, ()) for name, source in node.sources.items()}
            elif len(inputs) == 1 or isinstance(node, nodes.SideNode):
                sources[node] = updated(inputs[0], dict.fromkeys(node.columns, ()))
            else:
                sources[node] = {name: [each for own in inputs for each in own.get(name, ())] for name in node.schema}
        return built

    def _operator(self, node: PlanNode) -> Operator:
        action, strategy = self._describe(node)
        operator = Operator(self._stages[node], node.step, mask(action, self._secrets), strategy)
        if isinstance(node, nodes.ScanNode):
            operator.columns_read = list(map(title, node.columns))
            operator.columns_built = [title(name) for name in node.columns if (node, name) in self._built]
        if self._measured is not None:
            measured = self._measured.get(node, Measured())
            operator.rows, operator.seconds = measured.rows, measured.seconds
            operator.strategy = measured.strategy or operator.strategy
        return operator

    def _describe(self, node: PlanNode) -> tuple[str, str | None]:
        """What a node does, and how. A row-wise step is described by its name alone."""
        match node:
            case nodes.ScanNode():
                size = node.reader.size_bytes
                return f"read {node.label}{'' if size is None else f' ({show_size(size)})'}", None
            case nodes.SinkNode(destination=destination):
                return f"{destination.describe()} ({destination.load.mode})", None
            case nodes.SideNode():
                return "side output", "in the same pass" if self._shares_pass(node) else "in a later pass of its own"
            case nodes.SideStartNode():
                return "the same rows", None
            case nodes.SortNode():
                return f"sort{_by(node.order.keys)}", "shuffle by range"
            case nodes.AggregateNode():
                sent = "counts of values" if counts_values(node.measures) else "partial states"
                return f"group{_by(node.keys)}", f"shuffle {sent} by range"
            case nodes.GroupMapNode():
                return f"reshape groups{_by(node.keys)}", "shuffle by range"
            case nodes.GroupByPositionNode():
                return "order by column", "shuffle"
            case nodes.LimitNode():
                return f"keep the first {node.rows:,}", None
            case nodes.DistinctNode():
                return f"keep one row{_by(node.keys)}", "shuffle keys by hash"
            case nodes.WindowNode() if only_numbers_rows(node.op):
                return "number the rows", "count the rows of each chunk first"
            case nodes.WindowNode() if has_only_totals(node.op):
                return f"look across rows{_by(node.keys)}", f"{TOTALS} if they are few, or else shuffle keys by hash"
            case nodes.AnnotateNode():
                return f"look across rows{_by(node.keys)}", "shuffle keys by hash"
            case nodes.JoinNode():
                return f"{node.how} join{_by(node.keys)}", self._join_strategy(node.inputs[1])
            case nodes.BroadcastNode():
                return "cross join" if isinstance(node, nodes.CrossJoinNode) else "add a total", BROADCAST
            case nodes.UnionNode():
                return "one input after the other", None
            case nodes.DeferredNode():
                return "the columns depend on the data, so the rest is planned during the run", None
        return "", None

    def _join_strategy(self, right: PlanNode) -> str:
        limit, scans = max_broadcast_bytes(self._memory_bytes), nodes.walk(right)
        size = total_size(node.reader.size_bytes for node in scans if isinstance(node, nodes.ScanNode))
        if size is not None and size <= limit:
            return BROADCAST
        return f"{BROADCAST} if it measures up to {show_size(limit)}, or else shuffle keys by hash"


def _looks_at(node: PlanNode) -> list[Sequence[str] | None]:
    """For each input, the columns whose values the node needs; None for all."""
    match node:
        case nodes.MapNode(op=op):
            return [None if op.reads is None else list(op.reads)]
        case nodes.SortNode():
            return [node.order.keys]
        case nodes.AggregateNode():
            return [[*node.keys, *(measure.column for measure in node.measures if measure.column is not None)]]
        case nodes.AnnotateNode():
            return [[*node.keys, *node.reads]]
        case nodes.JoinNode():
            return [node.keys, node.right_keys]
        case nodes.DistinctNode() | nodes.GroupMapNode():
            return [node.keys]
    return []


def _by(keys: Sequence[str]) -> str:
    return f" by {_listed([title(key).removeprefix(HIDDEN_MARK) for key in keys])}" if keys else ""


def _listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join([*names[:most], *([f"and {len(names) - most:,} more"] if len(names) > most else [])]) or "none"


def _lines(operators: Sequence[Operator], first_indent: str, indent: str) -> Iterator[str]:
    for number, operator in enumerate(operators):
        words = ": ".join(filter(None, [operator.step and _step_name(operator.step), operator.action]))
        figures = [] if operator.seconds is None else [f"{operator.seconds:.3f} s"]
        figures += [] if operator.rows is None else [f"{operator.rows:,} row{'s' * (operator.rows != 1)}"]
        words += f"  ({', '.join(figures)})" if figures else ""
        yield f"{indent if number else first_indent}[{operator.stage}] {words}"
        margin = indent + ("│   " if operator.branches or number + 1 < len(operators) else "    ")
        if operator.strategy:
            yield f"{margin}strategy: {operator.strategy}"
        if operator.columns_read is not None:
            yield f"{margin}columns read: {_listed(operator.columns_read)}"
            yield f"{margin}columns built: {_listed(operator.columns_built or [])}"
        for branch in operator.branches:
            yield from _lines(branch, f"{indent}├─ ", f"{indent}│  ")


def _step_name(step: str) -> str:
    return f"step {step}" if step[0].isdigit() else step
