"""Builds a `Job` from a pot, and goes on after each error to find the next."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.base import Destination, Folders, Source
from brewery.errors import JobError, did_you_mean
from brewery.functions.tea import is_tea
from brewery.plan.job import Job, PlacedStep, Rejects
from brewery.pot import steps
from brewery.pot.arguments import Checker
from brewery.pot.declared import Declared, Ingredient, Recipe
from brewery.pot.fill import Fill
from brewery.pot.ingredients import Skim, Steep, Transfuse
from brewery.pot.pour import Pour
from brewery.steps import STEPS
from brewery.steps.base import Step

_FUNCTION_OPTIONS = ("args", "returns", "over", "tea")


def build_job(pot: Recipe) -> Job:
    builder = _JobBuilder(pot)
    source, placed = builder.read(pot)
    rejects = None
    if pot.rejects is not None:
        rejects = builder.check(Rejects, {"table": pot.rejects, "max": pot.max_rejects}, "rejects", pot.place)
    elif pot.max_rejects is not None:
        builder.problems.add("max_rejects needs `rejects`, the file for bad rows", pot.place)
    if not (pot.parts and isinstance(pot.parts[-1], Pour)) and not builder.problems.errors:
        hint = "End it with a Pour, such as Pour.csv(path) or Pour.frame()."
        builder.problems.add("the result of the recipe would go nowhere", pot.parts[-1].place, hint)
    builder.problems.raise_any(builder.secrets)

    last = placed.pop().step
    assert source and isinstance(last, steps.Write)
    return Job(
        pot.name, source, placed, last.destination, builder.folders, rejects, pot.params, frozenset(builder.secrets)
    )


class _JobBuilder(Checker):
    def __init__(self, pot: Recipe) -> None:
        super().__init__()
        self.folders = pot.loaded.folders if pot.loaded else Folders(Path.cwd())
        self._open_pots: list[Recipe] = []
        """The pots that are being read, outermost first: the brewed pot, then each nested second source."""
        self._targets: list[object] = []

    def read(self, pot: Recipe) -> tuple[Source | None, list[PlacedStep]]:
        """A pot's main source, and all that follows it."""
        if not pot.parts or not isinstance(main := pot.parts[0], Fill):
            self.problems.add("a pot must start with a source", pot.place, "Call add_source before add_ingredient.")
            return None, []
        self.secrets |= pot.loaded.secrets if pot.loaded else set()
        self._open_pots.append(pot)
        source, placed = self._fill(main)
        waiting: list[Fill] = []
        for part in pot.parts[1:]:
            if isinstance(part, Fill):
                waiting.append(part)
                continue
            with self.problems.caught(part.place):
                placed += [PlacedStep(step, part.place) for step in self._steps(part, main, waiting) if step]
        for fill in waiting:
            self.problems.add("this source would not be read", fill.place, "Follow it with a Transfuse.")
        self._open_pots.pop()
        return source, placed

    def _fill(self, fill: Fill) -> tuple[Source | None, list[PlacedStep]]:
        with self.problems.caught(fill.place):
            shape = [] if fill.tea is None else [PlacedStep(steps.Shape(tea=_tea(fill.tea, "tea")), fill.place)]
            if isinstance(fill.connector, Source):
                _require_none(fill.options, fill)
                return fill.connector, shape
            return self.connector(SOURCES, fill.connector, fill.options, fill.label, fill.place), shape
        return None, []

    def _steps(self, ingredient: Ingredient, main: Fill, waiting: list[Fill]) -> list[Step | None]:
        match ingredient:
            case Steep(step=Step() as step):
                _require_none(ingredient.parameters, ingredient)
                return [step]
            case Steep(step=str(name), parameters={"right": right, **parameters}):
                return [self._combined(name, parameters, right, ingredient)]
            case Steep(step=str(name)):
                return [self._declared(name, ingredient.parameters, ingredient)]
            case Steep():
                return [steps.FunctionStep(**self._function(ingredient.step, ingredient.parameters, main, ingredient))]
            case Skim():
                return [self._skim(ingredient, main)]
            case Transfuse():
                sides = _take(ingredient, waiting) if ingredient.right is None else [ingredient.right]
                return [self._combined(ingredient.step, ingredient.parameters, side, ingredient) for side in sides]
            case Pour():
                return [self._pour(ingredient)]
        raise JobError(f"{ingredient.label} is not a Steep, a Skim, a Transfuse or a Pour")

    def _declared(self, name: str, parameters: Mapping[str, Any], part: Declared) -> Step | None:
        if name not in STEPS:
            raise JobError(f"unknown step {name!r}", hint=did_you_mean(name, STEPS))
        return self.check(STEPS[name], parameters, part.label, part.place)

    def _function(self, function: object, options: Mapping[str, Any], main: Fill, part: Declared) -> dict[str, Any]:
        from brewery.steps.call import CallOptions

        if not callable(function):
            raise JobError(f"{part.label} takes a function or text, not a value of type {type(function).__name__}")
        for key in options.keys() - _FUNCTION_OPTIONS:
            hint = f"To pass it to the function, write args={{{key!r}: …}}."
            raise JobError(f"unknown option {key!r} in {part.label}", hint=hint)
        args, returns, over, tea = map(options.get, _FUNCTION_OPTIONS)
        if args is not None and not (isinstance(args, Mapping) and all(isinstance(key, str) for key in args)):
            raise JobError("args must be a dict of keyword arguments")
        types = returns if isinstance(returns, Mapping) else None
        checked = self.check(CallOptions, {"over": over, "returns": types}, part.label, part.place)
        return {
            "function": function,
            "args": dict(args or {}),
            "over": over,
            "returns": checked and checked.returns if types is returns else _tea(returns, "returns"),
            "tea": None if tea is None else _tea(tea, "tea"),
            "source_tea": main.tea if is_tea(main.tea) else None,
        }

    def _skim(self, skim: Skim, main: Fill) -> Step | None:
        if skim.what == "fields":
            return self._declared("drop", skim.parameters, skim)
        if skim.what not in ("where", "unless"):
            raise JobError("a Skim must say what goes", hint="Use Skim.fields, Skim.where or Skim.unless.")
        condition, args = skim.parameters.get("expr"), skim.parameters.get("args")
        if not isinstance(condition, str):
            function = self._function(condition, {"args": args}, main, skim)
            return steps.SkimByFunction(**function, keeps=skim.what == "unless")
        if args:
            raise JobError("args are for a function, and an expression takes none")
        return (
            steps.SkimWhere(expr=condition)
            if skim.what == "where"
            else self._declared("filter", {"expr": condition}, skim)
        )

    def _combined(self, name: str, parameters: Mapping[str, Any], right: object, part: Declared) -> Step | None:
        if not isinstance(right, Fill | Recipe):
            raise JobError(f"the second source must be a Fill or a Pot, not a value of type {type(right).__name__}")
        if isinstance(right, Recipe):
            self._check_second_source(right)
        source, right_steps = self._fill(right) if isinstance(right, Fill) else self.read(right)
        step = self._declared(name, {**parameters, "right": source}, part) if source else None
        return (
            steps.Combine(step=step, source=source, right_steps=right_steps)
            if step and source and right_steps
            else step
        )

    def _check_second_source(self, pot: Recipe) -> None:
        if pot in self._open_pots:
            raise JobError("a pot cannot be its own second source")
        if pot.loaded and pot.loaded.folders != self.folders:
            raise JobError("a pot from manifests has a folder of its own, and so cannot be a second source")
        brewed = self._open_pots[0]
        own = [name for name in ("rejects", "max_rejects") if getattr(pot, name) not in (None, getattr(brewed, name))]
        if not pot.params.items() <= brewed.params.items():
            own.append("params")
        if own:
            hint = "A brew has one set of these. Give them to the pot that you brew."
            raise JobError(f"a second source cannot have {' or '.join(own)} of its own", hint=hint)

    def _pour(self, pour: Pour) -> Step | None:
        destination = pour.connector
        if isinstance(destination, Destination):
            _require_none(pour.options, pour)
        elif checked := self.connector(DESTINATIONS, destination, pour.options, pour.label, pour.place):
            destination = checked
        else:
            return None
        if destination.type not in ("frame", "callback"):
            # Two writers would each stage a whole new version, and the last to commit would win.
            if (target := _target(destination, self.folders)) in self._targets:
                raise JobError(f"the recipe pours into {destination.describe()} twice")
            self._targets.append(target)
        return steps.Write(destination=destination)


def _require_none(options: Mapping[str, Any], part: Declared) -> None:
    if options:
        raise JobError(f"{part.label} was given a whole declaration, and so cannot take {', '.join(options)}")


def _target(destination: Destination, folders: Folders) -> object:
    """Identify what a destination writes to, so that two spellings of one path compare equal."""
    connection: Any = getattr(destination, "connection", None)
    if destination.type == "sqlite":
        return connection.file(folders), destination.load.table.lower()
    if hasattr(connection, "base_path"):
        return folders.resolve(destination.load.table, connection.base_path).resolve()
    return connection, destination.load.table


def _take(transfuse: Transfuse, waiting: list[Fill]) -> list[Fill]:
    if not waiting:
        raise JobError(f"{transfuse.label} has no second source", hint="Pass it a Fill, or call add_source before it.")
    count = len(waiting) if transfuse.step == "union" else 1
    taken, waiting[:] = waiting[:count], waiting[count:]
    return taken


def _tea(tea: object, argument: str) -> Any:
    if not is_tea(tea):
        raise JobError(f"{argument} must be a dataclass, a pydantic model or a named tuple class, not {tea!r}")
    return tea
