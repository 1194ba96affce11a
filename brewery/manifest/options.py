"""What a caller may choose when a job is loaded. The command line imports this early, so it stays light."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class Untyped(str):
    """Text from a place that has no types, such as `-P limit=5`. It counts as a number or boolean if it spells one."""


@dataclass(frozen=True)
class LoadOptions:
    params: Mapping[str, Any] = field(default_factory=dict)
    env: str | None = None
    env_file: Path | None = None
    secrets_file: Path | None = None
    sources: Path | None = None
    """This and the next three replace the usual file, and are relative to the job folder."""
    destinations: Path | None = None
    pipeline: Path | None = None
    transformations: Path | None = None
    strict: bool = False
    """Also check the syntax of expressions, and the placeholders of unused sources and destinations."""
    in_workflow: bool = False
    """Whether the project root's `.env` stands in for that of the parent folder."""
    provisional: bool = False
    """Whether placeholders may lack values. This is for checking a job that a workflow might skip."""


DEFAULTS = LoadOptions()
