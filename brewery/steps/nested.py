"""Steps that take lists, structs and JSON apart."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from pydantic import Field

from brewery.declarations.model import SomeNames
from brewery.errors import DataError, JobError, Place, shorten
from brewery.native._codec import Holds
from brewery.ops.combine.nested import SAMPLED_VALUES, JsonShape, Path, SplitJson, SplitStruct, SurveyJson, Unnest
from brewery.ops.work import Emitted
from brewery.piece import read_message
from brewery.plan import exchange
from brewery.plan.table import Table
from brewery.schema import JSON, MAX_COLUMNS, STR, Column, Sample, find_column, is_reserved, title
from brewery.schema.json_values import type_for
from brewery.steps.base import Example, Step
from brewery.steps.columns import require_distinct

_CLASH = "Rename or drop the one that is there already."


class Explode(Step):
    """Make a row for each item of a list or a JSON array. An empty or missing one leaves a row with a missing value.

    JSON items get their type as the values of a JSON source do. A value that is no array counts as one item.
    """

    op = "explode"
    example = Example(
        'beer,hops\nOwl,"[""Saaz"", ""Citra""]"\nFox,[]\n',
        "- explode: {column: hops}",
        "beer,hops\nOwl,Saaz\nOwl,Citra\nFox,\n",
    )

    column: str = Field(description="A list, JSON, or text that holds JSON.")

    def plan(self, table: Table) -> Table:
        table, name = table.reading([self.column]), self.column
        column = table.schema[name]
        if item := column.type.item:
            return table.adding(Unnest(name, item, is_json=False), {name: Column(item, column.sample)})
        if column.type not in (JSON, STR):
            hint = "To make columns of a struct, use `flatten`." if column.type.is_nested else None
            raise JobError(f"column {name!r} is {column.type}, and only a list or JSON has items", hint=hint)

        def explode(table: Table, found: _Findings) -> Table:
            items = found.column((name,))
            return table.adding(Unnest(name, items.type, is_json=True), {name: items})

        return _surveyed(table, SurveyJson([name], of_items=True), explode)


class Flatten(Step):
    """Put `parent.key` columns in place of a struct or a JSON object, to any depth. Lists stay whole.

    JSON gives a column for every key in any row, typed as by a JSON source. Where a key holds an object in some rows
    and something else in others, the others stay in a column under its own name.
    """

    op = "flatten"
    example = Example(
        'lot,about\nA,"{""kegs"": 3, ""site"": {""id"": ""N""}}"\n',
        "- flatten: {columns: [about]}",
        "lot,about.kegs,about.site.id\nA,3,N\n",
    )

    columns: SomeNames | None = Field(
        None, description="Structs, JSON, or text that holds JSON. By default, all struct and JSON columns."
    )

    def plan(self, table: Table) -> Table:
        listed = [name for name in self.columns or () if find_column(name, table.schema) or not _opened(table, name)]
        table = table.reading(listed)
        for name in listed:
            if not (_has_members(column := table.schema[name]) or column.type == STR or _opened(table, name)):
                hint = "To make rows of a list, use `explode` first." if column.type.item else None
                raise JobError(f"column {name!r} is {column.type}, and only a struct or JSON has keys", hint=hint)
        # A JSON source has opened the first level of an object already, and left there only what was no object.
        named = [name for name in listed if _has_members(table.schema[name]) or not _opened(table, name)]
        others = [each for name in self.columns for each in _opened(table, name)] if self.columns else table.schema
        pending = list(dict.fromkeys([*named, *(name for name in others if _has_members(table.schema[name]))]))

        texts = []
        while pending:
            type = table.schema[name := pending.pop(0)].type
            if type.kind == "struct":
                fields = {f"{title(name)}.{key}": (key, field) for key, field in type.fields}
                table = _replaced(
                    table, name, SplitStruct(name, fields), {new: Column(field) for new, (_, field) in fields.items()}
                )
                pending += [new for new in fields if _has_members(table.schema[new])]
            else:
                texts.append(name)
                table = table.convert(name, JSON) if type.is_map else table
        return _surveyed(table, SurveyJson(texts, of_items=False), partial(_flatten_json, texts)) if texts else table


def _has_members(column: Column) -> bool:
    return column.is_json or column.type.kind == "struct" or column.type.is_map


def _opened(table: Table, name: str) -> list[str]:
    return [each for each in table.schema if each.startswith(f"{name}.")]


def _flatten_json(names: Sequence[str], table: Table, found: _Findings) -> Table:
    for name in names:
        paths = list(found.leaves((name,)))
        titles = [".".join([title(name), *path[1:]]) for path in paths]
        require_distinct(titles, hint="One key has a point in its name. Take them apart with x['key'].")
        for text in filter(is_reserved, titles):
            raise DataError(
                f"{shorten(text)} cannot name a column, since it holds a control character", Place(column=name)
            )
        columns = dict(zip(titles, map(found.column, paths), strict=True))
        op = SplitJson(name, {new: (path, columns[new].type) for new, path in zip(titles, paths, strict=True)})
        table = _replaced(table, name, op, columns)
    return table


def _replaced(table: Table, name: str, op: SplitStruct | SplitJson, columns: Mapping[str, Column]) -> Table:
    """Add an op that makes these columns, and put them where column `name` was."""
    names = [new for old in table.schema for new in (columns if old == name else [old])]
    require_distinct(names, hint=_CLASH)
    return table.adding(op, columns).select(names)


@dataclass
class _JsonFindings:
    kinds: int = 0
    texts: list[str] = field(default_factory=list)
    members: list[Path] = field(default_factory=list)


class _Findings:
    """The surveys of all batches. They arrive in input order, so the result does not depend on how that was cut."""

    def __init__(self, origin: int) -> None:
        self._origin = origin
        self._paths: dict[Path, _JsonFindings] = {}

    def receive(self, emitted: Emitted) -> None:
        for path, kinds, texts in read_message(JsonShape, emitted.data).found:
            if path not in self._paths:
                self._paths[path] = _JsonFindings()
                if len(path) > 1:
                    self._paths[path[:-1]].members.append(path)
            found = self._paths[path]
            found.kinds |= kinds & ~int(Holds.nothing)
            found.texts += texts[: SAMPLED_VALUES - len(found.texts)]
        if len(self._paths) > MAX_COLUMNS:
            raise DataError(f"there are more than {MAX_COLUMNS:,} keys, the most columns that a table may have")

    def leaves(self, root: Path) -> Iterator[Path]:
        """The paths that need a column, each parent's together."""
        pending = [root]
        while pending:
            found = self._paths.get(path := pending.pop(), _JsonFindings())
            if found.kinds or not found.members:
                yield path
            pending += reversed(found.members)

    def column(self, path: Path) -> Column:
        found = self._paths.get(path, _JsonFindings())
        if (type := type_for(found.kinds)) != STR:
            return Column(type)
        is_json = bool(found.kinds) and not found.kinds & Holds.text
        return Column(STR, Sample(found.texts.copy, origin=self._origin, is_json=is_json))


def _surveyed(table: Table, survey: SurveyJson, plan: Callable[[Table, _Findings], Table]) -> Table:
    """Defer `plan` until every row has been surveyed."""
    found = _Findings(next(table.context.source_numbers))
    rows = table.select(survey.names).then(survey, receiver=found.receive)
    return exchange.collect(table, rows, "keys", lambda table, _: plan(table, found))
