"""The `schema` block of a MongoDB source."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from brewery.connectors.mongodb.layout import ArrayHandling, DocumentLayout, FieldType, LaidField
from brewery.declarations.model import Model


class DeclaredField(Model):
    name: str = Field(min_length=1, description="The column.")
    path: str | None = Field(None, min_length=1, description="Its dotted place in a document. By default, its name.")
    type: FieldType | None = Field(None, description="By default, the values decide.")
    array_handling: ArrayHandling = "keep"
    required: bool = Field(False, description="Whether a document without a value fails the job.")
    default: Any = Field(None, description="The value for a document that has none.")
    description: str | None = None


class DeclaredSchema(Model):
    mode: Literal["auto", "manual", "hybrid", "infer_strict"] = "auto"
    fields: list[DeclaredField] = Field([])
    drift_policy: Literal["warn", "fail", "adapt", "ignore"] = Field("warn", description="For a field outside it.")
    sample_size: int = Field(100, ge=1, description="How many documents give the columns of `infer_strict`.")
    validation_policy: Literal["best_effort", "strict", "permissive"] = Field(
        "best_effort", description="Accepted; has no effect. A value that does not fit its type makes a bad row."
    )

    @model_validator(mode="after")
    def _fields_fit_mode(self) -> Self:
        names = [field.name for field in self.fields]
        if self.mode == "manual" and not names:
            raise ValueError("mode manual needs `fields`")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two fields are named {repeated[0]!r}")
        return self

    def layout(self) -> DocumentLayout | None:
        """Return None if documents are read as they are. For `infer_strict`, the caller adds the sampled columns."""
        if self.mode == "auto":
            return None
        fields = [
            LaidField(each.name, each.path or each.name, each.type, each.array_handling, each.required, each.default)
            for each in self.fields
        ]
        return DocumentLayout(
            fields, keeps_all=self.mode == "hybrid" or self.drift_policy == "adapt", keeps_id=self.mode != "manual"
        )
