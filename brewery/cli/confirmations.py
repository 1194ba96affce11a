"""The flags that confirm a resume or a backfill which could spoil data."""

from __future__ import annotations

import functools
from typing import Any

import click

from brewery.cli.declaring import Command, with_parameters
from brewery.workflow.history.records import MAX_ID

RUN_NUMBER = click.IntRange(1, MAX_ID)
_PARAMETERS = (
    click.option(
        "--overtaken-by", type=RUN_NUMBER, multiple=True, metavar="RUN", help="Go ahead although this later run exists."
    ),
    click.option(
        "--appended",
        type=click.Choice(["again", "keep"]),
        help="With --resume: whether a step that has appended rows appends again, or is kept as it is.",
    ),
)


def confirmation_options(command: Command) -> Command:
    """Add the flags to a command, which receives them as `confirmed: Confirmed | None`."""

    @functools.wraps(command)
    def with_confirmed(*arguments: Any, overtaken_by: tuple[int, ...], appended: Any, **flags: Any) -> None:
        confirmed = None
        if overtaken_by or appended:
            from brewery.workflow.resume import Confirmed  # Late, since it loads SQLite.

            confirmed = Confirmed(overtaken_by, appended)
        command(*arguments, confirmed=confirmed, **flags)

    return with_parameters(with_confirmed, _PARAMETERS)
