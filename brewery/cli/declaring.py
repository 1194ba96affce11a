"""Additions to Click for declaring commands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import click

from brewery.errors import JobError

Command = Callable[..., None]


def with_parameters(command: Command, parameters: Sequence[Callable[[Command], Command]]) -> Command:
    """Add Click's options and arguments, which the help then lists in this order."""
    for parameter in reversed(parameters):
        command = parameter(command)
    return command


class Commands(click.Group):
    not_supported: ClassVar[Mapping[str, str]]
    """Hydra's commands in this group that Brewery lacks, each with what to do instead."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if hint := self.not_supported.get(args[0]):
            name = f"{self.name} {args[0]}" if ctx.parent else args[0]
            raise JobError(f"Brewery does not support Hydra's `{name}`", hint=hint)
        return super().resolve_command(ctx, args)
