"""The settings of a run, its progress, and its final report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from brewery.plan.explain import Explanation

RESUME_NOTE = "To carry on from here, run the job again with --resume."
"""Any other note on the error of a run says which of its rows readers can see."""


class Settings(NamedTuple):
    """None of these changes the result."""

    chunk_bytes: int | None = None
    """By default it follows the size of the input, up to 4 MB."""
    memory_bytes: int = 2 << 30
    resume: bool = False
    """Carry on from the checkpoint of an interrupted run, if there is one that still holds."""
    rewrites: bool = True
    """Whether to apply rewrites. Tests switch them off, to show that they change nothing."""
    profile: bool = False
    """Whether the report is to have the plan."""
    scratch: str | None = None
    """A folder or a bucket that all brewers can reach, for the rows that wait between stages."""


class Progress(NamedTuple):
    stage: str
    done_bytes: int
    total_bytes: int | None
    rows_read: int
    rows_written: int
    waiting_for: str | None = None


Watcher = Callable[[Progress], None]
"""Called in the run's thread after each task, and ten times a second while it waits. It may raise to end the run."""


@dataclass
class Written:
    destination: str
    rows: int
    name: str | None = None
    """The name of its `Pour`, or else its step as messages call it."""


@dataclass
class Report:
    """What a run did. In a row-wise job, rows read = written + filtered + rejected + skipped."""

    job: str
    rows_read: int = 0
    """From all sources, blank and bad records included."""
    rows_written: int = 0
    """To the job's own destination, which is the last."""
    rows_filtered: int = 0
    rows_rejected: int = 0
    rows_skipped: int = 0
    """Blank records."""
    bytes_read: int = 0
    bytes_written: int = 0
    bytes_spilled: int = 0
    brewers: int = 0
    seconds: float = 0.0
    step_seconds: dict[str, float] = field(default_factory=dict)
    """The time that brewers spent on reading, on each step and on writing, summed over all of them."""
    notes: list[str] = field(default_factory=list)
    """What was detected or skipped."""
    outputs: list[Written] = field(default_factory=list)
    """The rows written to each destination, in the job's order."""
    plan: Explanation | None = None
    """If it was asked for: the plan, with the rows and seconds of each part."""
