"""The table that steps plan on. It knows its columns and no rows, and each method returns a new one with a new node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING, Any

from brewery.errors import NOWHERE, JobError, Place
from brewery.ops.base import Op
from brewery.ops.rows.columns import AddConstant
from brewery.ops.rows.convert import Convert, KeepAsText, Parse
from brewery.plan.guesses import Guesses
from brewery.plan.nodes import CollectNode, InferNode, MapNode, PlanNode, Receiver, ScanNode, SelectNode
from brewery.record import record
from brewery.schema import (
    BYTES,
    FLOAT,
    HIDDEN_MARK,
    JSON,
    STR,
    UTC_DATETIME,
    Column,
    Sample,
    Schema,
    Type,
    casts,
    decimal,
    require_column,
)
from brewery.schema.layouts import COUNTS
from brewery.schema.notations import settle_readings
from brewery.schema.types import ANY_DECIMAL, MAX_DIGITS

if TYPE_CHECKING:
    from brewery.connectors.base import Folders, Reader, Source

WRITING = "write"
"""What messages call the step of a destination."""


@record
class PlanContext:
    """What planning needs to know of the run."""

    open_source: Callable[[Source], Reader]
    folders: Folders
    params: Mapping[str, Any]
    keeps_rejects: bool
    notes: list[str]
    """What was detected, for the run's summary."""
    guesses: Guesses = field(default_factory=Guesses)
    place_of: Callable[[int], Place] = field(default=lambda origin: NOWHERE)
    """The file and line of a row that has been read."""
    source_numbers: Iterator[int] = field(default_factory=count)
    run_time: datetime = field(default_factory=lambda: datetime.now(UTC))
    """What `now()` gives, throughout the run."""
    source_of: dict[Reader, int] = field(default_factory=dict)
    """The number of each open source."""


@record
class Table:
    context: PlanContext
    node: PlanNode
    step: str | None = None
    """The step being planned, as messages name it."""
    needs_origins: bool = True
    """False once no later step can find a row bad."""

    @classmethod
    def read(cls, context: PlanContext, source: Source) -> Table:
        reader, origin = context.open_source(source), next(context.source_numbers)
        columns = {
            name: column._replace(sample=column.sample.from_source(origin)) if column.sample else column
            for name, column in reader.schema.items()
        }
        context.source_of[reader] = origin
        return cls(context, ScanNode(reader=reader, label=source.describe(), columns=columns))

    @property
    def schema(self) -> Schema:
        return self.node.schema

    def other(self, source: Source | Table) -> Table:
        """A second source, for the step being planned. A recipe may have planned steps of its own on it."""
        return self.at((source if isinstance(source, Table) else Table.read(self.context, source)).node)

    def at(self, node: PlanNode) -> Table:
        return Table(self.context, node, self.step, self.needs_origins)

    def add(self, kind: type[PlanNode], *others: Table, **fields: Any) -> Table:
        """Add a node whose inputs are this table and then the others."""
        return self.at(kind(inputs=[self.node, *(other.node for other in others)], step=self.step, **fields))

    def after(self, plan: Callable[[Table], Table]) -> Table:
        """Go on with `plan` once the columns are known: at once, unless they depend on the data."""
        node = self.node
        if not isinstance(node, CollectNode | InferNode):
            return plan(self)
        resume: Callable[..., PlanNode] = node.resume
        return self.at(replace(node, resume=lambda *found: self.at(resume(*found)).after(plan).node))

    def note(self, text: str) -> None:
        """Tell the user, in the summary, of something that was detected."""
        self.context.notes.append(text)

    def then(self, op: Op, schema: Schema | None = None, receiver: Receiver | None = None) -> Table:
        """Add a row-wise op. `schema` gives the columns after it, if it changes them."""
        return self.add(MapNode, op=op, columns=schema or {}, replaces_columns=schema is not None, receiver=receiver)

    def adding(self, op: Op, columns: Schema) -> Table:
        """Add an op that makes these columns: in place where they exist, and otherwise last."""
        return self.add(MapNode, op=op, columns={name: each.with_new_values() for name, each in columns.items()})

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
        return self.add(SelectNode, sources=dict(sources))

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
        if column.type.is_number and target.is_time:
            if format not in COUNTS:
                hint = f"Give the cast a `format` that says what it counts: {', '.join(COUNTS)}."
                raise JobError(f"column {name!r} is {column.type}, which cannot be cast to {target}", hint=hint)
            return self.convert(name, STR).cast(name, target, format)
        if column.type == STR and casts.is_parsed(target):
            utc = utc or bool(target.zone)
            readings = settle_readings(name, column.sample, target.kind, format, utc=utc, like=target)
            table = self.parse(Parse(name, readings, exact))
            return table.convert(name, target) if target.zone and table.schema[name].type.is_instant else table
        if format is not None:
            if not target.is_time:
                raise JobError(f"column {name!r} is cast to {target}, but `format` is only for dates and datetimes")
            raise JobError(f"column {name!r} is already {column.type}, so `format` cannot apply to it")
        if column.type == target == STR:
            sample = column.sample and column.sample.changed(Sample.as_text)
            return self.adding(KeepAsText(name), {name: Column(STR, sample, column.from_cells, declared=True)})
        if column.type.kind == target.kind == "datetime" and not (target.zone and column.type.is_instant):
            target = (UTC_DATETIME if utc and column.type.is_instant else column.type)._replace(unit=target.unit)
        if target == ANY_DECIMAL:
            if column.type in (FLOAT, JSON):
                hint = "Give its digits, as in decimal(18,2)."
                raise JobError(f"column {name!r} is {column.type}, which does not show a decimal's scale", hint=hint)
            target = column.type if column.type.kind == "decimal" else decimal(MAX_DIGITS, 0)
        return self.convert(name, target, exact=exact)

    def convert(self, name: str, target: Type, *, exact: bool = False) -> Table:
        """Convert a column of values, or of text in Brewery's own notation."""
        column = self.schema[name]
        if not casts.can_convert(column.type, target):
            raise JobError(f"column {name!r} is {column.type}, which cannot be cast to {target}")
        from_cells = column.from_cells or column.type not in (STR, BYTES)
        return self.adding(Convert(name, target, exact), {name: Column(target, from_cells=from_cells)})

    def parse(self, op: Parse) -> Table:
        """Add an op that reads a text column, and tell the user what was detected about it."""
        for reading in op.readings:
            if reading.note:
                self.note(reading.note)
        node = self.node
        while isinstance(node, MapNode | SelectNode):
            (node,) = node.inputs
        op = replace(op, source=self.context.source_of.get(node.reader)) if isinstance(node, ScanNode) else op
        return self.adding(op, {op.name: Column(op.readings[0].type, from_cells=self.schema[op.name].from_cells)})
