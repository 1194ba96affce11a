"""`brewery workflow`: check and run workflows. Also what `brewery run` does with a project."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import click

from brewery.cli.confirmations import RUN_NUMBER, confirmation_options
from brewery.cli.declaring import Commands
from brewery.cli.job_options import value_options
from brewery.cli.outcome import Reporting, outcome_options
from brewery.cli.run_options import run_options
from brewery.cli.workflow_display import WorkflowDisplay, outcome_json, show_plan
from brewery.coordinator.run.report import Settings
from brewery.errors import JobError
from brewery.manifest.options import LoadOptions, RunStamp
from brewery.workflow.resume import NOTHING_CONFIRMED, Confirmed, EarlierRun, find_earlier

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.workflow.model import Workflow
    from brewery.workflow.runner import Outcome, WorkflowRun

_TARGET = click.argument("target", required=False, metavar="[FILE or NAME]")
PROJECT_OPTION = click.option(
    "--project", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Look for the workflow here."
)

_DAY = click.DateTime(["%Y-%m-%d"])


class _WorkflowCommands(Commands):
    not_supported: ClassVar = {
        **dict.fromkeys(("add", "remove"), "Edit the files in workflows/."),
    }


@click.group(cls=_WorkflowCommands)
def workflow() -> None:
    """Check and run workflows of jobs and actions."""


@workflow.command()
@_TARGET
@PROJECT_OPTION
@value_options
def validate(target: str | None, project: Path | None, options: LoadOptions) -> None:
    """Check a workflow and its jobs, by default ./workflow.yaml. No data is read."""
    from brewery.workflow.loader import load_workflow
    from brewery.workflow.params import check_params
    from brewery.workflow.project import find_workflow

    loaded = load_workflow(find_workflow(target, project), replace(options, strict=True, may_lack_variables=True))
    check_params([loaded], options.params)
    _show_valid([loaded])


@workflow.command("list")
@PROJECT_OPTION
def list_(project: Path | None) -> None:
    """List the workflows of a project."""
    from brewery.cli.list import show_workflows
    from brewery.manifest.project import find_project

    show_workflows(project or find_project(Path.cwd()) or Path.cwd())


@workflow.command()
@_TARGET
@PROJECT_OPTION
@click.option("--run", "run_id", type=RUN_NUMBER, metavar="RUN", help="With --resume, take this run and not the last.")
@confirmation_options
@value_options
@outcome_options
@run_options
def run(
    target: str | None,
    project: Path | None,
    run_id: int | None,
    confirmed: Confirmed | None,
    options: LoadOptions,
    executor: Executor,
    settings: Settings,
    reporting: Reporting,
) -> None:
    """Run a workflow, by default ./workflow.yaml. With --resume, only what its last run left to do."""
    from brewery.workflow.jobs import recording_refusal
    from brewery.workflow.loader import load_workflow
    from brewery.workflow.params import check_params
    from brewery.workflow.project import find_workflow

    file, earlier = find_workflow(target, project), None
    if settings.resume:
        earlier = find_earlier(file, options, run_id, confirmed or NOTHING_CONFIRMED)
    elif run_id or confirmed:
        raise click.UsageError("--run, --overtaken-by and --appended need --resume")
    with nullcontext() if reporting.dry_run else recording_refusal("workflow", file):
        loaded = load_workflow(file, earlier.options if earlier else options)
    check_params([loaded], options.params)
    if reporting.dry_run:
        _show_dry_run([loaded], reporting)
        return
    display = WorkflowDisplay(timings=reporting.timings, prefixed=False)
    outcome = TerminalHost(executor, settings, display).begin(loaded, earlier).run()
    display.end(outcome)
    _conclude([outcome], outcome_json(outcome), reporting)


@workflow.command()
@_TARGET
@PROJECT_OPTION
@click.option("--from", "first", type=_DAY, required=True, metavar="DAY", help="The first day, such as 2030-01-31.")
@click.option("--to", "last", type=_DAY, required=True, metavar="DAY", help="The last day.")
@click.option("--again", is_flag=True, help="Also run the times that have succeeded.")
@confirmation_options
@value_options
@outcome_options
@run_options
def backfill(
    target: str | None,
    project: Path | None,
    first: datetime,
    last: datetime,
    again: bool,
    confirmed: Confirmed | None,
    options: LoadOptions,
    executor: Executor,
    settings: Settings,
    reporting: Reporting,
) -> None:
    """Run a workflow for each time that its schedule missed on these days, in order, until one fails."""
    from brewery.workflow.backfill import missed_times, refuse_overwriting
    from brewery.workflow.loader import load_workflow
    from brewery.workflow.params import check_params
    from brewery.workflow.project import find_workflow

    if last < first:
        raise click.UsageError("--to is before --from")
    loaded = load_workflow(find_workflow(target, project), options)
    check_params([loaded], options.params)
    missed = missed_times(loaded, first.date(), last.date(), again=again)
    if reporting.dry_run:
        times = [due.isoformat() for due in missed]
        click.echo("".join(f"  would run  {due}\n" for due in times) + "Dry run: nothing was run.", err=True)
        reporting.show_json("valid", {"times": times})
        return
    confirmed = confirmed or NOTHING_CONFIRMED
    refuse_overwriting(loaded, list(missed), confirmed.overtaken_by)
    display = WorkflowDisplay(timings=reporting.timings, prefixed=False)
    outcomes: list[Outcome] = []
    for due, unfinished in missed.items():
        earlier = find_earlier(loaded.file, options, unfinished, confirmed) if unfinished and settings.resume else None
        click.secho(f"For {due.isoformat()}", bold=True, err=True)
        timed = load_workflow(loaded.file, earlier.options if earlier else replace(options, run=RunStamp(due)))
        outcomes.append(TerminalHost(executor, settings, display, "backfill").begin(timed, earlier).run())
        display.end(outcomes[-1])
        if outcomes[-1].run.state != "succeeded":
            break
    succeeded = sum(outcome.run.state == "succeeded" for outcome in outcomes)
    click.secho(f"Backfill: {succeeded}/{len(missed)} missed times OK", bold=True, err=True)
    _conclude(outcomes, {"runs": [{"status": each.run.state, **outcome_json(each)} for each in outcomes]}, reporting)


@workflow.command()
@_TARGET
@PROJECT_OPTION
@click.option("--skip", is_flag=True, help="Give up the next undo and its backup, and go on with the others.")
@value_options
@run_options
def undo(
    target: str | None, project: Path | None, skip: bool, options: LoadOptions, executor: Executor, settings: Settings
) -> None:
    """Finish the rollback of a run that was killed or cancelled, or in which an undo failed."""
    from brewery.workflow.loader import load_workflow
    from brewery.workflow.project import find_workflow
    from brewery.workflow.rollback.journal import UndoJournal
    from brewery.workflow.rollback.undo import options_of

    file = find_workflow(target, project)
    if not (due := [entry for entry in UndoJournal(file).read() if entry.is_due]):
        click.echo("There is nothing to undo.", err=True)
        return
    loaded = load_workflow(file, options_of(due[0], options))
    host = TerminalHost(executor, settings, WorkflowDisplay(timings=False, prefixed=False), "undo")
    run = host.begin(loaded, None).undo(skip=skip).run
    if run.state == "failed":
        raise JobError(f"the rollback is unfinished: {run.error}")
    click.secho("The rollback is finished.", fg="green", bold=True, err=True)


def run_project(
    folder: Path,
    only: Sequence[str],
    replaced: Sequence[str],
    confirmed: Confirmed | None,
    options: LoadOptions,
    executor: Executor,
    settings: Settings,
    reporting: Reporting,
) -> None:
    from brewery.workflow import stages

    if options.sources or options.destinations or options.pipeline or options.transformations:
        raise click.UsageError("-s, -d, -p and -t replace the files of one job, and this is a project")
    project = stages.load_project(folder, options, only, replaced=replaced, resume=settings.resume)
    project.check_params(options.params)
    if reporting.dry_run:
        _show_dry_run(list(project.workflows.values()), reporting)
        return
    is_parallel = any(len(wave.entries) > 1 for wave in project.thread.waves)
    host = TerminalHost(executor, settings, WorkflowDisplay(timings=reporting.timings, prefixed=is_parallel))
    run = stages.ProjectRun(project._replace(confirmed=confirmed or NOTHING_CONFIRMED), host)
    run.run()
    click.secho(f"Project: {run.succeeded}/{run.total} workflows OK", bold=True, err=True)
    details = [{"status": outcome.run.state, **outcome_json(outcome)} for outcome in host.outcomes]
    _conclude(run.outcomes, {"workflows": details}, reporting)


class TerminalHost:
    """Begins runs of workflows, and shows them as they go."""

    def __init__(
        self, executor: Executor, settings: Settings, display: WorkflowDisplay, trigger: str = "manual"
    ) -> None:
        self.outcomes: list[Outcome] = []
        self._executor = executor
        self._settings = settings
        self._display = display
        self._trigger = trigger

    def begin(self, workflow: Workflow, earlier: EarlierRun | None, batch: str | None = None) -> WorkflowRun:
        from brewery.workflow.runner import WorkflowRun

        self._display.begin(workflow)
        return WorkflowRun(
            workflow,
            self._executor,
            self._settings,
            trigger=self._trigger,
            batch=batch,
            earlier=earlier,
            listener=partial(self._display.step, workflow),
            watcher=self._display.watch,
        )

    def ended(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self._display.end(outcome)

    def note(self, text: str) -> None:
        self._display.note(text)


def _conclude(outcomes: Sequence[Outcome], details: dict[str, object], reporting: Reporting) -> None:
    has_failed = any(outcome.run.state != "succeeded" for outcome in outcomes)
    reporting.show_json("failed" if has_failed else "succeeded", details)
    if has_failed:
        raise click.exceptions.Exit(1)


def _show_valid(workflows: Sequence[Workflow]) -> None:
    for each in workflows:
        show_plan([*each.steps, *each.on_success, *each.on_failure])
        click.secho(f"Workflow {each.name!r} is valid: {len(each.steps)} step(s).", fg="green", bold=True, err=True)


def _show_dry_run(workflows: Sequence[Workflow], reporting: Reporting) -> None:
    _show_valid(workflows)
    click.echo("Dry run: nothing was run.", err=True)
    reporting.show_json("valid", {"workflows": [each.name for each in workflows]})
