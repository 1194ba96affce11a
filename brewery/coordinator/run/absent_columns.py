"""Keeps an upsert from erasing stored values because a file or a record lacks their column.

`extract.union_columns` gives such a file missing values there, and a writer cannot tell those from empty cells. So an
upsert leaves out a column that all files of the run lack. In any other case a file is refused if one of its keys has a
value to lose: one that the destination holds, or one from an earlier file of the run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from brewery.connectors.base import Brew, Reader
from brewery.coordinator.run.file_order import open_some
from brewery.errors import DataError, JobError, Place
from brewery.plan import nodes
from brewery.plan.job import Job, PlacedStep
from brewery.plan.table import WRITING, Table
from brewery.schema import find_column, title
from brewery.steps.base import InternalStep

if TYPE_CHECKING:
    from brewery.coordinator.run.keys import DryRun


def sparing_absent(job: Job) -> Job:
    """The same job, with a last step that drops the columns for which an upsert has no values."""
    if not (job.destination and getattr(getattr(job.source, "extract", None), "union_columns", False)):
        return job
    load = job.destination.load
    if load.mode != "upsert" or load.allow_absent:
        return job
    needed = [*load.key, *filter(None, [getattr(load, "newer_by", None)])]

    def plan(table: Table) -> Table:
        absent = _unread(table.node).difference(find_column(name, table.schema) for name in needed)
        if names := ", ".join(repr(title(name)) for name in table.schema if name in absent):
            table.note(f"no file of this load has {names}, so the stored values are kept")
        return table.without(absent)

    return replace(job, steps=[*job.steps, PlacedStep(InternalStep(planner=plan), Place(step=WRITING))])


def refuse_erasing(sink: nodes.SinkNode, job: Job, brew: Brew, dry_run: DryRun | None) -> None:
    """Without `dry_run` the keys are not looked at, so any of them may have a value."""
    load = sink.destination.load
    if load.mode not in ("upsert", "scd2") or load.allow_absent:
        return
    scan, loaded = _traced(sink, sink.schema)
    if not isinstance(scan, nodes.ScanNode):
        return

    @cache
    def stored() -> set[str]:
        if not sink.destination.has_rows(job.folders):
            return set()
        held = sink.destination.column_names(job.folders)
        return _traced(sink, (name for name in sink.schema if held is None or find_column(title(name), held)))[1]

    lacking = defaultdict[str, list[str]](list)
    for label, column, is_in_earlier_file in scan.reader.absent_columns(brew):
        if column in loaded and (is_in_earlier_file or column in stored()):
            lacking[column].append(label)
    for column, labels in lacking.items():
        filled = [name for name in sink.schema if column in _traced(sink, [name])[1]]
        if culprit := _first_erasing(job, scan.reader, labels, filled, dry_run) if dry_run else labels[0]:
            message = f"the file lacks column {title(column)!r}, so mode {load.mode} would erase stored values"
            hint = "Add the column to the file, or drop it in a step. To erase them, set `load.allow_absent` to true."
            raise DataError(message, Place(culprit), hint)


def refuse_erasing_records(sink: nodes.SinkNode, job: Job, brew: Brew, dry_run: DryRun | None) -> None:
    """Without `dry_run`, any row of the destination may have a value to lose."""
    load = sink.destination.load
    if load.mode not in ("upsert", "scd2") or load.allow_absent:
        return
    scan = _traced(sink, ())[0]
    if not (isinstance(scan, nodes.ScanNode) and (records := scan.reader.sparse_records())):
        return
    lacked, key = set(records.lacked_columns(brew)), {find_column(name, sink.schema) for name in load.key}
    sources = {name: own for name in sink.schema if name not in key and (own := _traced(sink, [name])[1] & lacked)}
    if not sources:
        return
    if dry_run:
        from brewery.coordinator.run.absent_keys import first_erasing_record

        found = first_erasing_record(job, scan.reader, records, sources, dry_run)
    else:
        found = (Place(scan.label), min(map(min, sources.values()))) if sink.destination.has_rows(job.folders) else None
    if found:
        message = f"a record lacks the key {title(found[1])!r}, so mode {load.mode} would erase a value"
        hint = (
            "If an absent key means null, set `load.allow_absent` to true. If it means no change, load whole records."
        )
        raise DataError(message, found[0], hint)


def _first_erasing(job: Job, reader: Reader, lacking: list[str], filled: Sequence[str], dry_run: DryRun) -> str | None:
    """The first of the `lacking` files that has a key with a value in one of the `filled` columns."""
    from brewery.coordinator.run.keys import KeySurvey

    survey, open = KeySurvey(job, dry_run), partial(open_some, job, reader)
    order = [each.label for each in reader.inputs or ()]

    def erase(labels: Sequence[str]) -> bool:
        keys = survey.loaded(partial(open, labels))
        earlier = set(order[: order.index(labels[-1])]).difference(lacking)
        if earlier and survey.loaded(partial(open, earlier), among=keys, filled=filled).frame.height:
            return True
        return bool(survey.stored(keys, filled).frame.height)

    try:
        if not erase(lacking):
            return None
        return lacking[0] if len(lacking) == 1 else next((each for each in lacking if erase([each])), None)
    except (DataError, JobError):
        return lacking[0]


def _unread(node: nodes.PlanNode) -> set[str]:
    """The columns that no file of the run has, and to which no step gives a value."""
    from brewery.ops.rows import convert, infer, text

    keeping = (convert.Convert, convert.Parse, convert.KeepAsText, infer.Prove, infer.KeepCodes, text.TrimText)
    path = []
    while node.inputs:
        path.append(node)
        node = node.inputs[0]
    names = set(node.reader.unread_columns()) if isinstance(node, nodes.ScanNode) else set()
    for node in reversed(path):
        if isinstance(node, nodes.SelectNode):
            names = {name for name, source in node.sources.items() if source in names}
        elif isinstance(node, nodes.UnionNode):
            names = set()
        elif not (isinstance(node, nodes.MapNode) and isinstance(node.op, keeping)):
            names = names.difference(node.columns).intersection(node.schema)
    return names


def _traced(node: nodes.PlanNode, columns: Iterable[str]) -> tuple[nodes.PlanNode, set[str]]:
    """Return the node where the rows start, and those of its columns on which these may depend."""
    names = set(columns)
    while True:
        if isinstance(node, nodes.LoweredNode | nodes.ValuesNode):
            node = node.original
        elif node.inputs:
            names, node = _made_from(node, names), node.inputs[0]
        else:
            return node, names


def _made_from(node: nodes.PlanNode, names: set[str]) -> set[str]:
    given = node.inputs[0].schema
    if isinstance(node, nodes.SelectNode):
        return {source for name, source in node.sources.items() if name in names}
    if isinstance(node, nodes.JoinNode):
        return names if names.isdisjoint(node.names) else names.difference(node.names).union(node.keys)
    if isinstance(node, nodes.UnionNode) or names.isdisjoint(node.columns):
        return names
    reads = node.op.reads if isinstance(node, nodes.MapNode) else None
    return names.difference(node.columns).union(given if reads is None else reads)
