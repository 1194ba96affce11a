"""`brewery serve`: schedules, webhooks, and pages to watch and start runs. `brewery watch`: no pages or webhooks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from brewery.cli.job_options import value_options
from brewery.cli.run_options import size_options
from brewery.coordinator.run.report import Settings
from brewery.errors import BreweryError, JobError, OutsideError
from brewery.manifest.options import LoadOptions

if TYPE_CHECKING:
    from brewery.server.workspace import Workspace

_ANY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_WORKERS = click.option(
    "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many brewers to start. [all cores]"
)


@click.command()
@click.option(
    "--workspace",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A project, or a folder with workflows. [the current one]",
)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen. [127.0.0.1]")
@click.option("--port", default=5678, type=click.IntRange(0, 65535), metavar="N", help="0 takes a free one. [5678]")
@click.option("--open", "opens", is_flag=True, help="Open the pages in a browser.")
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="Also answer to this host name.")
@value_options
@_WORKERS
@size_options
def serve(
    folder: Path | None,
    host: str,
    port: int,
    opens: bool,
    names: tuple[str, ...],
    options: LoadOptions,
    workers: int | None,
    chunk_size: int | None,
    memory: int,
) -> None:
    """Run schedules and webhooks, and serve pages to watch and start runs.

    Requests need a token: BREWERY_TOKEN, or else one that is made now and printed in the link.
    """
    import secrets

    from brewery.coordinator.cluster.cluster import Cluster
    from brewery.workflow.history.records import history_root

    try:
        from brewery.server.app import listen, open_server
        from brewery.server.workspace import Workspace
    except ImportError as error:
        hint = "Run: pip install 'brewery-etl[server]'"
        raise OutsideError(f"the server needs FastAPI and Uvicorn: {error}", hint=hint) from None
    _require_history()
    given = os.environ.pop("BREWERY_TOKEN", "").strip()  # Scripts and brewers must not inherit it.
    if not (given.isascii() and given.isprintable()):
        raise JobError("BREWERY_TOKEN must be printable ASCII, as it travels in a header")
    token = given or secrets.token_urlsafe(32)

    options = replace(options, env_file=_absolute(options.env_file), secrets_file=_absolute(options.secrets_file))
    workspace = Workspace(folder or history_root(Path.cwd()), options)
    _check_params([workspace], options)
    os.chdir(workspace.root)  # Messages then name files from there.
    _log_to_terminal()
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        executor = stack.enter_context(closing(Cluster(workers)))
        executor.wait_for_brewer()  # Without brewers, the server would stay up and fail every job.
        settings = Settings(chunk_size, memory)
        server = stack.enter_context(open_server(workspace, executor, settings, token, [host, *names]))

        shown = _ANY_ADDRESS.get(host, host)
        address = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"
        click.echo(f"Serving {len(workspace.files())} workflow(s) from {workspace.root}. Stop with Ctrl-C.", err=True)
        if not listener.getsockname()[0].startswith(("127.", "::1")):
            click.echo("Other hosts can connect, and HTTP is not encrypted: put a TLS proxy in front.", err=True)
        if given:
            click.echo("Sign in with the value of BREWERY_TOKEN at:", err=True)
        click.echo(address if given else f"{address}#token={token}")
        if opens:
            stack.enter_context(_opened(address, token))
        server.run([listener])


@click.command()
@click.argument(
    "folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path), metavar="[PROJECT]..."
)
@value_options
@_WORKERS
@size_options
def watch(
    folders: tuple[Path, ...], options: LoadOptions, workers: int | None, chunk_size: int | None, memory: int
) -> None:
    """Run the schedules and file triggers of projects, by default the current one, until interrupted."""
    import time

    from brewery.coordinator.cluster.cluster import Cluster
    from brewery.server.launcher import Launcher
    from brewery.server.schedule import scheduling
    from brewery.server.workspace import Workspace
    from brewery.workflow.history.records import history_root

    _require_history()
    workspaces = [Workspace(folder, options) for folder in folders or [history_root(Path.cwd())]]
    for workspace in workspaces:
        if not workspace.files():
            raise JobError(f"{workspace.root} has no workflow to watch", hint="Give the folder of a project.")
    _check_params(workspaces, options)
    _log_to_terminal()
    with ExitStack() as stack:
        executor = stack.enter_context(closing(Cluster(workers)))
        executor.wait_for_brewer()
        for workspace in workspaces:
            launcher = stack.enter_context(closing(Launcher(workspace, executor, Settings(chunk_size, memory))))
            stack.enter_context(scheduling(workspace, launcher, time.time))
            click.echo(f"Watching {workspace.root}. Stop with Ctrl-C.", err=True)
        while True:
            time.sleep(0.25)  # A signal that reaches another thread does not end a sleep.


def _require_history() -> None:
    if os.environ.get("BREWERY_HISTORY") == "off":
        raise JobError("the server needs the history of runs", hint="Unset BREWERY_HISTORY.")


def _check_params(workspaces: Sequence[Workspace], options: LoadOptions) -> None:
    """Refuse a misspelt -P, which would leave every run to a default."""
    from brewery.server.manifests import Manifests
    from brewery.workflow.params import check_params

    if not options.params:
        return
    try:
        workflows = [workflow for each in workspaces for workflow in each.loaded_workflows()]
    except BreweryError:
        return  # A broken workflow may use any name, and must not keep the others from being served.
    files = [path for each in workspaces for path in (*each.jobs().values(), *each.root.glob("triggers.y*ml"))]
    files += [path for each in workspaces for path in each.root.glob("workflows/thread.y*ml")]
    check_params(workflows, options.params, (name for path in files for name in Manifests(path).mentioned_parameters()))


def _absolute(path: Path | None) -> Path | None:
    return path and path.expanduser().absolute()


def _log_to_terminal() -> None:
    import logging

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("brewery.server").setLevel(logging.INFO)


@contextmanager
def _opened(address: str, token: str) -> Iterator[None]:
    """Open the link through a private file that redirects to it. Other users can read a browser's arguments."""
    import html
    import tempfile
    import threading
    import webbrowser
    from urllib.parse import quote

    link = html.escape(f"{address}#token={quote(token, safe='')}")
    with tempfile.NamedTemporaryFile("w", prefix="brewery-", suffix=".html") as page:
        page.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><title>Brewery</title>')
        page.flush()
        threading.Thread(target=webbrowser.open, args=[Path(page.name).as_uri()], daemon=True).start()
        yield
