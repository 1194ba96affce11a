"""The ways to ask Brewery for a job: the command, a workflow, the Python API, and brewers on other hosts.

Remote brewers stay up between jobs by design. So they are started once, and have done a first job, before any clock
runs. Their times do include the coordinator's start, and their connecting to it.
"""

import atexit
import socket
import subprocess
import sysconfig
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import click

import brewery
from benchmarks.case import Case, Contender, Job, Manifests
from benchmarks.contenders import script
from brewery.wire.keys import create_key_file

COMMAND = str(Path(sysconfig.get_path("scripts"), "brewery"))


@dataclass(frozen=True)
class Brewery:
    """`brewery run`."""

    flags: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)

    def manifests(self, job: Job, output: Path) -> Manifests:
        return job.manifests(output)

    def arguments(self, folder: Path) -> list[str]:
        return ["run", str(folder)]

    def command(self, job: Job, output: Path) -> list[str]:
        folder = job.write(self.manifests(job, output), output)
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        return [*(["env", *settings] if settings else []), COMMAND, *self.arguments(folder), *self.flags]


class Workflow(Brewery):
    """A workflow whose one step is the job."""

    def manifests(self, job: Job, output: Path) -> Manifests:
        workflow = {"name": job.case.name, "steps": [{"name": "job", "type": "job", "job": "."}]}
        return {**job.manifests(output), "workflow": workflow}

    def arguments(self, folder: Path) -> list[str]:
        return ["workflow", "run", str(folder)]


class Remote(Brewery):
    """A coordinator with no brewers of its own. Encrypted ones join it over loopback TCP."""

    def arguments(self, folder: Path) -> list[str]:
        brewers, address, key_file = _remote_brewers()
        if brewers.poll() is not None:  # Each later job would wait five minutes for them.
            raise click.ClickException(f"The remote brewers exited with {brewers.returncode}.")
        return ["run", str(folder), "--workers", "0", "--listen", address, "--key-file", key_file]


class Api:
    """A program that builds the job in a pot, and brews it."""

    def command(self, job: Job, output: Path) -> list[str]:
        manifests = job.manifests(output)
        fills = {name: _connector("Fill", source) for name, source in manifests["sources"].items()}
        rejects = manifests["pipeline"].get("rejects", {})
        lines = [
            "from brewery import Fill, Pot, Pour, Steep, Transfuse",
            f"pot = Pot(rejects={rejects.get('table')!r}, max_rejects={rejects.get('max')!r})",
            f"pot.add_source({fills[job.case.main]})",
        ]
        for step in job.case.steps:
            ((name, parameters),) = step.items()
            rest = {key: value for key, value in parameters.items() if key not in ("right", "to")}
            if name == "pour":
                start = _connector("Pour", parameters["to"]).removesuffix(")")
            elif "right" in parameters:
                start = f"Transfuse({name!r}, {fills[parameters['right']]}"
            else:
                start = f"Steep({name!r}"
            lines.append(f"pot.add_ingredient({start}, **{rest!r}))")
        lines.append(f"pot.add_ingredient({_connector('Pour', manifests['destinations']['result'])}).brew()")
        return script(job, output, lines)


CONTENDER_NAMES = {"job": "brewery", "workflow": "workflow", "api": "api", "remote": "remote"}
"""By interface. A contender with any other name is a peer."""

_CONTENDERS: dict[str, Contender] = {"job": Brewery(), "workflow": Workflow(), "api": Api(), "remote": Remote()}


def through(case: Case, interfaces: Collection[str]) -> Case:
    """Put these interfaces in the place of a plain `brewery run`. A case that has its own way to run keeps it."""
    peers = dict(case.contenders)
    if peers.pop("brewery", None) != Brewery():
        return case
    ours = {CONTENDER_NAMES[name]: contender for name, contender in _CONTENDERS.items() if name in interfaces}
    return replace(case, contenders={**ours, **peers})


def _connector(ingredient: str, declaration: Mapping[str, Any]) -> str:
    blocks = (declaration.get(block, {}) for block in ("connection", "extract", "load"))
    options = ", ".join(f"{key}={value!r}" for block in blocks for key, value in block.items())
    return f"{ingredient}({declaration['type']!r}, {options})"


@cache
def _remote_brewers() -> tuple[subprocess.Popen[bytes], str, str]:
    """Their process, the address that they call, and their key file. They last as long as this process."""
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    # Bound but not listening: each coordinator can take the port, and between two of them nothing else is given it.
    reserved = cleanup.enter_context(socket.socket())
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
    folder = cleanup.enter_context(tempfile.TemporaryDirectory())
    create_key_file(key_file := f"{folder}/key")

    command = [COMMAND, "brewer", "--connect", address, "--key-file", key_file]
    brewers = cleanup.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
    cleanup.callback(brewers.terminate)
    with brewery.Brewery(0, listen=address, key_file=key_file) as cluster:
        brewery.Pot().add_source(brewery.Fill.rows([{"id": 1}])).add_ingredient(brewery.Pour.frame()).brew(cluster)
    return brewers, address, key_file
