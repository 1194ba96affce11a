"""The step with which `copy` and `preview` give a source the types that its format could not."""

from __future__ import annotations

from typing import Any

from pydantic import Field, InstanceOf

from brewery.connectors.base import Source
from brewery.ops.rows.infer import KeepCodes
from brewery.plan.inferred_types import sample_of, settle, untyped_text, with_types
from brewery.plan.table import Table
from brewery.schema import STR, Type, is_reserved
from brewery.schema.evidence import KINDS, Evidence, cast_target
from brewery.steps.base import Step

_EXAMPLES = {
    "bool": "true",
    "int": "0",
    "float": "0",
    "decimal": "0",
    "date": "2000-01-13",
    "datetime": "2000-01-13T00:00:00",
}


class InferTypes(Step):
    op = "cast"

    source: InstanceOf[Source]
    stored: dict[str, InstanceOf[Type]] = Field({})
    """The types that the destination has already, by their columns' names in lower case."""
    stores_decimals: bool = True
    casts: InstanceOf[dict[str, Any]] | None = None
    """If given, it is filled with the `mapping` of a cast that does the same. That takes a survey of all rows first."""

    @property
    def infers_types(self) -> bool:
        return True

    def plan(self, table: Table) -> Table:
        untyped = untyped_text(table.schema, self.source)
        untyped = {name: self._narrowed(name, evidence) for name, evidence in untyped.items()}
        settled = settle(table, untyped, may_guess=self.casts is None)
        columns = {name: self._with_example(name, evidence) for name, evidence in settled.items()}
        if self.casts is not None:
            for name, evidence in columns.items():
                sample = sample_of(table, name)
                if (candidate := evidence.verdict(name, sample).candidate) and not is_reserved(name):
                    self.casts[name] = cast_target(candidate, evidence, sample)
        table = with_types(table, columns)
        for name in columns:
            stored = self.stored.get(name.lower())
            if stored and stored.is_number and table.schema[name].type == STR:
                table = table.then(KeepCodes(name))
        return table

    def _narrowed(self, name: str, evidence: Evidence) -> Evidence:
        """In a column of text, a type would only respell the values. In one of datetimes, a date is its midnight."""
        stored = self.stored.get(name.lower())
        if stored == STR:
            return evidence._replace(kinds=())
        barred = {"date": stored and stored.kind == "datetime", "decimal": not self.stores_decimals}
        return evidence._replace(kinds=[kind for kind in evidence.kinds if not barred.get(kind)])

    def _with_example(self, name: str, evidence: Evidence) -> Evidence:
        """A column with no value shows no type, so it takes the destination's."""
        stored = self.stored.get(name.lower())
        if evidence.standing is not None or not stored or stored.kind not in _EXAMPLES:
            return evidence
        return evidence._replace(kinds=KINDS).with_value(_EXAMPLES[stored.kind] + "Z" * stored.is_instant)
