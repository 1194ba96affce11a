"""What the API takes and gives. Times are seconds since 1970, in UTC."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from brewery.manifest.options import Untyped
from brewery.workflow.history.records import State
from brewery.workflow.logs import HEAD_LINES
from brewery.workflow.resume import Appended


def _encodable(value: Any) -> Any:
    """A file name or an argument may hold bytes that are not UTF-8."""
    return json.loads(json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace"))


Values = Annotated[dict[str, Any], BeforeValidator(_encodable)]
Environment = Annotated[str | None, Field(pattern=r"^\w[\w.-]*$", description="The name of a file in environments/.")]


class WithParams(BaseModel):
    model_config = ConfigDict(extra="forbid")

    params: dict[Annotated[str, Field(min_length=1)], JsonValue] = Field(
        {}, description="Text is read as by -P.", examples=[{"day": "2030-01-31"}]
    )

    def given(self) -> dict[str, object]:
        return {name: Untyped(value) if isinstance(value, str) else value for name, value in self.params.items()}


class ResumeRequest(WithParams):
    overtaken_by: int | None = Field(None, description="Confirms resuming although this later run exists.")
    appended: Appended | None = Field(None, description="Whether a step that has appended rows runs again or is kept.")


class RunRequest(WithParams):
    env: Environment = None


class JobRequest(RunRequest):
    job: str = Field(description="The path of a listed job.", examples=["jobs/orders"])


class Error(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Accepted(BaseModel):
    id: int = Field(description="The run's number.")


class RunView(BaseModel):
    id: int
    kind: Literal["job", "workflow"]
    name: str
    path: str
    workflow: str | None = Field(description="Its workflow's name in this API, if the workspace has that.")
    trigger: str = Field(description="manual or backfill (the command line), api, schedule or webhook.")
    state: State | Literal["queued", "cancelling"]
    failed_steps: list[str] = Field([], description="The names of the steps that failed.")
    run_time: str = Field(description="When it was due, or else asked for: ISO 8601, in the zone of its trigger.")
    started_at: float
    ended_at: float | None
    params: Values
    env: str | None
    resumes: int | None
    error: str | None
    rows_read: int
    rows_written: int
    rows_rejected: int
    bytes_written: int


class AppendedView(BaseModel):
    steps: list[str] = Field(description="Those that have appended rows, and are due to run again.")
    choices: list[Appended]


class RunDetail(RunView):
    resumed_by: int | None
    can_resume: bool
    overtaken_by: int | None = Field(description="A later run, which a request to resume this one must name.")
    appended: AppendedView | None = Field(description="If set, a request to resume this run must make a choice.")


class GridColumn(RunView):
    steps: dict[str, State] = Field(description="By step name.")
    kept_steps: list[str] = Field(description="Those that did not run again, since the resumed run had done them.")


class StepView(BaseModel):
    key: str
    name: str
    kind: str
    item: str | None = Field(description="What one instance of a mapped step is for.")
    depends_on: list[str]
    state: State
    attempts: int
    reused: bool = Field(description="It succeeded in the run that this one resumes.")
    started_at: float | None
    ended_at: float | None
    progress: Values | None
    instances: dict[State, int] | None = Field(description="For a mapped step, how many are in each state.")


class StepDetail(StepView):
    job: str | None
    error: str | None = Field(description="Failed checks are listed here.")
    result: Values
    rejects: list[Values] = Field(description="The first rejected rows.")
    live_log_lines: int = Field(HEAD_LINES, description="Past this many lines, the log grows only when the step ends.")


class LogLineView(BaseModel):
    id: int
    attempt: int
    at: float
    text: str


class ParameterView(BaseModel):
    name: str
    type: str
    description: str | None
    required: bool
    secret: bool
    default: Annotated[Any, BeforeValidator(_encodable)]


class TriggerView(BaseModel):
    type: Literal["manual", "schedule", "webhook", "file", "unreadable"] = "manual"
    cron: str | None = None
    timezone: str | None = None
    has_secret: bool = False
    path: str | None = Field(default=None, description="The files that it watches for.")


class ProjectTriggerView(BaseModel):
    name: str
    type: str
    enabled: bool
    workflows: list[str] = Field(description="If empty, those of the thread.")
    cron: str | None = None
    timezone: str | None = None
    path: str | None = None
    every: float | None = Field(None, description="Seconds from one run, or one look for files, to the next.")
    next_run_at: float | None
    problem: str | None = Field(description="Why it could not start its run.")


class WorkflowView(BaseModel):
    name: str = Field(description="Its file's name, without the extension.")
    title: str
    description: str | None
    path: str
    problem: str | None = Field(description="What is wrong in its manifests.")
    trigger: TriggerView
    next_run_at: float | None
    steps: list[str]
    handlers: list[str] = Field(description="The steps of `on_success` and `on_failure`.")
    parameters: list[ParameterView]
    environments: list[str]
    runs: list[RunView] = Field(description="The latest, newest first.")


class JobView(BaseModel):
    path: str
    name: str
    problem: str | None = Field(default=None, description="What is wrong in its manifests.")
    environments: list[str]
    is_incremental: bool


class PlanView(BaseModel):
    lines: list[str] = Field(description="As `brewery explain` prints them.")


class LoadedView(BaseModel):
    destination: str
    rows: int
    time: str | None = Field(description="Of the last load, in ISO 8601.")
    files: list[str] | None = None
    cursor: str | None = None
    last: Annotated[Any, BeforeValidator(_encodable)] = Field(None, description="What the cursor has reached.")


class ColumnView(BaseModel):
    name: str
    type: str


class SnapshotView(BaseModel):
    label: str
    columns: list[ColumnView]
    rows: list[list[str | None]]
