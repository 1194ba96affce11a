"""The flags of every command that starts brewers."""

from __future__ import annotations

import functools
from contextlib import closing
from typing import Any

import click

from brewery.cli.declaring import Command, with_parameters
from brewery.coordinator.run.report import Settings
from brewery.declarations.sizes import parse_size
from brewery.errors import JobError


def _size(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def size_options(command: Command) -> Command:
    """Add the two flags that a command receives as `chunk_size` and `memory`."""
    chunk_size = click.option(
        "--chunk-size", metavar="SIZE", callback=_size, help="The input for one task. [up to 4MB]"
    )
    memory = click.option(
        "--memory", metavar="SIZE", default="2GB", callback=_size, help="Spill to disk past this. [2GB]"
    )
    return chunk_size(memory(command))


_PARAMETERS = (
    click.option("--workers", type=click.IntRange(0, 1024), metavar="N", help="How many brewers to start. [all cores]"),
    size_options,
    click.option(
        "--resume", is_flag=True, help="Carry on an interrupted run, if the job and its inputs are unchanged."
    ),
    click.option("--listen", metavar="tcp://HOST:PORT", help="Let brewers on other hosts join. Needs --key-file."),
    click.option("--key-file", metavar="FILE", help="The key that those brewers share; see `brewery keygen`."),
    click.option("--dask", metavar="ADDRESS", help="Run the tasks on the Dask cluster with this scheduler."),
    click.option("--scratch", metavar="PATH|URL", help="A folder or bucket where all hosts keep rows between steps."),
)


def run_options(command: Command) -> Command:
    """Add the flags to a command, which receives them as `executor: Executor` and `settings: Settings`."""

    @functools.wraps(command)
    def with_options(*arguments: Any, **flags: Any) -> None:
        from brewery.coordinator.cluster.choice import open_executor

        settings = Settings(
            flags.pop("chunk_size"), flags.pop("memory"), flags.pop("resume"), scratch=flags.pop("scratch")
        )
        chosen = {name: flags.pop(name) for name in ("workers", "listen", "key_file", "dask")}
        try:
            executor = open_executor(**chosen, pool=click.get_current_context().obj)
        except JobError as error:
            raise click.UsageError(str(error)) from None
        with closing(executor):
            command(*arguments, executor=executor, settings=settings, **flags)

    return with_parameters(with_options, _PARAMETERS)
