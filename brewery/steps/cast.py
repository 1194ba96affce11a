"""The step that gives columns their types."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from brewery.declarations.model import ByName, Model, Value
from brewery.errors import JobError
from brewery.ops.rows.convert import KeepAsText, Localize, MakeMissing, MakeNumbersMissing, NotePlaces
from brewery.plan.table import Table
from brewery.schema import FLOAT, INT, STR, Column, Sample, Type, decimal, in_zone, own_text
from brewery.schema.notations import numbers_among
from brewery.schema.times import Ambiguous, Nonexistent, require_zone
from brewery.schema.types import ALIASES, ANY_DECIMAL, MAX_DIGITS, NAMES, parse_type
from brewery.steps.base import Example, Step

if TYPE_CHECKING:
    from brewery.ops.shuffle.blocks import Block


def type_name(name: str) -> str:
    type = parse_type(name)
    return type.kind if type == ANY_DECIMAL else str(type)


def _null_is_missing(choice: Any) -> Any:
    return "missing" if choice in (None, "null") else choice


TYPE_NAMES: dict[str, Any] = {
    "anyOf": [{"enum": [*NAMES, *ALIASES]}, {"type": "string", "pattern": r"^(decimal|numeric) *\([0-9, ]+\)$"}]
}
TypeName = Annotated[str, AfterValidator(type_name), WithJsonSchema(TYPE_NAMES)]


class CastTarget(Model):
    type: TypeName = Field(description="The type to give the column.")
    format: str | None = Field(
        None, description="How dates are written: as for `strptime`, or `epoch_s`, `epoch_ms`, `epoch_us` or `excel`."
    )
    utc: bool = Field(False, description="Move datetimes that have a UTC offset to UTC.")
    zone: str | None = Field(None, description="The zone that local times are in, and that others are moved to.")
    nonexistent: Annotated[Nonexistent, BeforeValidator(_null_is_missing)] = Field(
        "error", description="What becomes of a local time that the clocks skip."
    )
    ambiguous: Annotated[Ambiguous, BeforeValidator(_null_is_missing)] = Field(
        "error", description="What becomes of a local time that the clocks repeat."
    )
    unit: Literal["us", "ns"] = Field("us", description="The finest part of a second in a datetime or duration.")
    null_values: list[Value] = Field([], description="Values that count as missing here, such as `NA` or -999.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, in place of the source's.")
    thousands: str | None = Field(None, pattern=r"^[^\w+-]$", description="The character between groups of digits.")

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"`decimal` and `thousands` cannot both be {self.decimal!r}")
        if self.zone is not None and self.type != "datetime":
            raise ValueError("`zone` is only for datetimes")
        if self.unit != "us" and self.type not in ("datetime", "duration"):
            raise ValueError("`unit` is only for datetimes and durations")
        if self.zone is None and (self.nonexistent, self.ambiguous) != ("error", "error"):
            raise ValueError("`nonexistent` and `ambiguous` need a `zone`")
        try:
            if self.zone is not None:
                require_zone(self.zone)
        except JobError as error:
            raise ValueError(f"{error.message}. {error.hint}") from None
        return self

    def plan(self, name: str, table: Table) -> Table:
        if table.schema[name].type.is_number and not (self.decimal or self.thousands):
            return self._plan_cast(name, self._without_numbers(name, table))
        if self.null_values or self.decimal or self.thousands:
            table = self._with_spelling(name, table)
        return self._plan_cast(name, table).after(partial(self._without_numbers, name))

    def _without_numbers(self, name: str, table: Table) -> Table:
        """A marker such as -999 is matched by value too, since a column of floats writes it as `-999.0`."""
        type, numbers = table.schema[name].type, numbers_among(self.null_values)
        if not (numbers and type.is_number):
            return table
        return table.adding(MakeNumbersMissing(name, numbers), {name: Column(type)})

    def _plan_cast(self, name: str, table: Table) -> Table:
        target = parse_type(self.type)._replace(unit=self.unit)
        if target == ANY_DECIMAL and self.format is None and _hides_scale(table.schema[name]):
            return _as_decimals(table, name)
        if target.kind == "datetime" and self.format is None and _hides_offsets(table.schema[name]):
            return _with_offsets(table, name).after(partial(self._cast, name, target))
        return self._cast(name, target, table)

    def _cast(self, name: str, target: Type, table: Table) -> Table:
        table = table.cast(name, target, self.format, utc=self.utc or bool(self.zone))
        if self.zone is None:
            return table
        zoned = in_zone(self.zone, self.unit)
        if not table.schema[name].type.is_instant:
            table = table.adding(Localize(name, zoned, self.nonexistent, self.ambiguous), {name: Column(zoned)})
        return table.convert(name, in_zone("UTC", self.unit) if self.utc else zoned)

    def _with_spelling(self, name: str, table: Table) -> Table:
        column = table.schema[name]
        if column.type != STR:
            raise JobError(f"column {name!r} is already {column.type}, but `null_values` and marks are for text")

        def respelled(sample: Sample) -> Sample:
            mark, thousands = self.decimal or sample.decimal, self.thousands or sample.thousands
            return sample._replace(
                values=cache(lambda: [value for value in sample.values() if value not in self.null_values]),
                decimal=None if mark == self.thousands else mark,
                thousands=None if thousands == self.decimal else thousands,
            )

        sample = (column.sample or own_text()).changed(respelled)
        return table.adding(MakeMissing(name, self.null_values), {name: column._replace(sample=sample)})


def _hides_scale(column: Column) -> bool:
    """Floats have no sample, and nor has text such as a part of JSON or a struct's field."""
    if column.type != STR:
        return column.type == FLOAT
    parts = (column.sample or own_text()).by_origin
    return all((part.is_own or not column.from_cells) and part.decimal == "." and not part.values() for part in parts)


