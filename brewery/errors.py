"""What can go wrong, cut by whose fault it is: the job's, the data's or the environment's.

An error is data: a place, what was found, and what to try. Any other exception is a bug in Brewery.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Place(NamedTuple):
    """Where an error lies. Any part may be unknown."""

    file: str | None = None
    line: int | None = None
    column: str | None = None
    step: str | None = None
    unit: str = "line"
    """What `line` counts: physical lines of a text file, or rows of a table."""

    def __str__(self) -> str:
        parts = (
            self.file,
            self.line and f"{self.unit} {self.line}",
            self.column is not None and f"column {self.column!r}",
            self.step and f"step {self.step}",
        )
        return ", ".join(part for part in parts if part)


NOWHERE = Place()


class BreweryError(Exception):
    """The root of every error that a user can mend."""

    def __init__(self, message: str, place: Place = NOWHERE, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.hint = hint

    def __str__(self) -> str:
        where = str(self.place)
        text = f"{where}: {self.message}" if where else self.message
        return f"{text}\n  {self.hint}" if self.hint else text


class JobError(BreweryError):
    """The job is wrong, whatever its data."""


class MissingColumn(JobError):
    """A step names a column that the table lacks."""

    def __init__(self, name: str, hint: str) -> None:
        super().__init__(f"there is no column {name!r}", hint=hint)
        self.name = name


class JobErrors(JobError):
    """Several faults of one job, found together."""

    def __init__(self, errors: Sequence[BreweryError]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors


class DataError(BreweryError):
    """The input is damaged or ambiguous, or holds a value that a step cannot take."""


class UnfitValue(DataError):
    """A destination cannot hold a value. That makes its row a bad row, which other data errors do not."""


class OutsideError(BreweryError):
    """A disk, a server, a brewer or a missing package let the run down."""


class PipeClosed(OutsideError):
    """The program that was reading the output has stopped, as `head` does."""


def suggestion(name: str, known: Iterable[str]) -> str | None:
    """Return a hint that names the nearest valid name, if one is near."""
    import difflib

    names = {valid.casefold(): valid for valid in known}
    nearest = difflib.get_close_matches(name.casefold(), names, n=1)
    return f"Did you mean {names[nearest[0]]!r}?" if nearest else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a hint that names the nearest valid name, or else lists the valid ones."""
    names = list(dict.fromkeys(known))
    if hint := suggestion(name, names):
        return hint
    shown = ", ".join(map(repr, names[:30])) or "none"
    return f"Choose from: {shown}{', …' if len(names) > 30 else '.'}"


def shorten(value: str, width: int = 80) -> str:
    """Quote a value from the data for a message, with control characters escaped."""
    return repr(value if len(value) <= width else value[:width] + "…")


def escaped(text: str) -> str:
    """Spell out every character that could control a terminal, or that would not show."""
    return text if text.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def describe_exit(code: int) -> str:
    """How a process ended. A negative code is a signal's number."""
    import signal

    names = {-number: number.name for number in signal.Signals}
    return f"exited with code {code}" if code >= 0 else f"was ended by {names.get(code, f'signal {-code}')}"
