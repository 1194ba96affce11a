"""Refuses a table that needs something which Brewery does not do. The names are those of Delta's protocol.

Old protocol versions switch on several features at once, and some engines list features that a table never uses. So
these are judged by what the table's properties and schema use, and all others by the protocol's lists.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from brewery.connectors.delta.types import Json, all_fields
from brewery.errors import JobError

if TYPE_CHECKING:
    from deltalake.table import ProtocolVersions

_READER_VERSION, _WRITER_VERSION = 3, 7
_HONOURED = ("timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "changeDataFeed", "domainMetadata")
_JUDGED_BY_USE = (
    *("appendOnly", "checkConstraints", "columnMapping", "generatedColumns", "identityColumns", "invariants"),
    *("variantType", "variantType-preview"),
)
_COLUMN_KEYS = {
    "delta.invariants": "invariants",
    "delta.generationExpression": "generatedColumns",
    "delta.identity.start": "identityColumns",
}


def require_supported(
    protocol: ProtocolVersions, properties: Mapping[str, str], schema: Json, mode: str | None
) -> None:
    """`mode` is that of a load, or None for reading."""
    if needed := list(dict.fromkeys(_unsupported(protocol, properties, schema, mode))):
        action = f"load it in mode {mode}" if mode else "read it"
        hint = "Use an engine that supports this, or have one take it off the table."
        raise JobError(f"the table uses {', '.join(needed)}, so Brewery cannot {action}", hint=hint)


def _unsupported(
    protocol: ProtocolVersions, properties: Mapping[str, str], schema: Json, mode: str | None
) -> Iterator[str]:
    if protocol.min_reader_version > _READER_VERSION or (mode and protocol.min_writer_version > _WRITER_VERSION):
        yield "a newer version of the protocol"
    listed = [*(protocol.reader_features or ()), *((mode and protocol.writer_features) or ())]
    yield from (name for name in listed if name not in _HONOURED + _JUDGED_BY_USE)
    if properties.get("delta.columnMapping.mode", "none").lower() != "none":
        yield "columnMapping"
    if not mode:
        return
    if mode != "append" and properties.get("delta.appendOnly", "").lower() == "true":
        yield "appendOnly"
    constraints = (key.removeprefix("delta.constraints.") for key in properties if key.startswith("delta.constraints."))
    yield from (f"checkConstraints ({name!r})" for name in constraints)
    for field in all_fields(schema):
        yield from (f"{name} ({field['name']!r})" for key, name in _COLUMN_KEYS.items() if key in field["metadata"])
