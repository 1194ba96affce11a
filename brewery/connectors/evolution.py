"""`load.evolve`: how a load changes the columns of a destination that exists. It decides, and changes nothing.

A column that the destination lacks is added, with the type that it would have in a new destination. A column is widened
only to a type that keeps every stored value. Each connector makes these changes along with its rows.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from brewery.errors import DataError, JobError, Place, did_you_mean
from brewery.schema import DATE, DATETIME, FLOAT, INT, Schema, Type, common_type, find_column, title

EXACT_IN_FLOAT = 2**53
"""A float holds every whole number up to this."""
EVOLVE_HINT = "To let the columns change, set `load.evolve` to true."
WIDENING_HINT = "If it is only too narrow, set `load.evolve` to true."


class Change(NamedTuple):
    """Types are spelled as the destination does."""

    column: str
    type: str = ""
    was: str | None = None
    """None if the column is new."""

    def note(self, label: str) -> str:
        if self.was is not None:
            return f"{label}: column {self.column!r} was widened from {self.was} to {self.type}"
        return f"{label}: column {self.column!r} was added{f', as {self.type}' if self.type else ''}"

    def would_alter(self, stored: object, label: str | None) -> DataError:
        message = f"it cannot be widened to {self.type}, which could change the stored value {stored}"
        return DataError(message, Place(label, column=self.column), "Round the new values in a step.")


def new_columns(schema: Schema, stored: Collection[str], *, evolve: bool) -> Schema:
    """The columns that the destination lacks. Without `evolve`, there must be none."""
    new = {name: column for name, column in schema.items() if find_column(title(name), stored) is None}
    for position, name in enumerate(schema, 1):
        if name in new and not title(name):
            raise JobError(f"column {position} needs a name", hint="Rename or drop it in a step.")
    if new and not evolve:
        name = title(next(iter(new)))
        hint = f"{did_you_mean(name, stored)} To add it, set `load.evolve` to true. Or rename or drop it in a step."
        raise JobError(f"the table has no column {name!r}", hint=hint)
    return new


def wider_type(stored: Type, given: Type) -> Type | None:
    """A type that has room for the values of both, if the stored one has not.

    A float has room only for whole numbers up to `EXACT_IN_FLOAT`, which the caller must check.
    """
    if (stored, given) in ((INT, FLOAT), (DATE, DATETIME)):
        return given
    if not {stored.kind, given.kind} <= {"int", "decimal"}:
        return None
    common = common_type([stored, given])
    return None if common == stored else common
