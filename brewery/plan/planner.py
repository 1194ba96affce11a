"""Walks a job's steps, from its source to its destination."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from brewery.errors import JobError
from brewery.plan.engine import Engine
from brewery.plan.job import Job, PlacedStep
from brewery.plan.table import Table


def plan_job(job: Job, engine: Engine) -> Table:
    """Return the job's last stage, not yet run. Steps that need all rows run the earlier ones on the way."""
    table = plan_steps(Table.read(engine, job.source), job.steps, is_last=True)
    table = replace(table, step=None)
    return table.pour(job.destination) if job.destination else table


def plan_steps(table: Table, steps: Sequence[PlacedStep], *, is_last: bool = False) -> Table:
    """`is_last` says that no step follows these."""
    number = 0
    for index, (step, place) in enumerate(steps):
        number += step.is_numbered
        label = f"{number} ({step.op})"
        needs_origins = not is_last or any(later.step.can_reject for later in steps[index + 1 :])
        try:
            table = step.plan(replace(table, step=label, needs_origins=needs_origins))
        except JobError as error:
            if not error.place.file:
                error.place = place._replace(step=error.place.step or label)
            raise
        except RecursionError:  # A computed text's sample is made on demand, from those of the texts before it.
            hint = "Cast it to str after every hundred or so."
            raise JobError("too many steps compute one text from another", place._replace(step=label), hint) from None
    return table
