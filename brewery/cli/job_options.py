"""The argument and flags of every command that loads a job."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, get_args

import click

from brewery.cli.declaring import Command, with_parameters
from brewery.manifest.options import LoadOptions, Untyped, Visibility

_MANIFESTS = ("sources", "destinations", "pipeline", "transformations")
_VALUES = ("params", "env", "env_file", "secrets_file", "secrets_visibility")
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


def _parse_params(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    params: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter("write it as NAME=VALUE")
        params[name.strip()] = Untyped(value)
    return params


_MANIFEST_PARAMETERS = tuple(
    click.option(f"-{name[0]}", f"--{name}", type=_FILE, help=f"Use this file of the job in place of {name}.yaml.")
    for name in _MANIFESTS
)
_VALUE_PARAMETERS = (
    click.option(
        "-P", "--param", "params", multiple=True, metavar="NAME=VALUE", callback=_parse_params, help="Set a parameter."
    ),
    click.option("--env", metavar="NAME", help="Take parameters from environments/NAME.yaml."),
    click.option("--env-file", type=_FILE, help="Read variables from this file, over those of the .env files."),
    click.option("--secrets-file", type=_FILE, help="Read secrets from this file in place of .hydra/secrets."),
    click.option(
        "--secrets-visibility", type=click.Choice(get_args(Visibility)), help="How a workflow's output shows secrets."
    ),
)


def job_options(command: Command) -> Command:
    """Add PATH and the flags to a command, which receives them as `path: Path` and `options: LoadOptions`."""
    return click.argument("path", default=".", type=click.Path(path_type=Path))(manifest_options(command))


def manifest_options(command: Command) -> Command:
    """Add the flags without PATH. The command receives `options: LoadOptions`."""
    return with_parameters(value_options(command), _MANIFEST_PARAMETERS)


def value_options(command: Command) -> Command:
    """Add only the flags that give placeholders their values. The command receives `options: LoadOptions`."""

    @functools.wraps(command)
    def with_options(*arguments: Any, **flags: Any) -> None:
        chosen = {name: flags.pop(name) for name in (*_MANIFESTS, *_VALUES) if name in flags}
        command(*arguments, options=LoadOptions(**chosen), **flags)

    return with_parameters(with_options, _VALUE_PARAMETERS)
