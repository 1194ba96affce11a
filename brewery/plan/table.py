"""The table that steps plan on: its columns, and the ops that will make its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING

from brewery.errors import JobError
from brewery.ops.base import Op
from brewery.ops.emit import Emit
from brewery.ops.rows.columns import AddConstant, Projection
from brewery.ops.rows.convert import Convert, Parse, Respell, respelled_name
from brewery.piece import total_size
from brewery.plan.engine import Engine, Leg, Planned, Receiver
from brewery.record import record
from brewery.schema import HIDDEN_MARK, STR, Column, Sample, Schema, Type, casts, require_column
from brewery.schema.notations import Reading, settle_readings

if TYPE_CHECKING:
    from brewery.connectors.base import Destination, Source

WRITING = "write"


@record
class Table:
    """Immutable. Each table is run once at most: to use its rows twice, see `exchange.twice`."""

    engine: Engine
    schema: Schema
    legs: tuple[Leg, ...]
    step: str | None = None
    """The step being planned, as messages name it."""
    needs_origins: bool = True
    """False once no later step can find fault with a row."""

    @classmethod
    def read(cls, engine: Engine, source: Source) -> Table:
        reader = engine.read(source)
        schema = {
            name: column._replace(sample=column.sample._replace(origin=reader)) if column.sample else column
            for name, column in reader.schema.items()
        }
        return cls(engine, schema, (Leg(reader, source=reader),))

    def other(self, source: Source) -> Table:
        """A second source, for the step being planned."""
        return replace(Table.read(self.engine, source), step=self.step, needs_origins=self.needs_origins)

    @property
    def size_bytes(self) -> int | None:
        """The size of the input, which is all that is known of the size of the rows."""
        return total_size(leg.feed.size_bytes for leg in self.legs)

    def then(self, op: Op, schema: Schema | None = None, receiver: Receiver | None = None) -> Table:
        """Add a row-wise op. `schema` gives the columns after it, if it changes them."""
        planned = Planned(op, self.step, receiver)
        legs = tuple(replace(leg, ops=(*leg.ops, planned)) for leg in self.legs)
        return replace(self, legs=legs, schema=self.schema if schema is None else schema)

    def adding(self, op: Op, columns: Schema) -> Table:
        """Add an op that makes these columns: in place where they exist, and otherwise last."""
        return self.then(op, {**self.schema, **columns})

    def scaled(self, factor: float) -> Table:
        """Ask for larger or smaller tasks, except where they will be done again for another purpose."""
        legs = (leg if leg.log is not None else replace(leg, chunk_scale=factor) for leg in self.legs)
        return replace(self, legs=tuple(legs))

    def reading(self, names: Iterable[str]) -> Table:
        """Require these columns. One that differs only in letter case takes the step's spelling."""
        spellings: dict[str, str] = {}
        for name in names:
            found = require_column(name, self.schema)
            if spellings.setdefault(found, name) != name:
                raise JobError(f"{spellings[found]!r} and {name!r} are the same column", hint="Spell it one way.")
        if all(found == name for found, name in spellings.items()):
            return self
        return self.project({spellings.get(name, name): name for name in self.schema})

    def project(self, sources: Mapping[str, str]) -> Table:
        """Make each column named by a key from the column named by its value, and drop all others."""
        if list(sources) == list(sources.values()) == list(self.schema):
            return self
        return self.then(Projection(dict(sources)), {name: self.schema[source] for name, source in sources.items()})

    def select(self, names: Iterable[str]) -> Table:
        return self.project({name: name for name in names})

    def without(self, names: Iterable[str]) -> Table:
        dropped = set(names)
        return self.select(name for name in self.schema if name not in dropped)

    def without_hidden(self) -> Table:
        hidden = [name for name in self.schema if name.startswith(HIDDEN_MARK)]
        return self.without(hidden) if hidden else self

    def with_missing(self, name: str, column: Column) -> Table:
        return self.adding(AddConstant(name, column.type), {name: column})

    def cast(
        self, name: str, target: Type, format: str | None = None, *, utc: bool = False, exact: bool = False
    ) -> Table:
        """Convert a column. Text is read in the notation that its sample shows, or in `format`."""
        column = self.schema[name]
        if target.kind in ("date", "datetime") and (coarser := casts.in_microseconds(column.type)):
            return self.convert(name, coarser).cast(name, target, format, utc=utc)
        if column.type == STR and target.kind not in ("str", "other"):
            readings = settle_readings(name, column.sample, target.kind, format, utc=utc)
            parsed = self.parsing(readings, partial(Parse, name, exact=exact))
            type = next(iter(readings.values()))[0].type
            return replace(parsed, schema={**self.schema, name: Column(type, from_cells=column.from_cells)})
        if format is not None:
            raise JobError(f"column {name!r} is already {column.type}, so `format` cannot apply to it")
        if column.type == target == STR:
            sample = column.sample and column.sample.changed(lambda part: Sample(*part))
            return replace(self, schema={**self.schema, name: column._replace(sample=sample, declared=True)})
        if column.type.kind == target.kind != "other":
            target = Type("datetime", 0) if utc and column.type.offset_min else column.type
        return self.convert(name, target, exact=exact)

    def convert(self, name: str, target: Type, *, exact: bool = False) -> Table:
        """Convert a column of values, or of text in Brewery's own notation."""
        column = self.schema[name]
        if not casts.can_convert(column.type, target):
            raise JobError(f"column {name!r} is {column.type}, which cannot be cast to {target}")
        from_cells = column.from_cells or column.type.kind not in ("str", "other")
        return self.adding(Convert(name, target, exact), {name: Column(target, from_cells=from_cells)})

    def parsing(self, readings: Mapping[object, list[Reading]], make: Callable[[tuple[Reading, ...]], Op]) -> Table:
        """Give each leg an op for the readings of those origins that its text can have."""
        for reading in chain.from_iterable(readings.values()):
            if reading.note:
                self.engine.note(reading.note)
        shared_op, legs = cache(make), []
        for leg in self.legs:
            origins = [origin for origin in readings if origin not in leg.other_origins] or list(readings)
            op = shared_op(tuple(reading for origin in origins for reading in readings[origin]))
            legs.append(replace(leg, ops=(*leg.ops, Planned(op, self.step))))
        return replace(self, legs=tuple(legs))

    def pour(self, destination: Destination) -> Table:
        """Write the rows as they pass. Text that the destination will parse is first read as a cast would read it."""
        opened = self.engine.write(destination, self.schema)
        if opened is None:
            return self
        writer, receiver = opened
        table, respelled = replace(self, step=WRITING), {}
        for name, parsed_as in writer.parses.items():
            kind = "float" if parsed_as == "number" else "datetime"
            readings = settle_readings(name, self.schema[name].sample, kind, utc=True)
            if not all(reading.is_plain for reading in chain.from_iterable(readings.values())):
                table, respelled[name] = table.parsing(readings, partial(Respell, name)), respelled_name(name)
        sources = {name: respelled.get(name, name) for name in self.schema} if respelled else None
        table = table.then(Emit(writer.encoder, sources), receiver=receiver)
        if respelled:
            table = table.then(Projection({name: name for name in self.schema}))
        return replace(table, step=self.step)

    def run(self, *, counts: bool = True) -> None:
        self.engine.run(self.legs, self.step or WRITING, counts=counts)
