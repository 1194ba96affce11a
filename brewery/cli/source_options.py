"""The flags of every command that takes a path or a URL in place of a job."""

from __future__ import annotations

from typing import Any

import click

from brewery.cli.declaring import Command, with_parameters


def _parse_overrides(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    from brewery.manifest.addresses import setting_value

    overrides = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as KEY=VALUE, such as source.connection.delimiter=';'")
        overrides[key.strip()] = setting_value(key.strip(), text)
    return overrides


_PARAMETERS = (
    click.option("--table", metavar="NAME", help="The table of a database, or the sheet of a workbook."),
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_parse_overrides,
        help="Set a manifest key, such as source.connection.delimiter=';'.",
    ),
)


def source_options(command: Command) -> Command:
    """Add the flags to a command, which receives them as `table` and `overrides`."""
    return with_parameters(command, _PARAMETERS)
