"""The cases. Each module here is a group: to add one, add a file that defines a list named `CASES`.

`versus` declares the usual case. Build a `Case` directly, or `dataclasses.replace` one, for other contenders.

Peers must keep the row order that Brewery promises. Where SQL needs an ORDER BY for that, DuckDB may use the rising
`id` column, which spares it numbering the rows.
"""

import pkgutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from benchmarks.case import Cannot, Case, Contender, Step
from benchmarks.contenders import DuckDB, Polars
from benchmarks.formats import Input
from benchmarks.interfaces import Brewery


def versus(
    name: str,
    main: Input,
    steps: Sequence[Step],
    polars: str | Contender | Cannot,
    duckdb: str | Contender | Cannot,
    target: float | None,
    *,
    other: Input | None = None,
    **settings: Any,
) -> Case:
    """Brewery against Polars and DuckDB. `other` is a second source, and `settings` are fields of `Case`."""
    contenders = {
        "brewery": Brewery(),
        "polars": Polars(polars) if isinstance(polars, str) else polars,
        "duckdb": DuckDB(duckdb) if isinstance(duckdb, str) else duckdb,
    }
    return Case(name, {"main": main} | ({"other": other} if other else {}), steps, contenders, target, **settings)


def on(case: Case, name: str, main: Input, target: float | None = None, **peers: Contender | Cannot) -> Case:
    """The same job on another main input. `peers` take the places of those with their names."""
    inputs, contenders = {**case.inputs, "main": main}, {**case.contenders, **peers}
    return replace(case, name=name, inputs=inputs, contenders=contenders, target=target)


def needing(module: str, peer: Contender | Cannot) -> Contender | Cannot:
    return peer if find_spec(module) else Cannot("the extra `bench` is not installed")


def cast(**types: str) -> Step:
    return {"cast": {"mapping": types}}


def keep(expr: str) -> Step:
    return {"filter": {"expr": expr}}


def calculate(column: str, expr: str) -> Step:
    return {"calculate": {"column": column, "expr": expr}}


def groups() -> dict[str, list[Case]]:
    return {module.name: import_module(f"{__name__}.{module.name}").CASES for module in pkgutil.iter_modules(__path__)}


def named(names: Collection[str]) -> list[Case]:
    """The cases that have these names, or are in groups that do. Each comes once."""
    known = groups()
    choices = {case.name: [case] for members in known.values() for case in members} | known
    if unknown := set(names) - set(choices):
        raise click.UsageError(f"No case or group is named {', '.join(sorted(unknown))}. See `benchmarks --list`.")
    return list({case.name: case for name in names for case in choices[name]}.values())
