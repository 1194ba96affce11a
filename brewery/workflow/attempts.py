"""Carries out one job or action, as many times as its `retry` allows."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from brewery.coordinator.run.report import Settings, Watcher
from brewery.errors import BreweryError, JobError
from brewery.manifest import LoadOptions, load_job
from brewery.manifest.document import YamlNode
from brewery.manifest.scope import credentials_in
from brewery.manifest.validation import validated
from brewery.plan.job import Job
from brewery.workflow.actions import ACTIONS, SETTERS
from brewery.workflow.checks import job_folder
from brewery.workflow.history.recorder import Recorder, secret_params
from brewery.workflow.history.records import APPENDED, TOP, StepRecord
from brewery.workflow.inputs import Inputs
from brewery.workflow.jobs import (
    Cancelled,
    PartlyDone,
    explain,
    has_left_rows,
    run_as_step,
    state_after,
    until_cancelled,
)
from brewery.workflow.logs import Log
from brewery.workflow.model import Workflow, WorkflowStep

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor

LoadJob = Callable[[Path, LoadOptions], Job]
_STREAMS = ("-", os.devnull)


class Attempts:
    """One instance serves all the steps of a run."""

    def __init__(
        self,
        workflow: Workflow,
        recorder: Recorder,
        executor: Executor,
        settings: Settings,
        watcher: Watcher | None,
        working_dir: Path,
        reused: Iterable[StepRecord],
        earlier: Iterable[StepRecord],
    ) -> None:
        self._workflow = workflow
        self._recorder = recorder
        self._executor = executor
        self._settings = settings
        self._watcher = watcher
        self._working_dir = working_dir
        self._owners = {output: step.key for step in reused for output in step.result.get("replaced", ())}
        self._unfinished = {step.key for step in earlier if step.started_at and step.state != "succeeded"}
        """Only these steps of the run that is resumed can have left a checkpoint."""
        self._partly_appended: set[str] = set()

    def perform(
        self, step: WorkflowStep, record: StepRecord, inputs: Inputs, log: Log, load: LoadJob = load_job
    ) -> StepRecord:
        while True:
            record = record._replace(attempts=record.attempts + 1)
            log.attempt = record.attempts
            try:
                body = self.fill(step.body, inputs)
                if step.kind == "job":
                    folder = job_folder(body, self._workflow.file.parent)
                    params = {**self._workflow.options.params, **inputs.params}
                    record = record._replace(job=self._recorder.relative(folder), params=params)
                    job = load(folder, replace(self._workflow.options, params=params, run=inputs.scope.run))
                    return self._job(step, job, record, log)._replace(state="succeeded")
                return self._action(body, record, inputs, log)._replace(state="succeeded")
            except Exception as error:
                if record.key in self._partly_appended:
                    record = record._replace(result={APPENDED: True})
                failure = self.failure(record, error, log)
                if isinstance(error, PartlyDone):
                    return failure
            if failure.state != "failed" or not step.retry or record.attempts > step.retry.max:
                return failure
            wait_s = step.retry.wait_s(record.attempts)
            log.write(f"Attempt {record.attempts} failed: {failure.error}\nTrying again in {wait_s:g} s.")
            if self._recorder.cancelled.wait(wait_s):
                return self.failure(record, Cancelled(), log)

    def failure(self, record: StepRecord, error: Exception, log: Log) -> StepRecord:
        if not isinstance(error, BreweryError):
            import traceback

            log.write("".join(traceback.format_exception(error)) + "This is a bug in Brewery. Please report it.")
        return record._replace(state=state_after(error), error=explain(error))

    def fill(self, node: YamlNode, inputs: Inputs, *, for_condition: bool = False) -> YamlNode:
        """Fill in placeholders, and tell the recorder to mask any secrets among their values."""
        try:
            filled = inputs.fill(node, for_condition=for_condition)
        finally:
            self._recorder.hide(inputs.scope.secrets.copy())
        self._recorder.hide(credentials_in(filled))
        return filled

    def _action(self, body: YamlNode, record: StepRecord, inputs: Inputs, log: Log) -> StepRecord:
        from brewery.workflow.actions.base import Context

        action = validated(ACTIONS[record.kind], body, record.kind)
        self._recorder.save(record)
        workflow, stamp = self._workflow, inputs.scope.run
        callers = (*workflow.options.callers, workflow.file)
        upstream = [step.started_at for step in inputs.steps.values() if step.kind not in SETTERS]
        context = Context(
            step=record.name,
            folders=self._workflow.folders,
            working_dir=self._working_dir,
            params={**inputs.scope.params, **inputs.params},
            run_time_params={*self._workflow.options.params, *inputs.params},
            variables=inputs.scope.variables,
            fill=lambda node: self.fill(node, inputs),
            log=log.write,
            executor=self._executor,
            settings=self._settings,
            options=replace(workflow.options, env=workflow.scope.env, run=stamp, callers=callers),
            recorder=self._recorder,
            identity=f"{workflow.file} {stamp} {record.key} {upstream}" if self._recorder.id else None,
        )
        with until_cancelled(self._recorder.cancelled):
            return record._replace(result=action.run(context))

    def _job(self, step: WorkflowStep, job: Job, record: StepRecord, log: Log) -> StepRecord:
        self._recorder.hide([*job.secrets, *secret_params(job.params)])
        job = replace(job, secrets=self._recorder.secrets)  # A parameter may carry another step's secret.
        appending = [
            each for each in job.destinations if each.load.mode == "append" and each.load.table not in _STREAMS
        ]
        if not all(each.load.atomic for each in appending):
            record = record._replace(result={APPENDED: True})  # A kill would leave some rows, and no word of them.
        self._recorder.save(record)
        replaced = self._claim_outputs(step, job, record.key) if record.parent != TOP else []
        settings = self._settings._replace(resume=self._settings.resume and record.key in self._unfinished)
        try:
            report, done = run_as_step(job, record, self._recorder, log.write, self._executor, settings, self._watcher)
        except Exception as error:
            self._recorder.has_published |= has_left_rows(error)
            if appending and has_left_rows(error):
                self._partly_appended.add(record.key)
                if step.retry and state_after(error) == "failed":
                    raise PartlyDone(explain(error), hint="It is not retried, as rows would be repeated.") from None
            raise
        if appending and any(each.rows for each in report.outputs) and not job.source.incremental:
            done = done._replace(result={**done.result, APPENDED: True})
        if record.parent != TOP and any(each.load.mode == "upsert" for each in job.destinations):
            done = done._replace(result={**done.result, "upserted": True})  # For `reusable`.
        return done._replace(result={**done.result, "replaced": replaced}) if replaced else done

    def _claim_outputs(self, step: WorkflowStep, job: Job, key: str) -> list[str]:
        """Keep the items of a mapped step from overwriting each other. Returns a digest of each such output."""
        from hashlib import blake2b

        digests = []
        for name, identity in _replaced_outputs(job):
            digests.append(blake2b(ascii((step.name, self._recorder.masked(identity))).encode()).hexdigest()[:20])
            if self._owners.setdefault(digests[-1], key) != key:
                hint = "Put a placeholder for the item in its name, or append to it."
                raise JobError(f"each item would replace what the one before wrote to {name}", step.place, hint)
        return digests


def _replaced_outputs(job: Job) -> Iterator[tuple[str, str]]:
    """The name and the identity of all that a job overwrites."""
    for destination in job.destinations:
        if destination.load.mode == "replace" and destination.load.table not in _STREAMS:
            yield destination.describe(), f"{job.folders.job} {destination.model_dump()}"
    if job.rejects and job.rejects.table not in _STREAMS:
        yield job.rejects.table, str(job.folders.resolve(job.rejects.table))
