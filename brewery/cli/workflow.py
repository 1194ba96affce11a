"""`brewery workflow`: check and run workflows. Also what `brewery run` does with a project."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import click

from brewery.cli.declaring import Commands
from brewery.cli.job_options import value_options
from brewery.cli.outcome import Reporting, outcome_options
from brewery.cli.run_options import run_options
from brewery.cli.workflow_display import WorkflowDisplay, outcome_json, show_plan
from brewery.coordinator.run.report import Settings
from brewery.errors import JobError
from brewery.manifest.options import LoadOptions

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.workflow.model import Workflow
    from brewery.workflow.resume import Earlier
    from brewery.workflow.runner import Outcome, WorkflowRun

_TARGET = click.argument("target", required=False, metavar="[FILE or NAME]")
_PROJECT = click.option(
    "--project", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Look for the workflow here."
)


class _WorkflowCommands(Commands):
    not_supported: ClassVar = {
        "undo": "There is no rollback. After a failure, finish the run with `brewery workflow run --resume`.",
        **dict.fromkeys(("add", "remove"), "Edit the files in workflows/."),
    }


@click.group(cls=_WorkflowCommands)
def workflow() -> None:
    """Check and run workflows of jobs and actions."""


@workflow.command()
@_TARGET
@_PROJECT
@value_options
def validate(target: str | None, project: Path | None, options: LoadOptions) -> None:
    """Check a workflow and its jobs, by default ./workflow.yaml. No data is read."""
    from dataclasses import replace

    from brewery.workflow.loader import load_workflow
    from brewery.workflow.project import find_workflow

    _show_valid([load_workflow(find_workflow(target, project), replace(options, strict=True))])


@workflow.command("list")
@_PROJECT
def list_(project: Path | None) -> None:
    """List the workflows of a project."""
    from brewery.cli.list import show_workflows
    from brewery.manifest.project import find_project

    show_workflows(project or find_project(Path.cwd()) or Path.cwd())


@workflow.command()
@_TARGET
@_PROJECT
@value_options
@outcome_options
@run_options
def run(
    target: str | None,
    project: Path | None,
    options: LoadOptions,
    executor: Executor,
    settings: Settings,
    reporting: Reporting,
) -> None:
    """Run a workflow, by default ./workflow.yaml. With --resume, only what did not succeed in its last run."""
    from brewery.workflow.jobs import recording_refusal
    from brewery.workflow.loader import load_workflow
    from brewery.workflow.project import find_workflow

    file, earlier = find_workflow(target, project), None
    if settings.resume:
        from brewery.workflow.resume import find_earlier

        earlier = find_earlier(file, options)
    if reporting.dry_run:
        _show_dry_run([load_workflow(file, earlier.options if earlier else options)], reporting)
        return
    with recording_refusal("workflow", file):
        loaded = load_workflow(file, earlier.options if earlier else options)
    display = WorkflowDisplay(timings=reporting.timings, prefixed=False)
    outcome = _begin(executor, settings, display, loaded, earlier).run()
    display.end(outcome)
    _conclude([outcome], outcome_json(outcome), reporting)


def run_project(
    folder: Path,
    only: Sequence[str],
    options: LoadOptions,
    executor: Executor,
    settings: Settings,
    reporting: Reporting,
) -> None:
    from brewery.workflow import stages
    from brewery.workflow.project import refuse_triggers

    if options.sources or options.destinations or options.pipeline or options.transformations:
        raise click.UsageError("-s, -d, -p and -t replace the files of one job, and this is a project")
    try:
        refuse_triggers(folder)
    except JobError as error:  # Triggers do not affect a run that is started by hand.
        click.echo(f"  note  {error}", err=True)
    project = stages.load_project(folder, options, only, resume=settings.resume)
    if reporting.dry_run:
        _show_dry_run([loaded for loaded, _ in project.workflows.values()], reporting)
        return
    is_parallel = any(stage.mode == "parallel" for stage in project.stages)
    display = WorkflowDisplay(timings=reporting.timings, prefixed=is_parallel)
    outcomes: list[Outcome] = []

    def ended(outcome: Outcome) -> None:
        outcomes.append(outcome)
        display.end(outcome)

    stages.run_project(project, partial(_begin, executor, settings, display), ended)
    succeeded = sum(outcome.run.state == "succeeded" for outcome in outcomes)
    click.secho(f"Project: {succeeded}/{len(project.workflows)} workflows OK", bold=True, err=True)
    details = [{"status": outcome.run.state, **outcome_json(outcome)} for outcome in outcomes]
    _conclude(outcomes, {"workflows": details}, reporting)


def _begin(
    executor: Executor,
    settings: Settings,
    display: WorkflowDisplay,
    loaded: Workflow,
    earlier: Earlier | None,
    batch: str | None = None,
) -> WorkflowRun:
    from brewery.workflow.runner import WorkflowRun

    display.begin(loaded)
    listener = partial(display.step, loaded)
    return WorkflowRun(
        loaded, executor, settings, batch=batch, earlier=earlier, listener=listener, watcher=display.watch
    )


def _conclude(outcomes: Sequence[Outcome], details: dict[str, object], reporting: Reporting) -> None:
    has_failed = any(outcome.run.state != "succeeded" for outcome in outcomes)
    reporting.show_json("failed" if has_failed else "succeeded", details)
    if has_failed:
        raise click.exceptions.Exit(1)


def _show_valid(workflows: Sequence[Workflow]) -> None:
    for each in workflows:
        show_plan(each.steps)
        click.secho(f"Workflow {each.name!r} is valid: {len(each.steps)} step(s).", fg="green", bold=True, err=True)


def _show_dry_run(workflows: Sequence[Workflow], reporting: Reporting) -> None:
    _show_valid(workflows)
    click.echo("Dry run: nothing was run.", err=True)
    reporting.show_json("valid", {"workflows": [each.name for each in workflows]})
