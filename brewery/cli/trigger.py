"""`brewery trigger`: check and fire the triggers in a project's `triggers.yaml`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import click

from brewery.cli.declaring import Commands
from brewery.cli.job_options import value_options
from brewery.cli.run_options import run_options
from brewery.cli.workflow import PROJECT_OPTION, TerminalHost
from brewery.cli.workflow_display import WorkflowDisplay, printable
from brewery.coordinator.run.report import Settings
from brewery.errors import JobError, Place, did_you_mean
from brewery.manifest.options import LoadOptions
from brewery.manifest.problems import Problems
from brewery.workflow.history.records import history_root
from brewery.workflow.triggers import read_triggers
from brewery.workflow.unattended import ProjectBusy, alone_in

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor

_SHOWN_KEYS = {"cron": "cron: {}", "timezone": "timezone: {}", "every": "every: {:.10g}s", "path": "path: {}"}


class _TriggerCommands(Commands):
    not_supported: ClassVar = {
        "history": "`brewery history --json` names the trigger of each run.",
        "token": "Add a long random secret to .hydra/secrets, and name it in the trigger's `token`.",
    }


@click.group(cls=_TriggerCommands)
def trigger() -> None:
    """Check and fire the triggers in a project's triggers.yaml."""


@trigger.command()
@PROJECT_OPTION
@value_options
def validate(project: Path | None, options: LoadOptions) -> None:
    """Check the triggers, and the workflows that they would run."""
    folder, problems = history_root(project or Path.cwd()), Problems()
    triggers = read_triggers(folder, options)
    for each in triggers.values():
        with problems.caught(Place(f"trigger {each.name!r}")):
            if each.enabled:
                each.load(folder, options, each.late_params)
    problems.raise_any()
    click.secho(f"{len(triggers)} trigger(s) valid.", fg="green", bold=True, err=True)


@trigger.command("list")
@PROJECT_OPTION
@value_options
def list_(project: Path | None, options: LoadOptions) -> None:
    """List the triggers."""
    for each in read_triggers(history_root(project or Path.cwd()), options).values():
        facts = [form.format(getattr(each, key)) for key, form in _SHOWN_KEYS.items() if hasattr(each, key)]
        click.echo(printable("  ".join([f"{each.type:8}", each.name, *facts, *["disabled"] * (not each.enabled)])))


@trigger.command()
@click.argument("name")
@PROJECT_OPTION
@value_options
@run_options
def fire(name: str, project: Path | None, options: LoadOptions, executor: Executor, settings: Settings) -> None:
    """Run the project now, as the trigger NAME would."""
    folder = history_root(project or Path.cwd())
    triggers = read_triggers(folder, options)
    if name not in triggers:
        raise JobError(f"there is no trigger {name!r}", hint=did_you_mean(name, triggers) if triggers else None)
    if settings.resume:
        raise click.UsageError("to resume a project, use `brewery run --resume`")
    fired = triggers[name]
    loaded = fired.load(folder, options, options.params)
    host = TerminalHost(executor, settings, WorkflowDisplay(timings=False, prefixed=True), fired.label)
    try:
        with alone_in(folder, waits=fired.overlap == "wait"):
            fired.run(loaded, host)
    except ProjectBusy as busy:
        if fired.overlap == "fail":
            raise
        host.note(f"Skipped, as {busy}.")
