"""The workflows and jobs that a server offers. Requests name them; no path from a request is ever opened."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from brewery.declarations.secrets import mask, masking_errors
from brewery.errors import BreweryError, JobError, Place, shorten
from brewery.manifest.loader import JobLoader
from brewery.manifest.options import DEFAULTS, LoadOptions
from brewery.manifest.project import find_yaml
from brewery.manifest.validation import REPORTED
from brewery.server.manifests import Manifests, Stamp
from brewery.server.parameters import Parameters
from brewery.server.refusals import NotFound
from brewery.server.schemas import JobView, ParameterView
from brewery.workflow.history.reader import History
from brewery.workflow.history.recorder import masked, secret_params
from brewery.workflow.history.records import history_root
from brewery.workflow.jobs import explain
from brewery.workflow.loader import load_workflow, read_trigger
from brewery.workflow.model import Trigger, Workflow
from brewery.workflow.project import job_folders, workflow_files
from brewery.workflow.triggers import ProjectTrigger, read_triggers


@dataclass
class WorkflowSummary:
    """What a workflow's file said when it was read. All but `trigger` is masked."""

    name: str
    file: Path
    title: str
    manifests: Manifests
    stamp: Stamp = ()
    description: str | None = None
    trigger: Trigger | None = None
    steps: Sequence[str] = ()
    handlers: Sequence[str] = ()
    parameters: Sequence[ParameterView] = ()
    environments: Sequence[str] = ()
    problem: str | None = None

    @property
    def is_current(self) -> bool:
        return not self.problem and self.stamp == self.manifests.stamp()

    @property
    def has_unreadable_trigger(self) -> bool:
        return bool(self.problem) and not self.trigger and self.manifests.may_have("trigger")


