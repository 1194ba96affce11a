"""YAML manifests to a validated `Job`.

`document` reads YAML and keeps positions, `scope` fills in placeholders, and `validation` checks the result against
a model. They know nothing of jobs. `sections` finds a job's files, and `loader` puts it all together.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from brewery.manifest.options import DEFAULTS, LoadOptions

if TYPE_CHECKING:
    from brewery.plan.job import Job

__all__ = ["LoadOptions", "load_job"]


def load_job(folder: Path, options: LoadOptions = DEFAULTS) -> Job:
    """Read the job in a folder, or raise `JobErrors` with all that is wrong in its manifests."""
    from brewery.manifest.loader import JobLoader  # Late, so that brewers can start while pydantic is imported.

    return JobLoader(folder, options).load()
