"""The workflows and jobs that a server offers. Requests name them; no path from a request is ever opened."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from brewery.declarations.secrets import mask
from brewery.errors import BreweryError, JobError, Place, shorten
from brewery.manifest.options import DEFAULTS, LoadOptions
from brewery.manifest.parameters import declared_parameters
from brewery.manifest.problems import Problems
from brewery.manifest.project import environment_names, find_project, find_yaml, settings_folders
from brewery.manifest.scope import Scope
from brewery.manifest.validation import REPORTED
from brewery.server.refusals import NotFound
from brewery.server.schemas import ParameterView
from brewery.workflow.history.reader import History
from brewery.workflow.history.recorder import masked, secret_params
from brewery.workflow.history.records import history_root
from brewery.workflow.jobs import explain
from brewery.workflow.loader import load_workflow, read_trigger
from brewery.workflow.model import Trigger
from brewery.workflow.project import job_folders, refuse_triggers, workflow_files


@dataclass
class Description:
    """What a workflow's file said when it was read. All but `trigger` and `secrets` is masked."""

    name: str
    file: Path
    title: str
    stamp: tuple[int, int] | None = None
    description: str | None = None
    trigger: Trigger | None = None
    steps: Sequence[str] = ()
    parameters: Sequence[ParameterView] = ()
    environments: Sequence[str] = ()
    problem: str | None = None
    secrets: frozenset[str] = field(default=frozenset(), repr=False)


class Workspace:
    def __init__(self, root: Path, options: LoadOptions = DEFAULTS) -> None:
        self.root = root.resolve()
        self.options = options
        self.history = History(self.root)
        self._described: dict[Path, Description] = {}
        if (whole := history_root(self.root)) != self.root:
            raise JobError(f"the workspace is only a part of {whole}", Place(str(root)), "Serve that folder.")
        refuse_triggers(self.root)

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

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def options_with(self, params: Mapping[str, object], env: str | None) -> LoadOptions:
        return replace(self.options, params={**self.options.params, **params}, env=env or self.options.env)

    def trigger(self, file: Path) -> Trigger | None:
        with suppress(BreweryError):
            return read_trigger(file, self.options)
        return None

    def describe_all(self, *, afresh: bool = False) -> list[Description]:
        """Describe every workflow. Checking is slow, so a valid, unchanged file is not read again unless `afresh`."""
        found = []
        for name, file in self.files().items():
            known = None if afresh else self._described.get(file)
            found.append(known if known and not known.problem and known.stamp == _stamp(file) else self.describe(name))
        return found

    def describe(self, name: str) -> Description:
        found = Description(name, self.file(name), title=name)
        try:
            self._read(found)
        except Exception as error:  # Even a bug that one file provokes must leave the other workflows running.
            found.problem = mask(explain(error), found.secrets)
        self._described[found.file] = found
        return found

    def _read(self, found: Description) -> None:
        file = found.file
        found.stamp = _stamp(file)
        find_yaml(file.parent, file.stem)  # Raises if both extensions exist.
        found.trigger = self.trigger(file)
        folders = settings_folders(file.parent, find_project(file.parent))
        found.environments = sorted(environment_names(folders))

        declared = declared_parameters(folders)
        scope = Scope(file.parent, replace(self.options, in_workflow=True, provisional=True), Problems())
        values = {name: value for name, value in scope.params.items() if value is not REPORTED}
        found.secrets = frozenset(secret_params(values))
        # A workflow that waits for its required parameters is not broken.
        asked = {name: REPORTED for name, each in declared.items() if each.required and values.get(name) is None}
        try:
            workflow = load_workflow(file, self.options_with(asked, None))
            found.secrets |= workflow.secrets
        finally:
            found.parameters = [
                ParameterView(
                    name=name,
                    type=each.type,
                    description=each.description,
                    required=name in asked,
                    secret=bool(secret_params({name: "?"})),
                    default=masked(values.get(name), found.secrets),
                )
                for name, each in declared.items()
            ]
        found.title, found.description = masked([workflow.name, workflow.description], found.secrets)
        found.steps = masked([step.name for step in workflow.steps], found.secrets)


def _either_yaml(folder: Path, stem: str) -> Path | None:
    return next((path for end in (".yaml", ".yml") if os.path.isfile(path := folder / (stem + end))), None)


def _stamp(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = file.stat()
        return status.st_ctime_ns, status.st_size
    return None
