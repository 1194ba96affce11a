"""A job: what manifests and the Python API both build, and the coordinator runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import Field, field_validator

from brewery.connectors.base import Destination, Folders, Source
from brewery.connectors.files.extensions import require_fitting_name
from brewery.declarations.model import Model
from brewery.errors import NOWHERE, Place

if TYPE_CHECKING:
    from brewery.connectors.backup import Backup
    from brewery.steps.base import Step

UNNAMED = "pot"
"""What a recipe is called if it is given no name."""


class Rejects(Model):
    """Where bad rows go instead of stopping the run."""

    table: str = Field(description="The CSV file to write them to.")
    max: Annotated[int, Field(ge=0)] | Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?%$")] | None = Field(
        None, description="How many to allow: a count, or a percentage of the rows read such as `1%`."
    )

    @field_validator("table")
    @classmethod
    def _name_fits_csv(cls, table: str) -> str:
        require_fitting_name(table, "CSV", "the name")
        return table


class PlacedStep(NamedTuple):
    step: Step
    place: Place = NOWHERE
    """The manifest file and line that declare it. If `step` is set, that is the user's name for it."""


@dataclass(frozen=True)
class Job:
    name: str
    source: Source
    steps: Sequence[PlacedStep]
    destination: Destination | None
    folders: Folders
    rejects: Rejects | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    secrets: frozenset[str] = frozenset()
    """Values that must be masked wherever text about this job is shown or kept."""
    run_time: datetime | None = None
    """What `now()` gives; by default, the time at which the run starts."""
    source_name: str | None = None
    destination_name: str | None = None
    """What reports and errors call the reading and the writing, if the user has named them."""
    backup: Backup | None = None
    """Saves what the job overwrites, for a rollback. Such a job has only one output."""

    @property
    def destinations(self) -> list[Destination]:
        """All outputs in order: those of the steps, and then the job's own."""
        poured = [destination for step, _ in self.steps for destination in step.destinations()]
        return [*poured, self.destination] if self.destination else poured

    @property
    def is_copy(self) -> bool:
        """`brewery copy` names a job after its source."""
        return self.name == self.source.describe()

    @property
    def selection(self) -> str:
        """The filters of a job that has no name of its own. Only they tell it from others with the same source."""
        steps = self.steps if self.is_copy or self.name == UNNAMED else ()
        return " and ".join(step.expressions()["expr"] for step, _ in steps if step.op == "filter")

    @property
    def feed(self) -> str:
        """The name under which its destination records what an incremental job has loaded."""
        name = self.source.feed(self.name)
        return f"{name} where {self.selection}" if self.selection and not self.source.own_feed else name
