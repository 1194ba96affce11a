"""The ingredients that change rows: `Steep`, `Skim` and `Transfuse`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from brewery.pot.declared import Ingredient
from brewery.pot.parameters import BuiltInSteps, JoinParameters, MergeParameters, UnionParameters

if TYPE_CHECKING:
    from brewery.pot.fill import Fill
    from brewery.pot.pot import Pot
    from brewery.pot.traits import Args
    from brewery.steps.base import Step

Returns = type | Mapping[str, type | str]
"""A Tea that has all the columns of a result, or the types of some of them."""
Condition = str | Callable[..., object]


class Steep(BuiltInSteps):
    """A declared step, by its name and parameters; or a function, which gets a batch as a Polars DataFrame.

    Each built-in step is also a method, whose parameters an editor completes and a type checker checks.
    A function whose first parameter is annotated with a Tea gets one row at a time, as with `each`.

    >>> kegs = Pour.frame()
    >>> _ = (
    ...     Pot()
    ...     .add_source(Fill.frame({"kegs": [3, 1]}))
    ...     .add_ingredient(Steep(lambda batch, each: batch.with_columns(l=batch["kegs"] * each), args={"each": 50}))
    ...     .add_ingredient(Steep.arrays(lambda arrays: {"hl": arrays["l"] / 100}))
    ...     .add_ingredient(Steep.each(lambda row: {**row, "big": row.hl > 1}))
    ...     .add_ingredient(Steep.sort(by="kegs"))
    ...     .add_ingredient(kegs)
    ...     .brew()
    ... )
    >>> kegs.result.rows()
    [(1, 50, 0.5, False), (3, 150, 1.5, True)]
    """

    @overload
    def __init__(self, step: str, /, **parameters: Any) -> None: ...
    @overload
    def __init__(self, step: Step, /, *, name: str | None = None) -> None: ...
    @overload
    def __init__(
        self,
        function: Callable[..., object],
        /,
        *,
        args: Args = None,
        returns: Returns | None = None,
        over: Literal["batch", "arrays", "row"] | None = None,
        tea: type | None = None,
        name: str | None = None,
    ) -> None: ...

    def __init__(self, step: str | Step | Callable[..., object], /, **parameters: Any) -> None:
        super().__init__(step if isinstance(step, str) else "Steep", **parameters)
        self.step = step

    @staticmethod
    def arrays(
        function: Callable[..., Mapping[str, Any]],
        *,
        args: Args = None,
        returns: Returns | None = None,
        name: str | None = None,
    ) -> Steep:
        """A function from a mapping of read-only NumPy arrays to a dict of the columns to add or replace."""
        return Steep(function, args=args, returns=returns, over="arrays", name=name)

    @staticmethod
    def each(
        function: Callable[..., object],
        *,
        args: Args = None,
        returns: Returns | None = None,
        tea: type | None = None,
        name: str | None = None,
    ) -> Steep:
        """A function from one row to the Tea or dict that takes its place. `tea` is the class of row that it gets."""
        return Steep(function, args=args, returns=returns, over="row", tea=tea, name=name)


class Skim(Ingredient):
    """Remove fields or rows. A condition is an expression, or a function of one row.

    >>> kegs = Pour.frame()
    >>> pot = Pot().add_source(Fill.frame({"beer": ["Owl", "Fox", "Elk"], "kegs": [3, 0, None]}))
    >>> _ = pot.add_ingredient(Skim.where("kegs == 0")).add_ingredient(Skim.fields("kegs")).add_ingredient(kegs).brew()
    >>> kegs.result.rows()
    [('Owl',), ('Elk',)]
    """

    def __init__(self, what: Literal["fields", "where", "unless"], /, **parameters: Any) -> None:
        super().__init__(f"Skim.{what}", parameters)
        self.what = what

    @staticmethod
    def fields(*names: str, name: str | None = None) -> Skim:
        """Remove these columns."""
        return Skim("fields", columns=names, name=name)

    @staticmethod
    def where(condition: Condition, *, args: Args = None, name: str | None = None) -> Skim:
        """Remove the rows for which the condition is true."""
        return Skim("where", expr=condition, args=args, name=name)

    @staticmethod
    def unless(condition: Condition, *, args: Args = None, name: str | None = None) -> Skim:
        """Keep only the rows for which the condition is true."""
        return Skim("unless", expr=condition, args=args, name=name)


class Transfuse(Ingredient):
    """Bring in a second source: a `Fill`, or a `Pot` with ingredients of its own.

    Without `right`, it takes the next source that was added to the pot after the first; a union takes all that wait.

    >>> hops = Pour.frame()
    >>> pot = Pot().add_source(Fill.rows([{"hop": "Saaz"}])).add_source(Fill.rows([{"hop": "Citra"}]))
    >>> origins = Fill.rows([{"hop": "Saaz", "origin": "CZ"}])
    >>> _ = pot.add_ingredient(Transfuse.union()).add_ingredient(Transfuse.join(origins, key="hop", how="left"))
    >>> _ = pot.add_ingredient(hops).brew()
    >>> hops.result.rows()
    [('Saaz', 'CZ'), ('Citra', None)]
    """

    def __init__(self, step: str, right: Fill | Pot | None = None, /, **parameters: Any) -> None:
        super().__init__(f"Transfuse.{step}", parameters)
        self.step = step
        self.right = right

    @staticmethod
    def union(right: Fill | Pot | None = None, **parameters: Unpack[UnionParameters]) -> Transfuse:
        """Add its rows below, matching columns by name."""
        return Transfuse("union", right, **parameters)

    @staticmethod
    def join(right: Fill | Pot | None = None, **parameters: Unpack[JoinParameters]) -> Transfuse:
        """Add the columns of its matching rows."""
        return Transfuse("join", right, **parameters)

    @staticmethod
    def merge(right: Fill | Pot | None = None, **parameters: Unpack[MergeParameters]) -> Transfuse:
        """Update rows by key, and add its new ones."""
        return Transfuse("merge", right, **parameters)
