"""A recipe: sources and ingredients, in order."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from brewery.errors import JobError
from brewery.pot.brewery import Brewery, engine_of, run_guarded
from brewery.pot.declared import Declared, Ingredient, Recipe, StrPath, callers_place
from brewery.pot.fill import Fill
from brewery.pot.ingredients import Steep
from brewery.pot.pour import Pour
from brewery.pot.tracebacks import with_users_frames

if TYPE_CHECKING:
    from brewery.coordinator.run.report import Report
    from brewery.plan.job import Job
    from brewery.pot.displays import Columns, Description, Plan, Preview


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
        with engine_of(brewery) as engine:
            return run_guarded(self.to_job(), *engine)

    @with_users_frames
    def replay(self, brewery: Brewery | None = None, *, overwrite: bool = False) -> Report:
        """Load the mended records of the `rejects` file, each once. `rows_rejected` counts those that stay in it.

        `overwrite` lets a record of an upsert replace the stored row with its key, although that may be newer.
        So does a record whose file has been reloaded.
        """
        with engine_of(brewery) as engine:
            from brewery.coordinator.replay.job import replay_job

            return replay_job(self.to_job(), *engine, overwrite=overwrite)

    @with_users_frames
    def preview(self, rows: int = 5, *, brewery: Brewery | None = None) -> Preview:
        """The first rows after each step. Nothing is written. If a step fails, its error shows the rows before it."""
        if type(rows) is not int or rows < 1:
            raise JobError(f"rows must be a whole number from 1 up, not {rows!r}", callers_place())
        with engine_of(brewery) as engine:
            from brewery.coordinator.run.preview import preview_until_failure
            from brewery.pot.displays import Preview

            snapshots, error = preview_until_failure(job := self._unfinished_job(), *engine, rows)
        # A Tea and further sources add steps that the user did not write. They show as a part of the source.
        unwritten = len(list(takewhile(lambda placed: not placed.step.is_numbered, job.steps)))
        source = [replace(each, label="source") if each.columns else each for each in snapshots[: unwritten + 1][-1:]]
        preview = Preview([*source, *snapshots[unwritten + 1 :]], job.secrets)
        if error:
            if preview:
                error.add_note(f"\n{preview}")
            raise error
        return preview

    @with_users_frames
    def schema(self, brewery: Brewery | None = None) -> Columns:
        """The names and types of the result's columns. Rows are read only if those depend on them, as in a pivot."""
        with engine_of(brewery) as engine:
            from brewery.pot.columns import columns_of
            from brewery.pot.displays import Columns

            return Columns(columns_of(self._unfinished_job(), *engine))

    @with_users_frames
    def explain(self, brewery: Brewery | None = None) -> Plan:
        """How the recipe would run. The sources are opened, but no row is moved."""
        with engine_of(brewery) as engine:
            from brewery.coordinator.run.job import explain_job
            from brewery.pot.displays import Plan

            return Plan(**vars(explain_job(self._unfinished_job(), *engine)))

    def _unfinished_job(self) -> Job:
        from brewery.pot.recipe import build_job

        return build_job(self, needs_pour=False)

    def _add(self, part: Ingredient, wanted: type, rule: str) -> Self:
        if not isinstance(part, wanted):
            found = part.label if isinstance(part, Declared) else f"a value of type {type(part).__name__}"
            raise JobError(f"{rule}; not {found}", callers_place())
        self.parts.append(part)
        return self


@with_users_frames
def describe(
    source: StrPath | Fill | Pot | object, brewery: Brewery | None = None, *, table: str | None = None
) -> Description:
    """Read every row of a path or URL, a `Fill`, a frame, or the result of a `Pot`, and sum up each column.

    `table` chooses among the tables or sheets at a path or URL.

    >>> kegs = describe({"kegs": [3, 12, None]}).columns[0]
    >>> kegs.type, kegs.missing, kegs.max
    ('int', 1, 12)
    """
    with engine_of(brewery) as engine:
        from brewery.coordinator.run.describe import describe_job
        from brewery.manifest.addresses import source_job
        from brewery.pot.displays import Description

        if isinstance(source, str | os.PathLike):
            job = source_job(os.fspath(source), table)
        elif table is not None:
            raise JobError("`table` goes with a path or a URL", callers_place())
        elif isinstance(source, Pot):
            job = source._unfinished_job()
        else:
            job = Pot().add_source(source if isinstance(source, Fill) else Fill.frame(source))._unfinished_job()
        return Description(**vars(describe_job(job, *engine)))
