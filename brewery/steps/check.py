"""The step that holds the data to rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from brewery.declarations.model import ByName, Code, Names, SomeNames, Value
from brewery.errors import JobError, shorten
from brewery.expr import check_pattern, without_keys
from brewery.expr.quoted import with_offset
from brewery.ops.group.distinct import FindRepeats
from brewery.ops.rows.check import Bound, CountRows, Enforce, Flagged, Holds, Matches, NotMissing, OneOf, Rule
from brewery.plan.exchange import annotate
from brewery.plan.guards import guard_order
from brewery.plan.table import Table
from brewery.schema import BOOL, HIDDEN_MARK, Column, text_used_as_number
from brewery.schema.casts import fits
from brewery.steps.base import Example, Step
from brewery.steps.expressions import bind_condition


def _as_keys(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


class Check(Step):
    """Check every row against rules. A row that breaks one is a [bad row](running.md#bad-rows).

    A missing value breaks `not_null`, and any `expr` that it keeps from being true. It passes the other rules.
    Breaking `min_rows` or `max_rows` stops the run, even with rejects.
    """

    op = "check"
    example = Example(
        "lot,kegs,style\nA1,3,ale\nA2,,pils\n",
        "- cast: {mapping: {kegs: int}}\n- check:\n    not_null: [lot]\n    unique: [lot]\n    min: {kegs: 0}\n"
        "    in: {style: [ale, pils]}\n    pattern: {lot: '[A-Z][0-9]+'}",
        "lot,kegs,style\nA1,3,ale\nA2,,pils\n",
    )

    not_null: Names = Field([], description="Columns that must have a value.")
    unique: Annotated[
        list[SomeNames], BeforeValidator(_as_keys, json_schema_input_type=str | list[str | list[str]])
    ] = Field(
        [],
        description="Columns that must each have no repeats. A list within the list is one key of several columns.",
    )
    min: ByName[Value] = Field({}, description="The least value of each column.")
    max: ByName[Value] = Field({}, description="The greatest value of each column.")
    one_of: ByName[list[Value]] = Field({}, alias="in", description="The values that each column may have.")
    pattern: ByName[str] = Field({}, description="A regular expression that the whole of each value must match.")
    expr: Code | None = Field(None, description="A condition that must be true.")
    min_rows: int | None = Field(None, ge=0, description="The fewest rows that may reach the step.")
    max_rows: int | None = Field(None, ge=0, description="The most rows that may reach the step.")

    @model_validator(mode="after")
    def _has_rule(self) -> Self:
        if all(getattr(self, name) in (None, [], {}) for name in type(self).model_fields):
            raise ValueError("check needs at least one rule")
        if self.max_rows is not None and self.max_rows < (self.min_rows or 0):
            raise ValueError("`max_rows` is less than `min_rows`")
        return self

    def plan(self, table: Table) -> Table:
        keys = [name for key in self.unique for name in key]
        table = table.reading([*self.not_null, *keys, *self.min, *self.max, *self.one_of, *self.pattern])
        if self.min_rows or self.max_rows is not None:
            table = table.then(CountRows(self.min_rows or 0, self.max_rows))
        rules: list[Rule] = [NotMissing(f"not_null: {name}", [name]) for name in self.not_null]
        for key in self.unique:
            flag = f"{HIDDEN_MARK}repeat {len(rules)}"
            table = annotate(table, key, [], FindRepeats(key, missing_differ=True, flag=flag), {flag: Column(BOOL)})
            rules.append(Flagged(f"unique: {', '.join(key)}", key, flag))
        rules += self._value_rules(table)
        for name, text in (*self.min.items(), *self.max.items()):
            table = guard_order(table, [name], [text])
        if self.expr is not None:
            table, condition = bind_condition(self.expr, table)
            rules.append(Holds(f"expr: {without_keys(self.expr)}", condition.columns, condition))
        return table.then(Enforce(rules)).without_hidden() if rules else table

    def expressions(self) -> Mapping[str, str]:
        return {} if self.expr is None else {"expr": self.expr}

    def _value_rules(self, table: Table) -> Iterator[Rule]:
        for side, bounds in (("min", self.min), ("max", self.max)):
            for name, text in bounds.items():
                column = table.schema[name]
                if column.is_uncast and text.lstrip("-").replace(".", "", 1).isdigit():
                    raise text_used_as_number(name, column, or_text=True)
                bound = _value(name, column, text)
                yield Bound(f"{side}: {name} {text}", [name], "min" if side == "min" else "max", bound)
        for name, texts in self.one_of.items():
            yield OneOf(f"in: {name}", [name], [_value(name, table.schema[name], text) for text in texts])
        for name, pattern in self.pattern.items():
            check_pattern(pattern)
            yield Matches(f"pattern: {name}", [name], pattern)


def _value(name: str, column: Column, text: str) -> str:
    if not fits(value := with_offset(text, column.type), column.type):
        raise JobError(f"{shorten(text)} is no value of column {name!r}, which is {column.type}")
    return value