def _as_decimals(table: Table, name: str) -> Table:
    """A pass over the values finds the scale."""
    from brewery.ops.rows.text import NoteWrittenPlaces
    from brewery.plan.exchange import collect
    from brewery.plan.groups import aggregate

    def convert(table: Table, found: Block) -> Table:
        return table.cast(name, decimal(MAX_DIGITS, max(map(int, found.texts(name)), default=0)))

    note = NotePlaces if table.schema[name].type == FLOAT else NoteWrittenPlaces
    places = table.select([name]).adding(note(name), {name: Column(INT)})
    return collect(table, aggregate(places, [name], []), "scales", convert)


def _hides_offsets(column: Column) -> bool:
    parts = (column.sample or own_text()).by_origin
    return column.type == STR and all(part.is_own and not part.values() for part in parts)


def _with_offsets(table: Table, name: str) -> Table:
    """Give text that has no sample one with all its UTC offsets, unless a pass finds a time that has none."""
    from brewery.ops.rows.text import NoteOffsets
    from brewery.plan.exchange import collect
    from brewery.plan.groups import aggregate

    def sampled(table: Table, found: Block) -> Table:
        times = list(filter(None, found.texts(name)))
        sample = own_text() if NoteOffsets.TIME in times else own_text(*times)
        return table.adding(KeepAsText(name), {name: table.schema[name]._replace(sample=sample)})

    examples = table.select([name]).adding(NoteOffsets(name), {name: Column(STR)})
    return collect(table, aggregate(examples, [name], []), "offsets", sampled)


def _as_target(value: Any) -> Any:
    return value if isinstance(value, dict | CastTarget) else {"type": value}


class Cast(Step):
    """Give columns a type. A value that does not fit exactly is a bad row; an empty cell is missing.

    | Type | Takes | Refuses |
    |---|---|---|
    | `int` | `007`, ` 3 `, `2.0`, `1e3`, up to 64 bits | `2.5`, words |
    | `float` | decimals, exponents, `inf` | `NA`, `nan` |
    | `decimal(18,2)` | up to 18 digits, 2 of them after the point | `1.505`, since it never rounds |
    | `decimal` | 38 digits, with the largest scale in the first rows | a finer value in a later row |
    | `str` | anything | |
    | `bool` | `true t yes y on oui vrai wahr 1` and `false f no n off non faux falsch 0`, in any case | anything else |
    | `date`, `datetime` | ISO 8601, or one usual layout for the whole column | a layout that reads two ways |
    | `time` | `09:30`, `9:30:15.25 PM` | `24:00` |
    | `duration` | `26:30:00`, `1 day, 2:30:00`, `P1DT2H30M` | months and years |
    | `uuid`, `bytes` | hexadecimal digits | |
    | `json` | one JSON text; or any typed value, which becomes JSON | `NaN`, a string without quotes |

    [Types and values](values.md) explains how a cast reads decimal commas, dates, money and time zones. `auto` follows
    the rules for [inferred types](running.md#inferred-types).
    """

    op = "cast"
    example = Example(
        "kegs,brewed\n007,01/02/2031\n",
        "- cast:\n    mapping:\n      kegs: int\n      brewed: {type: date, format: '%d/%m/%Y'}",
        "kegs,brewed\n7,2031-02-01\n",
    )

    mapping: ByName[
        Annotated[CastTarget, BeforeValidator(_as_target, json_schema_input_type=TypeName | CastTarget)]
    ] = Field({}, description="Each column, and its type or a mapping such as `{type, format}`.")
    auto: bool = Field(False, description="Give every other text column the narrowest type that all its rows fit.")

    @model_validator(mode="after")
    def _casts_something(self) -> Self:
        if not (self.mapping or self.auto):
            raise ValueError("give a `mapping` of columns to types, or `auto: true`")
        return self

    @property
    def infers_types(self) -> bool:
        return self.auto

    @property
    def is_checked_ahead(self) -> bool:
        return not self.auto

    def plan(self, table: Table) -> Table:
        table = table.reading(self.mapping)
        if self.auto:
            from brewery.plan.inferred_types import settle, uncast_text, with_types

            table = with_types(table, settle(table, uncast_text(table.schema, besides=self.mapping)))
        for name, target in self.mapping.items():
            table = table.after(partial(target.plan, name))
        return table
