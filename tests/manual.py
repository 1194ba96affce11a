"""The manual's code blocks, and two ways to try a shell script from it: by running it, or by parsing it."""

import os
import re
import shlex
import subprocess
import sysconfig
import tomllib
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import click
from markdown_it import MarkdownIt

from brewery.cli import brewery

ROOT = Path(__file__).parents[1]
PAGES = [str(page.relative_to(ROOT)) for where in ("", "docs/", "examples/**/") for page in ROOT.glob(f"{where}*.md")]
PAGES.sort()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    """Fenced or indented, at any depth. A diagram or a formula is marked `text`, and left out."""
    tokens = MarkdownIt().parse((ROOT / page).read_text())
    found = [
        Block(*re.fullmatch(r'(\w*)(?: title="(.*)")?', token.info).groups(""), token.content)
        for token in tokens
        if token.type in ("fence", "code_block")
    ]
    return [block for block in found if block.language != "text"]


def commands(script):
    return script.replace("\\\n", "").splitlines()


def swap(text, replacements):
    """Put this machine's addresses and paths in place of the manual's, which must all be there."""
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def shell(script, folder, **variables):
    """The arguments for `subprocess` to run a script with the installed `brewery` and `python`."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = {**os.environ, "PATH": path, "no_proxy": "*", **variables}
    return {"args": ["bash", "-ec", script], "cwd": folder, "env": environment, "text": True}


def run(script, folder, *, code=0, **variables):
    """Return all that the script prints."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(**shell(script, folder, **variables), **pipes, timeout=120)
    assert done.returncode == code, done.stdout
    return done.stdout


def parse(script):
    """Check what each command names, and run none."""
    for line in commands(script):
        for command in line.split(" && "):
            _parse(shlex.split(command, comments=True))


def _parse(words):
    match words:
        case ["brewery", *arguments]:
            command = brewery
            while isinstance(command, click.Group):
                command = command.get_command(None, arguments.pop(0))
            command.make_context("brewery", arguments).close()
        case ["python", "-m", module, *arguments] if module.startswith("benchmarks"):
            from benchmarks.cases import named

            command = import_module(module if "." in module else f"{module}.__main__").main
            with command.make_context(module, arguments) as context:
                named(context.params["names"])
        case ["pip", "install", requirement]:
            extra = re.fullmatch(rf"{PROJECT['name']}\[(\w+)\]", requirement)[1]
            assert extra in PROJECT["optional-dependencies"]
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case [".ci/servers", action] | ["eval", action]:
            action = action.removeprefix("$(.ci/servers ").removesuffix(")")
            assert f"\n{action})" in (ROOT / ".ci/servers").read_text()
        case ["pytest", folder]:
            assert (ROOT / folder).is_dir()
        case _:
            raise AssertionError(f"nothing checks the command {shlex.join(words)}")
