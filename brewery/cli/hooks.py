"""The `--on-…` flags: shell commands to run when a run has ended."""

from __future__ import annotations

import functools
import os
from typing import Any

import click

from brewery.cli.declaring import Command, with_parameters

_PARAMETERS = (
    click.option("--on-success", metavar="COMMAND", help="Run this shell command if the run succeeds."),
    click.option("--on-failure", metavar="COMMAND", help="Run this shell command if it does not."),
    click.option("--on-finish", metavar="COMMAND", help="Run this shell command last, in either case."),
)


def hook_options(command: Command) -> Command:
    """Add the flags to a command that has `--dry-run`. A hook never changes the exit code."""

    @functools.wraps(command)
    def with_hooks(*arguments: Any, **flags: Any) -> None:
        hooks = {name: flags.pop(f"on_{name}") for name in ("success", "failure", "finish")}
        status = "failed"
        try:
            command(*arguments, **flags)
            status = "succeeded"
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        finally:
            for name in () if flags["dry_run"] else ("success" if status == "succeeded" else "failure", "finish"):
                if hook := hooks[name]:
                    _run_hook(name, hook, status)

    return with_parameters(with_hooks, _PARAMETERS)


def _run_hook(name: str, hook: str, status: str) -> None:
    import subprocess

    # Standard output may carry the job's data or its JSON, so a hook's goes to standard error.
    if code := subprocess.call(hook, shell=True, stdout=2, env={**os.environ, "BREWERY_STATUS": status}):
        click.echo(f"  note  the --on-{name} command exited with code {code}", err=True)
