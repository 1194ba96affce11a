"""The step with which `copy` and `preview` give a source the types that its format could not."""

from __future__ import annotations

from typing import Any

from pydantic import InstanceOf

from brewery.connectors.base import Source
from brewery.plan.inferred_types import sample_of, settle, untyped_text, with_types
from brewery.plan.table import Table
from brewery.schema import is_reserved
from brewery.schema.evidence import cast_target
from brewery.steps.base import Step


class InferTypes(Step):
    op = "cast"

    source: InstanceOf[Source]
    casts: InstanceOf[dict[str, Any]] | None = None
    """If given, it is filled with the `mapping` of a cast that does the same. That takes a survey of all rows first."""

    @property
    def infers_types(self) -> bool:
        return True

    def plan(self, table: Table) -> Table:
        columns = settle(table, untyped_text(table.schema, self.source), may_guess=self.casts is None)
        for name, evidence in columns.items() if self.casts is not None else ():
            sample = sample_of(table, name)
            if (
                self.casts is not None
                and (candidate := evidence.verdict(name, sample).candidate)
                and not is_reserved(name)
            ):
                self.casts[name] = cast_target(candidate, evidence, sample)
        return with_types(table, columns)
