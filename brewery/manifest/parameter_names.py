"""Refuses a parameter that nothing uses, since a misspelt one would leave the run to a default."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from brewery.errors import JobError, did_you_mean, shorten, suggestion
from brewery.manifest.parameters import declared_parameters, read_parameters
from brewery.manifest.problems import Problems
from brewery.manifest.project import settings_folders
from brewery.manifest.scope import Scope

_READS = r"""(?:\$\{?|\$env:|param\s*:\s*|\b(?:params|environ|getenv)(?:\[|\(|\.get\()\s*\\?['"]+)(\w+)"""


def names_read(code: str) -> list[str]:
    """The parameters that code may read, as `$day`, `{{ param:day }}`, `params["day"]` or `os.environ.get("day")`."""
    return re.findall(_READS, code)


def names_declared(folder: Path, scope: Scope) -> Iterator[str]:
    """The parameters that a folder's `parameters.yaml` files declare, or that its environment sets."""
    folders = settings_folders(folder, scope.project)
    yield from declared_parameters(folders)
    yield from read_parameters(folders, scope.env, {}, Problems(), required=False)


def refuse_unknown(given: Collection[str], used: Iterable[str], maybe_used: Iterable[str]) -> None:
    """Raise for a given name that is in neither list, if it could have been meant for one that is.

    That is so if a `used` parameter is left to its default, or if the name resembles one that `maybe_used` has.
    Otherwise the name does no harm, and a program that a script calls may well read it.
    """
    used, maybe_used, roots = _roots(used), _roots(maybe_used), _roots(given)
    for name in given:
        if _roots([name]) <= used | maybe_used:
            continue
        hint = suggestion(name, sorted((used | maybe_used) - roots))
        if hint or used - roots:
            hint = f"{hint or did_you_mean(name, sorted(used))} If a script reads it, declare it in parameters.yaml."
            raise JobError(f"nothing uses a parameter named {shorten(name)}", hint=hint)


def _roots(names: Iterable[str]) -> set[str]:
    """`row.city` is a part of the parameter `row`."""
    return {name.split(".")[0] for name in names}
