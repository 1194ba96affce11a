"""What a workflow file declares, and the `Workflow` that it becomes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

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


class Trigger(Model):
    """What starts a workflow. Only `brewery serve` acts on it."""

    type: Literal["manual", "schedule", "webhook"] = "manual"
    cron: str | None = None
    timezone: str = "UTC"
    catch_up: bool = Field(False, description="Whether the server also runs the times that it missed, in order.")
    secret: str | None = Field(None, repr=False, description="What a caller of the webhook must present.")
    params: list[Name] = Field([], description="The parameters that such a caller may set.")

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, line: str | None) -> str | None:
        if line is None:
            return None
        from datetime import datetime

        from cronsim import CronSim, CronSimError

        if len(line.split()) != 5:
            raise ValueError("a cron line has five fields: minute, hour, day of month, month and day of week")
        try:
            next(CronSim(line, datetime(2000, 1, 1)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"not a valid cron line: {str(error).lower() or 'it never fires'}") from None
        return line

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        from zoneinfo import ZoneInfo

        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name!r}; write one such as Europe/Paris") from None
        return name

    @model_validator(mode="after")
    def _schedule_has_cron(self) -> Self:
        if self.type == "schedule" and not self.cron:
            raise ValueError("a schedule needs the key 'cron'")
        if self.cron and "type" not in self.model_fields_set:
            raise ValueError("a cron line fires only with `type: schedule`")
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


class DeclaredStep(Model):
    """Keys of type `Any` are read from their nodes, since their placeholders are filled in only at run time."""

    name: Name
    type: Literal["job", "action", "group"]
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
    steps: Annotated[list[Any], Field(min_length=1)]
    on_success: list[Any] | None = None
    on_failure: list[Any] | None = None


class WorkflowFile(Model):
    version: str | None = None
    workflow: Any


class WorkflowStep(NamedTuple):
    name: str
    kind: str
    """`job`, `group`, or the name of an action."""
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

    @property
    def folders(self) -> Folders:
        return Folders(self.file.parent, self.scope.project)
