"""A recipe: sources and ingredients, in order."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from brewery.errors import JobError
from brewery.pot.brewery import Brewery
from brewery.pot.declared import Declared, Ingredient, Recipe, StrPath, callers_place
from brewery.pot.fill import Fill
from brewery.pot.ingredients import Steep
from brewery.pot.pour import Pour
from brewery.pot.tracebacks import with_users_frames

if TYPE_CHECKING:
    from brewery.coordinator.run.report import Report
    from brewery.plan.job import Job


class Pot(Recipe):
    """Holds a recipe, which can be brewed any number of times.

    `rejects` is a CSV file that takes bad rows, which otherwise stop the brew; `max_rejects` is a count, or a share
    such as `1%`. `params` are for scripts.

    >>> _ = Path("kegs.csv").write_text("beer,kegs\\nOwl,3\\nFox,many\\n")
    >>> report = (
    ...     Pot(rejects="bad.csv")
    ...     .add_source(Fill.csv("kegs.csv"))
    ...     .add_ingredient(Steep("cast", mapping={"kegs": int}))
    ...     .add_ingredient(Pour.csv("clean.csv"))
    ...     .brew()
    ... )
    >>> report.rows_read, report.rows_written, report.rows_rejected
    (2, 1, 1)
    """

    @classmethod
    @with_users_frames
    def from_job(cls, path: StrPath, *, params: Mapping[str, Any] | None = None, env: str | None = None) -> Self:
        """Load the job in a folder. More ingredients may follow; their paths, too, start at that folder."""
        from brewery.manifest import LoadOptions, load_job

        job = load_job(Path(path), LoadOptions(params=params or {}, env=env))
        pot = cls(job.name, params=job.params)
        pot.loaded = job
        if job.rejects:
            pot.rejects, pot.max_rejects = job.rejects.table, job.rejects.max
        pot.add_source(Fill(job.source))
        for step, place in job.steps:
            pot.add_ingredient(Steep(step)).parts[-1].place = place
        return pot.add_ingredient(Pour(job.destination)) if job.destination else pot

    @with_users_frames
    def add_source(self, source: Fill) -> Self:
        """The first source is the main one. Others wait for a `Transfuse`; without one, their rows follow its own."""
        return self._add(source, Fill, "add_source takes a Fill, such as Fill.csv(path)")

    @with_users_frames
    def add_ingredient(self, ingredient: Ingredient) -> Self:
        return self._add(ingredient, Ingredient, "add_ingredient takes a Steep, a Skim, a Transfuse or a Pour")

    @with_users_frames
    def to_job(self) -> Job:
        """Check every argument, and raise all that is wrong as one `JobError`. It reads no data."""
        from brewery.pot.recipe import build_job

        return build_job(self)

    @with_users_frames
    def brew(self, brewery: Brewery | None = None) -> Report:
        """Run the recipe, on brewers of its own unless it is given some. Outputs show only if all of it succeeds."""
        if brewery is None:
            with Brewery() as brewery:
                return self.brew(brewery)
        if not isinstance(brewery, Brewery):
            raise JobError(f"brew takes a Brewery, not {brewery!r}", callers_place())
        return brewery.run(self.to_job())

    def _add(self, part: Ingredient, wanted: type, rule: str) -> Self:
        if not isinstance(part, wanted):
            found = part.label if isinstance(part, Declared) else f"a value of type {type(part).__name__}"
            raise JobError(f"{rule}; not {found}", callers_place())
        self.parts.append(part)
        return self