class Workspace:
    def __init__(self, root: Path, options: LoadOptions = DEFAULTS) -> None:
        self.root = root.resolve()
        self.options = options
        self.history = History(self.root)
        self._described: dict[Path, WorkflowSummary] = {}
        self._valid_jobs: dict[Path, tuple[Stamp, JobView]] = {}
        self._valid_triggers: dict[str, tuple[ProjectTrigger, list[Stamp]]] = {}
        self._secrets: set[str] = set()
        if (whole := history_root(self.root)) != self.root:
            raise JobError(f"the workspace is only a part of {whole}", Place(str(root)), "Serve that folder.")
        triggers = read_triggers(self.root, options)  # One that cannot be served must not go unnoticed.
        self._trigger_params = {name for each in triggers.values() for name in (*each.params, *each.late_params)}

    def files(self) -> dict[str, Path]:
        """The workflow files by name. Those that link to a place outside the workspace are left out."""
        files = workflow_files(self.root, _either_yaml)
        return {name: file for name, file in files.items() if self.holds(file) and name.isprintable()}

    def file(self, name: str) -> Path:
        if file := self.files().get(name):
            return file
        raise NotFound(f"there is no workflow {shorten(name)}")

    def names_by_path(self) -> dict[str, str]:
        """The name of each workflow, by its path as the history gives it."""
        return {os.path.relpath(file, self.root): name for name, file in self.files().items()}

    def jobs(self) -> dict[str, Path]:
        found = {os.path.relpath(folder, self.root): folder for folder in job_folders(self.root)}
        return {path: folder for path, folder in found.items() if path.isprintable()}

    def job(self, path: str) -> Path:
        if folder := self.jobs().get(path):
            return folder
        raise NotFound(f"there is no job {shorten(path)}")

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def parameters(self, path: Path, env: str | None) -> Parameters:
        """Those of a workflow's file or a job's folder, in an environment."""
        return Parameters(Manifests(path), replace(self.options, env=env or self.options.env))

    def parameter_views(self, path: Path, env: str | None) -> list[ParameterView]:
        return self.parameters(path, env).views(self.secrets(self.options))

    def options_for(self, path: Path, given: Mapping[str, object], env: str | None) -> LoadOptions:
        with masking_errors(secret_params(given)):
            return self.parameters(path, env).options_with(given)

    def secrets(self, options: LoadOptions) -> frozenset[str]:
        """The secrets of every workflow and job, broken or not. One that an edit has removed is still among them."""
        files = [Manifests(file) for file in (*self.files().values(), _either_yaml(self.root, "triggers")) if file]
        folders = {*self.jobs().values(), *(job.folder for each in files for job in each.jobs)}
        for manifests in (*files, *map(Manifests, folders)):
            self._secrets.update(manifests.secrets(replace(self.options, env=options.env)))
        return frozenset(self._secrets).union(secret_params(options.params))

    def trigger(self, file: Path) -> Trigger | None:
        with suppress(BreweryError):
            return read_trigger(file, self.options)
        return None

    def describe_all(self, *, afresh: bool = False) -> list[WorkflowSummary]:
        """Describe every workflow. Checking is slow, so a valid, unchanged one is not read again unless `afresh`."""
        found = []
        for name, file in self.files().items():
            known = None if afresh else self._described.get(file)
            found.append(known if known and known.is_current else self.describe(name))
        return found

    def describe(self, name: str) -> WorkflowSummary:
        file = self.file(name)
        found = WorkflowSummary(name, file, name, Manifests(file))
        try:
            self._read(found)
        except Exception as error:  # Even a bug that one file provokes must leave the other workflows running.
            found.problem = mask(explain(error), frozenset(self._secrets))
        self._described[file] = found
        return found

    def describe_job(self, path: str, folder: Path) -> JobView:
        """Check a job, allowing for values that come later. A valid, unchanged one is not read again."""
        manifests = Manifests(folder)
        stamp = manifests.stamp()
        if (known := self._valid_jobs.get(folder)) and known[0] == stamp:
            return known[1]
        view = JobView(
            path=path,
            name=folder.name,
            environments=manifests.environments,
            is_incremental=manifests.may_have("incremental"),
        )
        try:
            JobLoader(folder, replace(self.options, provisional=True)).check()
            self._valid_jobs[folder] = stamp, view
        except Exception as error:
            view.problem = mask(explain(error), manifests.secrets(self.options))
        return view

    def trigger_problem(self, trigger: ProjectTrigger) -> str | None:
        """Why a trigger of `triggers.yaml` could not start its run. A valid, unchanged one is not checked again."""
        files = (*self.files().values(), _either_yaml(self.root / "workflows", "thread"))
        checked = trigger, [Manifests(file).stamp() for file in files if file]
        if trigger.enabled and self._valid_triggers.get(trigger.name) != checked:
            try:
                trigger.load(self.root, self.options, trigger.late_params)
            except BreweryError as error:
                return mask(explain(error), self.secrets(self.options))
            self._valid_triggers[trigger.name] = checked
        return None

    def loaded_workflows(self) -> list[Workflow]:
        """Every workflow, loaded as far as it can be without the values of a run."""
        options = replace(self.options, provisional=True, may_lack_variables=True)
        return [load_workflow(file, options) for file in self.files().values()]

    def _read(self, found: WorkflowSummary) -> None:
        file = found.file
        found.stamp = found.manifests.stamp()
        find_yaml(file.parent, file.stem)  # Raises if both extensions exist.
        found.trigger = self.trigger(file)
        found.environments = found.manifests.environments

        parameters = Parameters(found.manifests, self.options)
        self._secrets.update(secret_params(parameters.defaults))
        # A workflow that waits for required parameters, or for those of a trigger, is not broken.
        later = {*parameters.required, *(self._trigger_params - parameters.defaults.keys())}
        params = {**self.options.params, **dict.fromkeys(later, REPORTED)}
        try:
            workflow = load_workflow(file, replace(self.options, params=params))
            self._secrets.update(workflow.secrets)
        except BreweryError:
            self._secrets.update(found.manifests.secrets(self.options))
            raise
        finally:
            found.parameters = parameters.views(frozenset(self._secrets))
        secrets = workflow.secrets.union(secret_params(parameters.defaults))
        found.title, found.description = masked([workflow.name, workflow.description], secrets)
        found.steps = masked([step.name for step in workflow.steps], secrets)
        found.handlers = masked([step.name for step in (*workflow.on_success, *workflow.on_failure)], secrets)


def _either_yaml(folder: Path, stem: str) -> Path | None:
    return next((path for end in (".yaml", ".yml") if os.path.isfile(path := folder / (stem + end))), None)
