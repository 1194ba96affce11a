"""Walks a job's steps, from its source to its destination."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile

from brewery.connectors.base import Source
from brewery.errors import BreweryError, JobError, MissingColumn, Place
from brewery.plan.job import Job, PlacedStep
from brewery.plan.nodes import CollectNode, DeferredNode, InferNode, PlanNode, SinkNode
from brewery.plan.table import WRITING, PlanContext, Table

_ANY_HEADING = "\x00"
"""Stands for the columns of a pivot that no later step names."""


def plan_job(job: Job, context: PlanContext) -> PlanNode:
    """Open the sources, check every step that can be checked without rows, and return the root of the plan."""
    context = replace(context, run_time=job.run_time or context.run_time)
    table = plan_steps(read(context, job.source, job.source_name), job.steps, is_last=True)
    if not job.destination:
        return table.node
    sink = partial(SinkNode, step=job.destination_name or WRITING, destination=job.destination, is_main=True)
    return table.after(lambda rows: rows.at(sink(inputs=[rows.node]))).node


def read(context: PlanContext, source: Source, name: str | None) -> Table:
    """Open a source. If the user has named it, reports and errors use that name."""
    try:
        table = Table.read(context, source)
    except BreweryError as error:
        error.place = error.place._replace(step=error.place.step or name)
        raise
    return table.at(replace(table.node, step=name)) if name else table


def plan_steps(table: Table, steps: Sequence[PlacedStep], *, is_last: bool = False, number: int = 0) -> Table:
    """`is_last` says that no step follows these, and `number` how many came before them."""
    last_to_reject = max((index for index, (step, _) in enumerate(steps) if step.can_reject), default=-1)
    for index, (step, place) in enumerate(steps):
        number += step.is_numbered
        place = place._replace(step=place.step or f"{number} ({step.op})")
        with _placing_errors(place):
            table = step.plan(Table(table.context, table.node, place.step, not is_last or index < last_to_reject))
        if isinstance(table.node, CollectNode | InferNode):
            return _defer(table, table.node, place, steps[index + 1 :], is_last, number)
    return table


def _defer(
    table: Table, node: CollectNode | InferNode, place: Place, steps: Sequence[PlacedStep], is_last: bool, number: int
) -> Table:
    _check_ahead(table, node, steps, number)
    resume: Callable[..., PlanNode] = _placing_errors(place)(node.resume)
    table = table.at(replace(node, resume=resume, other_columns=None))
    return table.after(lambda rows: plan_steps(rows, steps, is_last=is_last, number=number))


def _check_ahead(table: Table, node: DeferredNode, steps: Sequence[PlacedStep], number: int) -> None:
    """Check the steps after a pivot before the run, assuming that each unknown name is one of its headings."""
    if node.other_columns is None:
        return
    steps = list(takewhile(lambda placed: placed.step.is_checked_ahead, steps))
    columns = {**node.columns, _ANY_HEADING: node.other_columns}
    while True:
        try:
            plan_steps(Table(replace(table.context, notes=[]), PlanNode(columns=columns)), steps, number=number)
            return
        except MissingColumn as error:
            if error.name in columns:
                error.hint = "An earlier step has dropped or renamed it."
                raise
            columns = {**columns, error.name: node.other_columns}


@contextmanager
def _placing_errors(place: Place) -> Iterator[None]:
    try:
        yield
    except JobError as error:
        if not error.place.file:
            error.place = place._replace(step=error.place.step or place.step)
        raise
    except RecursionError:  # A computed text's sample is made on demand, from those of the texts before it.
        hint = "Cast it to its type earlier, or compute it in fewer steps."
        raise JobError("too many steps compute one text from another", place, hint) from None
