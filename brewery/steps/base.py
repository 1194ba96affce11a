"""The interface of a step: one model, from which validation, JSON Schema and the reference all derive."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field, InstanceOf

from brewery.connectors.base import Destination, Source
from brewery.declarations.model import Model

if TYPE_CHECKING:
    from brewery.plan.table import Table

Right = Annotated[InstanceOf[Source], Field(description="The id of a second source, or its declaration.")]
"""The type of a field named `right`, for which the manifest loader looks up the source."""


class Example(NamedTuple):
    """Shown in the step reference, and run by a test."""

    input: str
    """CSV text."""
    steps: str
    """A YAML list of steps."""
    output: str
    right: str | None = None
    """CSV text of the source named `other`."""


class Step(Model):
    """The docstring and field descriptions of a subclass are its page in the manual."""

    op: ClassVar[str]
    """The key that names the step in a manifest."""
    example: ClassVar[Example]
    is_numbered: ClassVar[bool] = True
    """False for a step that the user did not write, so that the other steps keep their numbers in messages."""
    can_reject: ClassVar[bool] = True
    """Whether it can find a row bad. If no later step can, a sort need not carry each row's file and line."""

    @abstractmethod
    def plan(self, table: Table) -> Table:
        """Check the step against the table's columns, and return the table that it makes."""

    @property
    def is_checked_ahead(self) -> bool:
        """Whether the step can be planned on guessed columns, as after a pivot, to find mistakes before the run.

        Only a built-in step qualifies, if it opens nothing and looks only at the columns that it names.
        """
        return type(self).__module__.startswith(f"{__package__}.") and not {"right", "function"} & set(
            type(self).model_fields
        )

    @property
    def infers_types(self) -> bool:
        """Whether it guesses types from a sample, so that the job may have to start again."""
        return False

    @property
    def adds_rows(self) -> bool:
        """Whether it passes on rows of a second source that no main row has matched."""
        return False

    def destinations(self) -> Sequence[Destination]:
        """The outputs that the step writes."""
        return ()

    def expressions(self) -> Mapping[str, str]:
        """The step's expressions, each under a short label, for `validate --strict`."""
        return {}


class InternalStep(Step):
    """A step that the coordinator adds to a job for its own ends."""

    op = "internal"
    is_numbered = False
    planner: Callable[[Any], Any]
    """Takes the `Table`, and returns the next."""

    @property
    def is_checked_ahead(self) -> bool:
        return False

    def plan(self, table: Table) -> Table:
        planned: Table = self.planner(table)
        return planned
