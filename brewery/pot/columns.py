"""Finds the columns of a job's result, by running it only until its last step has been planned."""

from __future__ import annotations

from dataclasses import replace

from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.preview import without_outputs
from brewery.coordinator.run.report import Settings
from brewery.plan.job import Job, PlacedStep
from brewery.plan.table import Table
from brewery.schema import Schema, title
from brewery.steps.base import Step


def columns_of(job: Job, executor: Executor, settings: Settings) -> dict[str, str]:
    steps = [PlacedStep(_ProveTypes()), *job.steps, PlacedStep(_Stop())]
    try:
        run_job(without_outputs(replace(job, steps=steps)), executor, settings)
    except _Planned as planned:
        return {title(name): str(column.type) for name, column in planned.schema.items()}
    raise AssertionError("the last step was not planned")


class _Planned(Exception):
    def __init__(self, schema: Schema) -> None:
        self.schema = schema


class _ProveTypes(Step):
    op = "schema"
    is_numbered = False

    def plan(self, table: Table) -> Table:
        table.context.guesses.may_guess = False  # The run stops too early to prove a guess.
        return table


class _Stop(Step):
    op = "schema"

    def plan(self, table: Table) -> Table:
        raise _Planned(table.schema)
