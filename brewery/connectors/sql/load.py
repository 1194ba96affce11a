"""The `load` block of an SQL destination."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from brewery.connectors.base import Load
from brewery.declarations.model import Names


def _refuse_newer_by(value: object) -> None:
    if value is not None:
        raise ValueError("this database does not support `newer_by`")


class VersionedLoad(Load):
    """The `load` block of a table that can choose between versions of a row."""

    mode: Literal["append", "replace", "upsert", "scd2"] = "append"  # type: ignore[assignment]
    newer_by: str | None = Field(None, description="A stored row is left alone if this column of it is greater.")

    @model_validator(mode="after")
    def _keys_fit_mode(self) -> Self:
        if self.mode == "scd2" and not self.key:
            raise ValueError("mode scd2 needs `key`, the columns that identify a row")
        if self.newer_by is not None and self.mode not in ("upsert", "scd2"):
            raise ValueError("`newer_by` goes with mode upsert or scd2")
        return self


class SqlLoad(VersionedLoad):
    primary_key: Names = Field(
        [], description="The primary key of a table that the load creates. An upsert uses `key`."
    )

    @model_validator(mode="after")
    def _scd2_sets_primary_key(self) -> Self:
        if self.mode == "scd2" and self.primary_key:
            raise ValueError("mode scd2 needs `key`, and takes no `primary_key`")
        return self


class UnversionedLoad(SqlLoad):
    """The `load` block of a database that cannot choose between versions of a row."""

    mode: Literal["append", "replace", "upsert"] = "append"
    newer_by: Annotated[None, BeforeValidator(_refuse_newer_by)] = Field(None, description="Not supported here.")
