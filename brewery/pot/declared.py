"""The bases of pots, sources and ingredients. Each remembers the line of the user's program that made it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any

from brewery.errors import JobError, Place

if TYPE_CHECKING:
    from brewery.plan.job import Job
    from brewery.pot.fill import Fill

StrPath = str | os.PathLike[str]


class Declared:
    def __init__(self, label: str) -> None:
        self.label = label
        """How messages name it."""
        self.place = callers_place()

    def __repr__(self) -> str:
        return f"<{self.label} at {self.place}>"


class Ingredient(Declared):
    """A part of a recipe: a `Steep`, a `Skim`, a `Transfuse` or a `Pour`."""


class Recipe(Declared):
    """The contents of a `Pot`. `recipe.py` builds a job from these alone, so it need not import `Pot`."""

    def __init__(
        self,
        name: str = "pot",
        *,
        rejects: StrPath | None = None,
        max_rejects: int | str | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__("Pot")
        if not isinstance(params, Mapping | None):
            raise JobError(f"params must be a dict, not a value of type {type(params).__name__}", self.place)
        self.name = name
        self.rejects = rejects
        self.max_rejects = max_rejects
        self.params = dict(params or {})
        self.parts: list[Fill | Ingredient] = []
        self.loaded: Job | None = None
        """The job that `Pot.from_job` loaded, which supplies the folders and secrets."""


def callers_place() -> Place:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place()
