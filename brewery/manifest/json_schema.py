"""JSON Schema of the manifests, derived from the models in the registries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.base import Destination, Source
from brewery.manifest.loader import PipelineSection, Transformations
from brewery.manifest.sections import KEYS
from brewery.steps import STEPS

Json = dict[str, Any]

VERSION = {"type": ["string", "number"]}
_PLACEHOLDER = {"type": "string", "pattern": r"\{\{.+\}\}|\$\{.+\}"}


class _AsWritten(GenerateJsonSchema):
    """Describes values as a manifest has them, before placeholders are filled in."""

    def generate_inner(self, schema: Any) -> Json:
        described = super().generate_inner(schema)
        if schema["type"] in ("int", "float", "bool", "literal", "list", "dict"):
            return {"anyOf": [described, _PLACEHOLDER]}
        return described

    def model_fields_schema(self, schema: Any) -> Json:
        """Add every alias of a field. Pydantic lists only the first."""
        described = super().model_fields_schema(schema)
        properties = described["properties"]
        for field in schema["fields"].values():
            if isinstance(aliases := field.get("validation_alias"), list):
                properties |= {name: properties[aliases[0][0]] for name, *_ in aliases}
        return described


def describe_models(models: Iterable[type[BaseModel]]) -> tuple[dict[Any, Json], Json]:
    """A reference for each model, and the definitions that they point to."""
    found, shared = models_json_schema([(model, "validation") for model in models], schema_generator=_AsWritten)
    return {model: reference for (model, _), reference in found.items()}, shared["$defs"]


def file_schema(title: str, keys: Json, required: Sequence[str], definitions: Json) -> Json:
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": f"Brewery {title}",
        **_object({"version": VERSION} | keys),
        "required": list(required),
        "$defs": definitions,
    }


def json_schema(manifest: str | None = None) -> Json:
    """The schema of one of a job's manifests, or with None one that fits any of them."""
    refs, definitions = describe_models([PipelineSection, *SOURCES.values(), *DESTINATIONS.values(), *STEPS.values()])

    operations = {op: refs[model] for op, model in STEPS.items()}
    steps = {"type": ["array", "null"], "items": _object(operations) | {"minProperties": 1, "maxProperties": 1}}
    engine = Transformations.model_json_schema()["properties"]["engine"]
    sections = {
        "sources": {"type": "object", "minProperties": 1, "additionalProperties": _ref("any-source")},
        "destinations": {"type": "object", "minProperties": 1, "additionalProperties": _ref("any-destination")},
        "pipeline": refs[PipelineSection],
        "steps": steps,
        "engine": engine,
        "transformations": _object({"steps": steps, "engine": engine}) | {"type": ["object", "null"]},
    }
    keys = KEYS[manifest] if manifest else sections
    required = [manifest] if manifest and manifest != "transformations" else []
    for base, registry in ((Source, SOURCES), (Destination, DESTINATIONS)):
        role = base.__name__.lower()
        definitions[f"any-{role}"] = _connector(registry, refs)
        by_id_or_whole = [{"type": "string"}, _ref(f"any-{role}")]
        definitions[base.__name__] = {"description": f"A {role}'s id, or a {role}.", "anyOf": by_id_or_whole}
    return file_schema(manifest or "manifest", {key: sections[key] for key in keys}, required, definitions)


def _ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _connector(registry: Mapping[str, type[BaseModel]], refs: Mapping[Any, Json]) -> Json:
    """Choose a model by `type`. The enum is what editors offer; the patterns allow any letter case."""
    patterns = {name: "^" + "".join(f"[{letter}{letter.upper()}]" for letter in name) + "$" for name in registry}
    kinds = [{"enum": list(registry)}, {"pattern": "|".join(patterns.values())}, _PLACEHOLDER]
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"type": "string", "anyOf": kinds}},
        "allOf": [
            {"if": {"properties": {"type": {"pattern": pattern}}, "required": ["type"]}, "then": refs[registry[name]]}
            for name, pattern in patterns.items()
        ],
    }
