"""Refuses a misspelt key in an environment file, which would leave a parameter to its default.

One file may serve many jobs. So a key counts as misspelt only if it is very like a declared parameter that the
environment does not set, and no manifest or script that could use it has that word.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from brewery.errors import shorten
from brewery.manifest.document import YamlNode
from brewery.manifest.problems import Problems

_SUFFIXES = (".yaml", ".yml", ".py", ".sh", ".ps1", ".sql")
_LIKENESS = 0.8


def check_key(name: str, node: YamlNode, unset: Collection[str], folder: Path, problems: Problems) -> None:
    """`name` is not declared. `folder` holds every job that the key's file can serve."""
    meant = next((each for each in sorted(unset) if _are_alike(name.casefold(), each.casefold())), None)
    if meant and not any(re.search(rf"\b{re.escape(name)}\b", text) for text in _texts_in(folder)):
        hint = f"Did you mean {meant!r}? If a script reads it, declare it in parameters.yaml."
        problems.add(f"nothing uses a parameter named {shorten(name)}", node.place, hint)


def _are_alike(one: str, other: str) -> bool:
    from difflib import SequenceMatcher

    return sorted(one) == sorted(other) or SequenceMatcher(None, one, other).ratio() >= _LIKENESS


def _texts_in(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        if "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = [name for name in folders if name != "environments" and not name.startswith(".")]
        for path in (Path(parent, name) for name in files if name.endswith(_SUFFIXES)):
            with suppress(OSError):
                if path.is_file():
                    yield path.read_text(errors="replace")
