"""The bases of pots, sources and ingredients. Each remembers the line of the user's program that made it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any, TypedDict

from brewery.errors import JobError, Place

if TYPE_CHECKING:
    from brewery.plan.job import Job

StrPath = str | os.PathLike[str]


class Named(TypedDict, total=False):
    name: str | None
    """What reports and errors call the ingredient."""


class Poured(Named, total=False):
    where: str | None
    """Write only the rows for which this expression is true."""
    keep: bool
    """Whether the rows that are written also flow on. By default they do."""


class Declared:
    def __init__(self, label: str) -> None:
        self.label = label
        """How messages name its kind."""
        self.place = callers_place()

    def __repr__(self) -> str:
        return f"<{self.label} at {self.place}>"


class Ingredient(Declared):
    """A part of a recipe: a `Fill`, a `Steep`, a `Skim`, a `Transfuse` or a `Pour`. Each may be given a `name`."""

    def __init__(self, label: str, options: Mapping[str, Any]) -> None:
        super().__init__(label)
        self.options = dict(options)

    @property
    def name(self) -> str | None:
        return self.options.get("name")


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
        self.parts: list[Ingredient] = []
        self.loaded: Job | None = None
        """The job that `Pot.from_job` loaded, which supplies the folders and secrets."""


def callers_place() -> Place:
    frame: FrameType | None = sys._getframe()
    while frame and (
        frame.f_globals.get("__package__") == __package__ or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place()
