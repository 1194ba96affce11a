"""Filters and queries, which are JSON values, and the placeholders that were pasted into them."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from pydantic import PlainValidator

from brewery.connectors.documents.columns import FieldPath
from brewery.declarations.template import Pasted, Template

Paste = Callable[[FieldPath, Template], Any]
"""Given the keys above a placeholder, what stands in for it. Raises ValueError where it would be run as code."""


def as_filter(paste: Paste) -> PlainValidator:
    """Reads a field that holds a filter, as a mapping or as JSON text. It must come after `KEEPS_TEMPLATE`."""

    def validate(written: Any) -> dict[str, Any]:
        if isinstance(written, Template):
            raise ValueError("write it as a YAML mapping, with placeholders only as its values")
        if isinstance(written, str):
            try:
                written = json.loads(written)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"must be a mapping, or JSON text ({error})") from None
        if not isinstance(written, dict | None):
            raise ValueError("must be a mapping of keys to values")
        bound: dict[str, Any] = _bind(written or {}, (), paste)
        return bound

    return PlainValidator(validate, json_schema_input_type=dict[str, Any] | str | None)


def pasted_value(template: Template) -> Any:
    """A placeholder that stands alone keeps its type; within other text it is text."""
    part = template.parts[0]
    if len(template.parts) > 1 or not isinstance(part, Pasted):
        return str(template)
    if _holds_mapping(part.value):
        raise ValueError("a placeholder holds a mapping, which could change the query; paste its values one by one")
    return part.value


def _bind(value: Any, path: FieldPath, paste: Paste) -> Any:
    if isinstance(value, dict):
        return {key: _bind(child, (*path, key), paste) for key, child in value.items()}
    if isinstance(value, list):
        return [_bind(child, path, paste) for child in value]
    return paste(path, value) if isinstance(value, Template) else value


def _holds_mapping(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_mapping, value)))
