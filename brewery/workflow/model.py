"""What a workflow file declares, and the `Workflow` that it becomes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from brewery.connectors.base import Folders
from brewery.declarations.model import Model, Names
from brewery.errors import Place
from brewery.manifest.document import YamlNode
from brewery.manifest.options import LoadOptions
from brewery.manifest.scope import Scope

MAX_SECONDS = 365 * 86_400
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def _as_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    unit = next((unit for unit in _UNIT_SECONDS if value.endswith(unit)), "s")
    try:
        return float(value.removesuffix(unit)) * _UNIT_SECONDS[unit]
    except ValueError:
        raise ValueError("write a number of seconds, or a time such as 500ms, 30s, 5m or 1h") from None


Seconds = Annotated[
    float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(_as_seconds, json_schema_input_type=float | str)
]
Name = Annotated[str, Field(min_length=1)]
OnFailure = Literal["fail", "skip", "continue"]
HANDLERS = ("on_success", "on_failure")


def _is_cron(line: str) -> str:
    from datetime import datetime

    from cronsim import CronSim, CronSimError

    if len(line.split()) != 5:
        raise ValueError("a cron line has five fields: minute, hour, day of month, month and day of week")
    try:
        next(CronSim(line, datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"not a valid cron line: {str(error).lower() or 'it never fires'}") from None
    return line


def _is_zone(name: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}; write one such as Europe/Paris") from None
    return name


CronLine = Annotated[str, AfterValidator(_is_cron)]
Zone = Annotated[str, AfterValidator(_is_zone)]

FILE_PARAMS = ("trigger.file", "trigger.files", "trigger.paths")
"""What a file trigger gives its run: the first path, all paths joined by commas, and a list of them."""
MAX_FILES_OF_RUN = 200
"""Scripts get parameters as variables, whose size is limited."""


class FileWatch(Model):
    path: Name | None = Field(None, description="The files to watch for, as a glob.")
    events: list[Literal["added", "modified"]] = Field(["added", "modified"], min_length=1)
    every: Annotated[Seconds, Field(gt=0)] = Field(5, description="How often to look.")
    debounce: Seconds = Field(2, description="How long a file must stay unchanged before it counts.")
    existing: bool = Field(True, description="Whether the files that are there at the very first look count too.")


class Trigger(FileWatch):
    """What starts a workflow. Only `brewery serve` and `brewery watch` act on it."""

    type: Literal["manual", "schedule", "webhook", "file"] = "manual"
    cron: CronLine | None = None
    timezone: Zone = "UTC"
    max_files: int = Field(1, ge=1, le=MAX_FILES_OF_RUN, description="How many files that have arrived one run takes.")
    catch_up: bool = Field(False, description="Whether the server also runs the times that it missed, in order.")
    secret: str | None = Field(None, repr=False, description="What a caller of the webhook must present.")
    params: list[Name] = Field([], description="The parameters that such a caller may set.")

    @model_validator(mode="after")
    def _keys_fit_type(self) -> Self:
        if self.type == "schedule" and not self.cron:
            raise ValueError("a schedule needs the key 'cron'")
        if self.cron and "type" not in self.model_fields_set:
            raise ValueError("a cron line fires only with `type: schedule`")
        if self.type == "file" and not self.path:
            raise ValueError("a file trigger needs the key 'path'")
        if self.path and "type" not in self.model_fields_set:
            raise ValueError("a path is watched only with `type: file`")
        if self.catch_up and not self.cron:
            raise ValueError("only a schedule can catch up")
        return self


class Retry(Model):
    max: int = Field(0, ge=0, le=1000, description="Attempts after the first.")
    delay: Seconds = 0
    backoff: Literal["fixed", "exponential"] = "fixed"

    def wait_s(self, failures: int) -> float:
        return min(self.delay * 2.0 ** (failures - 1 if self.backoff == "exponential" else 0), MAX_SECONDS)


class ForEach(Model):
    glob: Name | None = None
    items: list[Any] | None = None
    name: Annotated[str, Field(pattern=r"^[\w-]+$")] = Field("item", alias="as")
    concurrency: int = Field(1, ge=1, le=256)
    allow_empty: bool = Field(False, description="Whether a glob may match no file.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.glob is None) == (self.items is None):
            raise ValueError("give either `glob` or `items`")
        return self


class Undo(Model):
    action: str
    params: Any = None


class DeclaredStep(Model):
    """Keys of type `Any` are read from their nodes, since their placeholders are filled in only at run time."""

    name: Name
    type: Literal["job", "action", "group", "project"]
    description: str | None = None
    action: str | None = None
    depends_on: Names | None = None
    on_failure: OnFailure = "fail"
    enabled: bool = True
    retry: Retry | None = None
    undo: Any = None
    job: Any = None
    params: Any = None
    when: Any = None
    for_each: Any = None
    steps: Any = None


class DeclaredWorkflow(Model):
    name: Name
    description: str | None = None
    version: str | None = None
    trigger: Trigger | None = None
    rollback: bool = False
    steps: list[Any]
    on_success: list[Any] | None = None
    on_failure: list[Any] | None = None


class WorkflowFile(Model):
    version: str | None = None
    workflow: Any


class WorkflowStep(NamedTuple):
    name: str
    kind: str
    """`job`, `group`, or the name of an action. A step of type `project` is the action of that name."""
    place: Place
    depends_on: Sequence[str]
    on_failure: OnFailure
    enabled: bool
    retry: Retry | None
    body: YamlNode
    """A job's folder, or an action's parameters."""
    when: YamlNode | None
    for_each: YamlNode | None
    steps: Sequence[WorkflowStep]
    """The steps of a group."""
    upstream: Sequence[str] = ()
    """The steps that it depends on, directly or not, each after its own dependencies."""
    undo: WorkflowStep | None = None
    """The action that a rollback runs for this one."""
    is_final: bool = False
    """Whether it has `undo: none`."""


class Workflow(NamedTuple):
    name: str
    description: str | None
    trigger: Trigger | None
    steps: Sequence[WorkflowStep]
    """Each after its dependencies, and otherwise in the file's order."""
    file: Path
    options: LoadOptions
    scope: Scope
    secrets: frozenset[str]
    """The secrets of the workflow and its jobs, as far as they are known before a run."""
    on_success: Sequence[WorkflowStep] = ()
    """This and `on_failure` are the handlers: lists of steps that run once `steps` have ended."""
    on_failure: Sequence[WorkflowStep] = ()
    jobs: Sequence[tuple[Path, Scope] | None] = ()
    """The folder of each job, and the scope that it was checked in. None stands for one that only the run can name."""
    rollback: bool = False

    @property
    def folders(self) -> Folders:
        return Folders(self.file.parent, self.scope.project)


def all_steps(workflow: Workflow) -> Iterator[WorkflowStep]:
    """Those of its groups and handlers too."""
    steps = [*workflow.steps, *workflow.on_success, *workflow.on_failure]
    while steps:
        yield (step := steps.pop())
        steps += step.steps
