"""Gathers errors, so that a user sees them all at once."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from brewery.declarations.secrets import mask
from brewery.errors import NOWHERE, BreweryError, JobError, JobErrors, Place

MAX_SHOWN = 25


class Problems:
    def __init__(self) -> None:
        self.errors: list[BreweryError] = []

    def add(self, message: str, place: Place = NOWHERE, hint: str | None = None) -> None:
        self.errors.append(JobError(message, place, hint))

    def extend(self, errors: Iterable[BreweryError]) -> None:
        self.errors.extend(errors)

    @contextmanager
    def caught(self, place: Place = NOWHERE) -> Iterator[None]:
        """Keep an error that the block raises, and go on after it. One that names no file gets this place."""
        try:
            yield
        except BreweryError as raised:
            for error in raised.errors if isinstance(raised, JobErrors) else [raised]:
                self.add(error.message, error.place if error.place.file else place, error.hint)

    def raise_any(self, secrets: Collection[str] = ()) -> None:
        """Raise what was gathered as one `JobErrors`: by file and line, each once, with secrets masked."""
        if not self.errors:
            return
        unique = {str(error): error for error in self.errors}.values()  # An alias repeats its anchor's errors.
        ordered = sorted(unique, key=lambda error: (error.place.file or "", error.place.line or 0))
        shown = [
            JobError(mask(error.message, secrets), error.place, error.hint and mask(error.hint, secrets))
            for error in ordered[:MAX_SHOWN]
        ]
        if len(ordered) > MAX_SHOWN:
            shown.append(JobError(f"… and {len(ordered) - MAX_SHOWN} more"))
        raise JobErrors(shown) from None
