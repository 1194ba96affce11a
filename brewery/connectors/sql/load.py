"""The `load` block of an SQL destination."""

from __future__ import annotations

from pydantic import Field

from brewery.connectors.base import Load
from brewery.declarations.model import Names


class SqlLoad(Load):
    primary_key: Names = Field(
        [], description="The primary key of a table that the load creates. An upsert uses `key`."
    )
