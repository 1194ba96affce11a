"""A step of type `project`. It is an action, whose parameters are the step's own keys."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from time import monotonic
from typing import Any, Literal

from pydantic import Field

from brewery.connectors.base import Folders
from brewery.declarations.model import Names
from brewery.errors import NOWHERE, JobError, did_you_mean
from brewery.manifest.document import YamlNode
from brewery.manifest.options import LoadOptions, RunStamp
from brewery.manifest.project import find_project, known_environments, shown_name
from brewery.manifest.validation import REPORTED, validated
from brewery.workflow.actions import SETTERS
from brewery.workflow.actions.base import Action, Context, Result, Timeout
from brewery.workflow.checks import is_known
from brewery.workflow.history.reader import History
from brewery.workflow.history.recorder import secret_params
from brewery.workflow.history.records import APPENDED, StepRecord
from brewery.workflow.logs import Log
from brewery.workflow.model import Name, Workflow
from brewery.workflow.resume import EarlierRun
from brewery.workflow.runner import Outcome, WorkflowRun
from brewery.workflow.stages import Project, ProjectRun, load_project
from brewery.workflow.unattended import Overlap, ProjectBusy, alone_in, refuse_secrets, run_to_success

_SHOWN_LINES = 5


class SubProject(Action):
    results = ("status", "rows", "duration", "param")

    project: Name = Field(description="Its folder, from the root of the calling project.")
    ref: Literal["path", "name"] = "path"
    env: Name = Field("inherit", description="`inherit`, `none`, or the name of one of its environments.")
    params: dict[str, Any] = Field({}, description="These rank as -P does.")
    variables: dict[str, str] = Field({}, description="Variables for this call only.")
    workflows: Names = Field([], description="By default, those of its thread.")
    outputs: Names = Field([], description="The parameters of its own that later steps may read.")
    isolation: Literal["inprocess", "subprocess"] = Field("inprocess", description="Accepted; has no effect.")
    timeout: Timeout | None = None
    overlap: Overlap = "wait"

    @classmethod
    def check_files(cls, body: YamlNode, folders: Folders, options: LoadOptions) -> None:
        params = body.get("params") or YamlNode({}, NOWHERE)
        refuse_secrets(params)
        refuse_secrets(body.get("variables"))
        rest = body.with_entry("params", YamlNode({}, NOWHERE))
        if isinstance(params.value, dict) and is_known(rest):  # Otherwise, only the run can check it.
            values = {name: node.plain() if is_known(node) else REPORTED for name, node in params.value.items()}
            validated(cls, rest, "project")._load(folders, options, values)

    def run(self, context: Context) -> Result:
        started_at = monotonic()
        project = self._load(context.folders, context.options, self.params)
        # A project that calls another workflow of its own would wait for itself.
        is_caller = any(find_project(file.parent) == project.folder for file in context.options.callers)
        if context.identity:  # A retry or a resumed run then finds this batch, and repeats nothing that it has done.
            batch = hashlib.blake2b(ascii((context.identity, self.params)).encode(), digest_size=8).hexdigest()
            project = project._replace(batch=batch, is_resumed=True)
        run = ProjectRun(project, _StepHost(context))
        try:
            with nullcontext() if is_caller else alone_in(project.folder, waits=self.overlap == "wait"):
                run_to_success(run, self.timeout)
        except ProjectBusy as error:
            if self.overlap == "fail":
                raise
            context.log(f"Skipped: {error}.")
            return {"status": "skipped", "rows": 0, "duration": 0, "param": {}}
        history = History(project.folder)
        steps = (step for outcome in run.outcomes for step in history.steps(outcome.run.id or 0, None))
        return {
            "status": "success",
            "rows": sum(outcome.run.rows_written for outcome in run.outcomes),
            "duration": round(monotonic() - started_at, 3),
            "param": self._outputs(project, run.outcomes),
            APPENDED: any(step.result.get(APPENDED) for step in steps),
        }

    def _load(self, folders: Folders, caller: LoadOptions, params: Mapping[str, Any]) -> Project:
        if self.ref == "name":
            raise JobError("Brewery does not support Hydra's `ref: name`", hint="Give the project's folder.")
        folder = Path(os.path.realpath((folders.project or folders.job) / os.path.expanduser(self.project)))
        if find_project(folder) != folder:
            hint = "Give a folder that holds .hydra/, from the root of the calling project."
            raise JobError(f"there is no project at {shown_name(folder)}", hint=hint)
        inherited = caller.env if known_environments([folder], folder) else None
        options = LoadOptions(
            params,
            env={"inherit": inherited, "none": None}.get(self.env, self.env),
            variables={"HYDRA_ENV": "", **self.variables},
            callers=caller.callers,
            strict=caller.strict,
            provisional=caller.provisional,
            run=caller.run and RunStamp(caller.run.time),
        )
        project = load_project(folder, options, self.workflows)
        project.check_params(params, self.outputs)
        return project

    def _outputs(self, project: Project, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        params = {name: value for each in project.workflows.values() for name, value in each.scope.params.items()}
        withheld = {name for name, value in params.items() if secret_params({name: value})}
        setters = [step for each in outcomes for step in each.steps if step.kind in SETTERS]
        for step in setters:
            if step.state == "succeeded":
                params[step.result["name"]] = step.result.get("value")
                withheld.update([step.result["name"]] if step.withheld else [])
        for name in self.outputs:
            if name not in params:
                raise JobError(f"the project has no parameter {name!r} to give", hint=did_you_mean(name, params))
            if name in withheld:
                raise JobError(f"the output {name!r} holds a secret, or is too large")
        return {name: params[name] for name in self.outputs}


class _StepHost:
    """Runs the called project's workflows, and writes their steps to the log of the calling step."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def begin(self, workflow: Workflow, earlier: EarlierRun | None, batch: str) -> WorkflowRun:
        def show(title: str, step: StepRecord, log: Log) -> None:
            lines = [f"  {line}" for line in log.last(_SHOWN_LINES)]
            context.log("\n".join([f"{workflow.name}.{title}: {step.state}", *lines]))

        context = self._context
        workflow = workflow._replace(secrets=workflow.secrets | context.recorder.secrets)
        settings = context.settings._replace(resume=earlier is not None)
        return WorkflowRun(
            workflow, context.executor, settings, trigger="project", batch=batch, earlier=earlier, listener=show
        )

    def ended(self, outcome: Outcome) -> None:
        if outcome.has_published:
            self._context.recorder.count(outcome.run._asdict())

    def note(self, text: str) -> None:
        self._context.log(text)
