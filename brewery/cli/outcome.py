"""What `run` and `workflow run` share: the flags about how a run is reported."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from brewery.cli.declaring import Command, with_parameters
from brewery.cli.hooks import hook_options
from brewery.errors import BreweryError

_PARAMETERS = (
    click.option("--dry-run", is_flag=True, help="Check what would run, and write nothing."),
    click.option("--json", "as_json", is_flag=True, help="Print the summary, or the error, as JSON."),
    click.option("--profile", is_flag=True, help="Show the plan, with the rows and seconds of each step."),
    click.option("-v", "--verbose", count=True, help="The same as --profile."),
)


class Reporting:
    def __init__(self, *, dry_run: bool, as_json: bool, timings: bool) -> None:
        self.dry_run = dry_run
        self.as_json = as_json
        self.timings = timings
        self.data_on_stdout = False

    def show_json(self, status: str, details: Mapping[str, Any]) -> None:
        if self.as_json:
            click.echo(json.dumps({"status": status, **details}, default=str), err=self.data_on_stdout)


@contextmanager
def reported(reporting: Reporting) -> Iterator[None]:
    """Print a failure as JSON, if that was asked for."""
    try:
        yield
    except (BreweryError, click.UsageError, KeyboardInterrupt) as error:
        reporting.show_json("failed" if isinstance(error, Exception) else "interrupted", {"error": _as_json(error)})
        raise


def outcome_options(command: Command) -> Command:
    """Add these flags and the hooks to a command, which receives `reporting: Reporting`."""

    @functools.wraps(command)
    def with_options(*arguments: Any, dry_run: bool, as_json: bool, profile: bool, verbose: int, **flags: Any) -> None:
        reporting = Reporting(dry_run=dry_run, as_json=as_json, timings=profile or verbose > 0)
        with reported(reporting):
            command(*arguments, reporting=reporting, **flags)

    return with_parameters(hook_options(with_options), _PARAMETERS)


def _as_json(error: BaseException) -> dict[str, Any]:
    """Describe an error as JSON. Its notes say which output, if any, the failed run left visible."""
    own = error if isinstance(error, BreweryError) else BreweryError(str(error) or "interrupted")
    return {"message": own.message, **own.place._asdict(), "hint": own.hint, "notes": getattr(error, "__notes__", [])}


def note_unrecorded(problem: object) -> None:
    if problem:
        click.echo(f"  note  this run is not recorded: {problem}", err=True)
