"""The versions that two hosts, or two runs, must share to get the same bytes from the same pickled tasks."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from brewery.errors import shorten
from brewery.wire.messages import VERSION


@cache
def versions() -> dict[str, str]:
    return {
        "Brewery": _installed("brewery-etl"),
        "protocol": str(VERSION),
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "Polars": _installed("polars"),
    }


def _installed(distribution: str) -> str:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return "from source"


def mismatch(brewer: Mapping[str, object], coordinator: Mapping[str, str]) -> str | None:
    differences = [
        f"the brewer has {name} {shorten(str(brewer.get(name)), 40)} and the coordinator {wanted!r}"
        for name, wanted in coordinator.items()
        if brewer.get(name) != wanted
    ]
    return "; ".join(differences) or None
