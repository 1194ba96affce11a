"""What a caller may choose when a job is loaded. The command line imports this early, so it stays light."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

Visibility = Literal["masked", "plain", "hidden"]
"""What becomes of a secret in a step's output: it is masked, shown on the terminal, or dropped with its line."""


class Untyped(str):
    """Text from a place that has no types, such as `-P limit=5`. It counts as a number or boolean if it spells one."""


class RunStamp(NamedTuple):
    """What `{{ run:NAME }}` gives. A resumed run keeps the time and the id of the run that it carries on."""

    time: datetime
    """When the run was due, or else when it was asked for. Its zone decides the date."""
    id: str = "0"
    """The run's number in the history, once it has one."""
    failed_step: str | None = None
    """This and `error` are set only for a workflow's `on_failure` steps."""
    error: str | None = None

    def placeholders(self) -> dict[str, str]:
        date, time = self.time.date().isoformat(), self.time.isoformat(timespec="seconds")
        return {
            name: value for name, value in {"date": date, **self._asdict(), "time": time}.items() if value is not None
        }


@dataclass(frozen=True)
class LoadOptions:
    params: Mapping[str, Any] = field(default_factory=dict)
    env: str | None = None
    env_file: Path | None = None
    secrets_file: Path | None = None
    secrets_visibility: Visibility | None = None
    sources: Path | None = None
    """This and the next three replace the usual file, and are relative to the job folder."""
    destinations: Path | None = None
    pipeline: Path | None = None
    transformations: Path | None = None
    strict: bool = False
    """Also check the syntax of expressions, and the placeholders of unused sources and destinations."""
    in_workflow: bool = False
    """Whether the project root's `.env` stands in for that of the parent folder."""
    provisional: bool = False
    """Whether placeholders may lack values. This is for checking a job that a workflow might skip."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that rank above those of any file."""
    callers: tuple[Path, ...] = ()
    """The workflows whose steps of type `project` have led here, outermost first."""
    may_lack_variables: bool = False
    """Whether variables and secrets may be unset. This is for checking a job away from where it runs."""
    reversible: bool = False
    """Whether to refuse a job that a rollback could not undo."""
    run: RunStamp | None = None
    """By default the time is the present, in UTC."""


DEFAULTS = LoadOptions()
