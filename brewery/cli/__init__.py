"""The command line: one module for each command. Only this package prints, and only `invoke` chooses exit codes."""

from __future__ import annotations

import io
import pkgutil
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

import click

from brewery.cli.declaring import Commands
from brewery.errors import BreweryError, escaped

if TYPE_CHECKING:
    from brewery.coordinator.cluster.pool import Pool

_COMMANDS = {
    "describe": "brewery.cli.describe:describe",
    "copy": "brewery.cli.copy:copy",
    "run": "brewery.cli.run:run",
    "validate": "brewery.cli.validate:validate",
    "test": "brewery.cli.test:test",
    "explain": "brewery.cli.explain:explain",
    "preview": "brewery.cli.preview:preview",
    "bench": "brewery.cli.bench:bench",
    "brewer": "brewery.cli.brewer:brewer",
    "keygen": "brewery.cli.keygen:keygen",
    "workflow": "brewery.cli.workflow:workflow",
    "init": "brewery.cli.init:init",
    "list": "brewery.cli.list:list_",
    "history": "brewery.cli.history:history",
    "state": "brewery.cli.state:state",
    "replay": "brewery.cli.replay:replay",
    "serve": "brewery.cli.serve:serve",
    "watch": "brewery.cli.serve:watch",
    "trigger": "brewery.cli.trigger:trigger",
    "schema": "brewery.cli.schema:schema",
}

_URL_PASSWORD = re.compile(r"(?<=://)[^/:@\s]*:\S*(?=@)|(?<=password=)\S+")


class _TopCommands(Commands):
    """Imports only the command that is used."""

    not_supported: ClassVar = {
        "job": "`brewery list` lists jobs. To add or attach one, edit the files.",
        "env": "Edit .env, or the files in environments/.",
        "param": "Edit parameters.yaml.",
        "secret": "Edit .hydra/secrets.",
    }

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(_COMMANDS[cmd_name]) if cmd_name in _COMMANDS else None


def _show_version(context: click.Context, _option: click.Parameter, is_asked: bool) -> None:
    if is_asked:  # Click's own option fails in a source tree that is not installed.
        from brewery.wire.versions import versions

        click.echo(f"brewery {versions()['Brewery']}")
        context.exit()


@click.group(cls=_TopCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=_show_version, help="Show the version."
)
@click.option("--lang", type=click.Choice(["en"]), expose_value=False, hidden=True)
def brewery() -> None:
    """Clean and load big files, fast and exactly."""


def invoke(arguments: Sequence[str], pool: Pool | None = None) -> int:
    """Run a command and return its exit code. Commands find `pool`, if there is one, in their context's `obj`."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        with brewery.make_context("brewery", list(arguments), obj=pool) as context:
            brewery.invoke(context)
        return 0
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)  # Click repeats an argument that it does not expect.
        click.echo(_URL_PASSWORD.sub("***", shown.getvalue()), err=True, nl=False)
        return error.exit_code
    except BreweryError as error:
        _say(f"{click.style('Error:', fg='red', bold=True)} {_harmless(str(error))}", error)
        return 1
    except KeyboardInterrupt as interrupt:
        _say("Interrupted.", interrupt)
        return 130
    except SystemExit:  # From a plugin or a library. Its code may be 0, though the command did not finish.
        sys.excepthook(*sys.exc_info())
        return 1
    except Exception:
        sys.excepthook(*sys.exc_info())
        click.echo("This is a bug in Brewery. Please report it, with the text above.", err=True)
        return 1
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()


def _stop(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # A second signal ends the process at once, which is as safe as a SIGKILL.
    raise KeyboardInterrupt


def _say(message: str, error: BaseException) -> None:
    click.echo("\n  ".join([message, *map(_harmless, getattr(error, "__notes__", ()))]), err=True)


def _harmless(message: str) -> str:
    """A message may hold a file's name or a server's words, which must not control the terminal."""
    return "\n".join(map(escaped, message.expandtabs().split("\n")))
