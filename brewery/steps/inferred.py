"""The step with which `copy` and `preview` give a source the types that its format could not."""

from __future__ import annotations

from typing import Any

from pydantic import Field, InstanceOf

from brewery.connectors.base import Source
from brewery.plan.inferred_types import sample_of, settle, untyped_text, with_types
from brewery.plan.table import Table
from brewery.schema import is_reserved
from brewery.schema.evidence import cast_target
from brewery.steps.base import Step


class InferTypes(Step):
    op = "cast"

    source: InstanceOf[Source]
    kinds: dict[str, tuple[str, ...]] = Field({})
    """For some columns, by their names in lower case, the only types that they may be given."""
    casts: InstanceOf[dict[str, Any]] | None = None
    """If given, it is filled with the `mapping` of a cast that does the same. That takes a survey of all rows first."""

    @property
    def infers_types(self) -> bool:
        return True

    def plan(self, table: Table) -> Table:
        untyped = untyped_text(table.schema, self.source)
        for name, evidence in untyped.items():
            if (kinds := self.kinds.get(name.lower())) is not None:
                untyped[name] = evidence._replace(kinds=[kind for kind in evidence.kinds if kind in kinds])
        columns = settle(table, untyped, may_guess=self.casts is None)
        if self.casts is not None:
            for name, evidence in columns.items():
                sample = sample_of(table, name)
                if (candidate := evidence.verdict(name, sample).candidate) and not is_reserved(name):
                    self.casts[name] = cast_target(candidate, evidence, sample)
        return with_types(table, columns)
