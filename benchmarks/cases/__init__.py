"""The cases. Each module here is a group: to add one, add a file that defines a list named `CASES`.

`versus` declares the usual case. Build a `Case` directly, or `dataclasses.replace` one, for other contenders.

Unless a case has `ordered_by`, peers must keep the row order that Brewery promises. Where SQL needs an ORDER BY for
that, DuckDB may use the rising `id` column, which spares it numbering the rows.
"""

import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from benchmarks.case import Cannot, Case, Contender, Step
from benchmarks.contenders import DuckDB, Polars
from benchmarks.formats import Input
from benchmarks.interfaces import Brewery

PUBLISHED = ("tpch", "h2o")  # These groups have each job in every one of `FORMATS`.
FORMATS = ("csv", "parquet")


def versus(
    name: str,
    main: Input | Mapping[str, Input],
    steps: Sequence[Step],
    polars: str | Contender | Cannot,
    duckdb: str | Contender | Cannot,
    target: float | None,
    *,
    other: Input | None = None,
    **settings: Any,
) -> Case:
    """Brewery against Polars and DuckDB.

    `main` is one source, or several by their ids. `other` is a second source, and `settings` are fields of `Case`.
    """
    inputs = {"main": main} if isinstance(main, Input) else dict(main)
    contenders = {
        "brewery": Brewery(),
        "polars": Polars(polars) if isinstance(polars, str) else polars,
        "duckdb": DuckDB(duckdb) if isinstance(duckdb, str) else duckdb,
    }
    return Case(name, inputs | ({"other": other} if other else {}), steps, contenders, target, **settings)


def on(case: Case, name: str, main: Input, target: float | None = None, **peers: Contender | Cannot) -> Case:
    """The same job on another main input. `peers` take the places of those with their names."""
    inputs, contenders = {**case.inputs, case.main: main}, {**case.contenders, **peers}
    return replace(case, name=name, inputs=inputs, contenders=contenders, target=target)


def needing(module: str, peer: Contender | Cannot) -> Contender | Cannot:
    return peer if find_spec(module) else Cannot("the extra `bench` is not installed")


def cast(**types: str) -> Step:
    return {"cast": {"mapping": types}}


def keep(expr: str) -> Step:
    return {"filter": {"expr": expr}}


def calculate(column: str, expr: str) -> Step:
    return {"calculate": {"column": column, "expr": expr}}


def select(*columns: str) -> Step:
    return {"select": {"columns": list(columns)}}


def sort(*columns: str) -> Step:
    """A minus before a name sorts it in descending order."""
    ascending = [not name.startswith("-") for name in columns]
    return {"sort": {"by": [name.removeprefix("-") for name in columns], "ascending": ascending}}


def aggregate(*by: str, **results: str) -> Step:
    """Each result is a function and its column, as in `revenue="sum price"`."""
    return {"aggregate": {"by": list(by), "agg": _functions(results)}}


def window(*partition_by: str, **results: str) -> Step:
    """Results are written as for `aggregate`."""
    return {"window": {"partition_by": list(partition_by), "columns": _functions(results)}}


def _functions(results: Mapping[str, str]) -> dict[str, dict[str, str]]:
    return {name: dict(zip(("func", "col"), text.split(), strict=True)) for name, text in results.items()}


def groups() -> dict[str, list[Case]]:
    """The cases of each module. A published group also has a part for each format, such as `tpch-csv`."""
    found = {module.name: import_module(f"{__name__}.{module.name}").CASES for module in pkgutil.iter_modules(__path__)}
    return found | {
        f"{group}-{format}": [case for case in found[group] if case.name.endswith(format)]
        for group in PUBLISHED
        for format in FORMATS
    }


def named(names: Collection[str]) -> list[Case]:
    """The cases that have these names, or are in groups that do. Each comes once."""
    known = groups()
    choices = {case.name: [case] for members in known.values() for case in members} | known
    if unknown := set(names) - set(choices):
        raise click.UsageError(f"No case or group is named {', '.join(sorted(unknown))}. See `benchmarks --list`.")
    return list({case.name: case for name in names for case in choices[name]}.values())
