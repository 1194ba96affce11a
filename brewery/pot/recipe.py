"""Builds a `Job` from a pot, and goes on after each error to find the next."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.base import Destination, Folders, Source
from brewery.errors import JobError, Place, did_you_mean
from brewery.functions.tea import is_tea
from brewery.plan.job import Job, PlacedStep, Rejects
from brewery.plan.outputs import shared_targets
from brewery.pot import steps
from brewery.pot.arguments import Checker, homes_of
from brewery.pot.declared import Declared, Ingredient, Recipe
from brewery.pot.fill import Fill
from brewery.pot.ingredients import Skim, Steep, Transfuse
from brewery.pot.pour import Pour, SideRecipe
from brewery.pot.traits import Tea, is_annotated, keywords
from brewery.steps import STEPS
from brewery.steps.base import Step
from brewery.steps.pour import Pour as PourStep

T = TypeVar("T", bound=Ingredient)

_FUNCTION_OPTIONS = ("args", "returns", "over", "tea")


class _Flow(NamedTuple):
    """A source, and all that follows it."""

    source: Source | None
    name: str | None
    steps: list[PlacedStep]


def build_job(pot: Recipe, *, needs_pour: bool = True) -> Job:
    builder = _JobBuilder(pot)
    source, source_name, placed = builder.read(pot)
    rejects = None
    if pot.rejects is not None:
        rejects = builder.check(Rejects, {"table": pot.rejects, "max": pot.max_rejects}, "rejects", pot.place)
    elif pot.max_rejects is not None:
        builder.problems.add("max_rejects needs `rejects`, the file for bad rows", pot.place)
    with builder.problems.caught(pot.place):
        builder.problems.extend(shared_targets(builder.outputs, rejects, builder.folders))
    if (
        needs_pour
        and not builder.problems.errors
        and not (placed and isinstance(placed[-1].step, PourStep | steps.Side))
    ):
        hint = "End it with a Pour, such as Pour.csv(path) or Pour.frame()."
        builder.problems.add("the result of the recipe would go nowhere", pot.parts[-1].place, hint)
    builder.problems.raise_any(builder.secrets)

    assert source
    destination, destination_name = _take_last_pour(placed)
    return Job(
        pot.name,
        source,
        placed,
        destination,
        builder.folders,
        rejects,
        pot.params,
        frozenset(builder.secrets),
        source_name=source_name,
        destination_name=destination_name,
    )


def _take_last_pour(placed: list[PlacedStep]) -> tuple[Destination | None, str | None]:
    """No rows flow on from the end of a recipe. So a side recipe there is the main one, and `where` is a filter."""
    while placed and isinstance(side := placed[-1].step, steps.Side):
        placed[-1:] = side.steps
    if not placed or not isinstance(pour := placed[-1].step, PourStep):
        return None, None
    place = placed.pop().place
    if pour.where is not None:
        placed.append(PlacedStep(STEPS["filter"].model_validate({"expr": pour.where}), place))
    return pour.to, place.step


class _JobBuilder(Checker):
    def __init__(self, pot: Recipe) -> None:
        super().__init__()
        self.folders = pot.loaded.folders if pot.loaded else Folders(Path.cwd())
        self.outputs: list[tuple[Destination, Place]] = []
        self._open_pots: list[Recipe] = []
        """The pots that are being read, outermost first: the brewed pot, then each nested second source."""

    def read(self, pot: Recipe) -> _Flow:
        if not pot.parts or not isinstance(main := pot.parts[0], Fill):
            self.problems.add("a pot must start with a source", pot.place, "Call add_source before add_ingredient.")
            return _Flow(None, None, [])
        self.secrets |= pot.loaded.secrets if pot.loaded else set()
        self._open_pots.append(pot)
        flow, waiting = self._fill(main), list[Fill]()
        placed = self._ingredients(pot.parts[1:], main, waiting)
        is_any_taken = len(waiting) < sum(isinstance(part, Fill) for part in pot.parts[1:])
        for fill in waiting:
            if is_any_taken:
                self.problems.add("this source would not be read", fill.place, "Follow it with a Transfuse.")
            elif step := self._combined("union", {}, fill, fill, steps.Follow):
                flow.steps.append(PlacedStep(step, fill.place))
        self._open_pots.pop()
        return flow._replace(steps=flow.steps + placed)

    def _ingredients(self, parts: Sequence[Ingredient], main: Fill, waiting: list[Fill]) -> list[PlacedStep]:
        placed = []
        for part in parts:
            if isinstance(part, Fill):
                waiting.append(part)
                continue
            with self.problems.caught(part.place):
                part = _named(part)
                for step in filter(None, self._steps(part, main, waiting)):
                    placed.append(PlacedStep(step, part.place))
                    self.outputs += [(step.to, part.place)] if isinstance(step, PourStep) else []
        return placed

    def _fill(self, fill: Fill) -> _Flow:
        with self.problems.caught(fill.place):
            fill = _named(fill)
            name = fill.place.step
            shape = (
                [] if fill.tea is None else [PlacedStep(steps.Shape(tea=_tea(fill.tea, "tea"), name=name), fill.place)]
            )
            return _Flow(self._source(fill), name, shape)
        return _Flow(None, None, [])

    def _source(self, fill: Fill) -> Source | None:
        if isinstance(fill.connector, Source):
            _require_none(fill.options, fill)
            return fill.connector
        if not callable(fill.connector):
            return self.connector(SOURCES, fill.connector, fill.options, fill.label, fill.place)
        from brewery.connectors.memory.source import FunctionSource

        label = fill.place.step or f"{getattr(fill.connector, '__name__', 'the function')}()"
        return FunctionSource(function=_bound(fill.connector, fill, 0), tea=fill.tea, label=label)

    def _steps(self, ingredient: Ingredient, main: Fill, waiting: list[Fill]) -> list[Step | None]:
        match ingredient:
            case Steep(step=Step() as step):
                _require_none(ingredient.options, ingredient)
                return [step]
            case Steep(step="pour"):
                raise JobError("in Python, a pour is an ingredient of its own", hint="Use Pour.csv(path, where=…).")
            case Steep(step=str(name), options={"right": right, **parameters}):
                return [self._combined(name, parameters, right, ingredient)]
            case Steep(step=str(name)):
                return [self._declared(name, ingredient.options, ingredient)]
            case Steep():
                return [steps.FunctionStep(**self._function(ingredient.step, ingredient.options, main, ingredient))]
            case Skim():
                return [self._skim(ingredient, main)]
            case Transfuse():
                sides = _take(ingredient, waiting) if ingredient.right is None else [ingredient.right]
                return [self._combined(ingredient.step, ingredient.options, side, ingredient) for side in sides]
            case Pour():
                return [self._pour(ingredient)]
            case SideRecipe(ingredients=parts):
                if not all(isinstance(part, Ingredient) and not isinstance(part, Fill) for part in parts):
                    raise JobError("a side recipe takes only Steeps, Skims, Transfuses and Pours")
                if not parts or not isinstance(parts[-1], Pour | SideRecipe):
                    raise JobError("the result of the side recipe would go nowhere", hint="End it with a Pour.")
                return [steps.Side(steps=self._ingredients(parts, main, waiting))]
        raise JobError(f"{ingredient.label} is not a Steep, a Skim, a Transfuse or a Pour")

    def _declared(self, name: str, parameters: Mapping[str, Any], part: Declared) -> Step | None:
        if name not in STEPS:
            raise JobError(f"unknown step {name!r}", hint=did_you_mean(name, STEPS))
        return self.check(STEPS[name], parameters, part.label, part.place)

    def _function(self, function: object, options: Mapping[str, Any], main: Fill, part: Declared) -> dict[str, Any]:
        from brewery.steps.call import CallOptions

        if not callable(function):
            raise JobError(f"{part.label} takes a function or text, not a value of type {type(function).__name__}")
        _require_known(options, _FUNCTION_OPTIONS, part)
        args, returns, over, tea = map(options.get, _FUNCTION_OPTIONS)
        over = over or ("row" if _takes_any_tea(function) else None)
        types = returns if isinstance(returns, Mapping) else None
        checked = self.check(CallOptions, {"over": over, "returns": types}, part.label, part.place)
        return {
            "function": function,
            "args": keywords(function, args, 1),
            "over": over,
            "returns": checked and checked.returns if types is returns else _tea(returns, "returns"),
            "tea": None if tea is None else _tea(tea, "tea"),
            "source_tea": main.tea if is_tea(main.tea) else None,
        }

    def _skim(self, skim: Skim, main: Fill) -> Step | None:
        if skim.what == "fields":
            return self._declared("drop", skim.options, skim)
        if skim.what not in ("where", "unless"):
            raise JobError("a Skim must say what goes", hint="Use Skim.fields, Skim.where or Skim.unless.")
        condition, args = skim.options.get("expr"), skim.options.get("args")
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

    def _combined(
        self,
        name: str,
        parameters: Mapping[str, Any],
        right: object,
        part: Declared,
        kind: type[steps.Combine] = steps.Combine,
    ) -> Step | None:
        if not isinstance(right, Fill | Recipe):
            raise JobError(f"the second source must be a Fill or a Pot, not a value of type {type(right).__name__}")
        if isinstance(right, Recipe):
            self._check_second_source(right)
        source, source_name, right_steps = self._fill(right) if isinstance(right, Fill) else self.read(right)
        step = self._declared(name, {**parameters, "right": source}, part) if source else None
        if step and source and (right_steps or source_name or kind is steps.Follow):
            return kind(step=step, source=source, source_name=source_name, steps=right_steps)
        return step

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
        choice = _take_own(pour, "where", "keep")
        destination: Destination | None
        if isinstance(pour.connector, Destination):
            _require_none(pour.options, pour)
            destination = pour.connector
        elif callable(pour.connector):
            from brewery.connectors.memory.destination import CallbackDestination

            destination = CallbackDestination(callback=_bound(pour.connector, pour, 1))
        else:
            destination = self.connector(DESTINATIONS, pour.connector, pour.options, pour.label, pour.place)
        return self.check(PourStep, {"to": destination, **choice}, pour.label, pour.place) if destination else None


def _named(ingredient: T) -> T:
    """A copy whose name has moved from its options into its place, where messages find it."""
    ingredient = copy(ingredient)
    if (name := _take_own(ingredient, "name").get("name")) is not None:
        if not isinstance(name, str) or not name:
            raise JobError(f"the name of an ingredient must be some text, not {name!r}")
        ingredient.place = ingredient.place._replace(step=name)
    return ingredient


def _take_own(ingredient: Ingredient, *keys: str) -> dict[str, Any]:
    """Remove these options, and return them. One that a plugin declares for its step or connector stays with that."""
    own = {key: ingredient.options[key] for key in keys if key in ingredient.options}
    model: Any = None
    match ingredient if own else None:
        case Steep(step=str(name)) | Transfuse(step=str(name)):
            model = STEPS.get(name)
        case Fill(connector=str(name)):
            model = SOURCES.get(name.lower())
        case Pour(connector=str(name)):
            model = DESTINATIONS.get(name.lower())
    own = {key: value for key, value in own.items() if not model or key not in homes_of(model)}
    ingredient.options = {key: value for key, value in ingredient.options.items() if key not in own}
    return own


def _bound(function: Callable[..., object], part: Ingredient, given: int) -> Callable[..., object]:
    """The function of a `Fill` or a `Pour` with its `args`. It will be called with `given` more."""
    _require_known(part.options, ["args"], part)
    bound = partial(function, **keywords(function, part.options.get("args"), given))
    with suppress(ValueError):  # Some built-in functions have no signature.
        try:
            inspect.signature(function).bind(*[None] * given, **bound.keywords)
        except TypeError as error:
            raise JobError(f"the function of {part.label} cannot be called with its `args`: {error}") from None
    return bound


def _takes_any_tea(function: Callable[..., object]) -> bool:
    """Whether its first parameter is annotated with `Tea` itself."""
    with suppress(ValueError, StopIteration):
        first = next(iter(inspect.signature(function).parameters.values())).annotation
        if isinstance(first, type) and Tea in first.__mro__[1:]:
            _tea(first, "a Tea")
        return is_annotated(first, Tea)
    return False


def _require_known(options: Mapping[str, Any], known: Sequence[str], part: Declared) -> None:
    for key in options.keys() - set(known):
        hint = f"To pass it to the function, write args={{{key!r}: …}}."
        raise JobError(f"unknown option {key!r} in {part.label}", hint=hint)


def _require_none(options: Mapping[str, Any], part: Declared) -> None:
    if options:
        raise JobError(f"{part.label} was given a whole declaration, and so cannot take {', '.join(options)}")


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
