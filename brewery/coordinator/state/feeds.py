"""The interface of a feed: one job's way to tell what is new in its source."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from brewery.connectors.base import Reader
from brewery.plan.job import PlacedStep


class Feed(ABC):
    is_bound_to_source: ClassVar[bool]
    """Whether what it has loaded from one source says nothing of another."""
    source: str
    """What the job reads, as it is declared."""
    place: str
    """Where that is: an absolute path, or an address without secrets."""
    steps: Sequence[PlacedStep] = ()
    """What goes before the job's own steps."""
    has_news = False
    has_learnt = False
    """Whether `loaded` is worth storing even if nothing is new."""

    @abstractmethod
    def start(self, loaded: dict[str, Any]) -> None:
        """Take what `loaded` gave in the last run that committed, which is empty for the first."""

    @abstractmethod
    def open(self) -> Reader: ...

    @abstractmethod
    def loaded(self) -> dict[str, Any]:
        """All that will have been loaded once this run commits."""

    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    def has_moved_from(self, place: str, loaded: dict[str, Any]) -> bool:
        """Whether a source that is declared alike, but lay at another place, is this one."""
        return os.path.isabs(place) and not os.path.exists(place)

    def repeats(self, loaded: dict[str, Any], *, has_source: bool) -> bool:
        """Whether this open feed is about to read what another feed has loaded, perhaps from the same source."""
        return has_source

    def approve(self, rows: int) -> None:  # noqa: B027
        """Raise if this many rows must not be committed."""

    def digest_of(self, label: str) -> str | None:
        """Return the digest of a new file. The feed must be open."""
        return None

    def close(self) -> None:  # noqa: B027
        """Stop any work in the background."""
