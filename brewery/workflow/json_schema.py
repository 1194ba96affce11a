"""JSON Schema of a workflow's file and of `thread.yaml`, derived from their models and those of the actions."""

from __future__ import annotations

from brewery.manifest.json_schema import VERSION, Json, describe_models, file_schema
from brewery.workflow.actions import ACTIONS
from brewery.workflow.loader import KEYS_OF_TYPE
from brewery.workflow.model import HANDLERS, DeclaredStep, DeclaredWorkflow, ForEach, Undo
from brewery.workflow.thread_file import Loop, ProjectStage

_EMPTY: Json = {"enum": [None, {}, []]}


def workflow_schema() -> Json:
    refs, definitions = describe_models([DeclaredWorkflow, DeclaredStep, ForEach, Undo, *ACTIONS.values()])
    steps = {"type": "array", "items": refs[DeclaredStep]}
    definitions[DeclaredWorkflow.__name__]["properties"] |= {
        "version": VERSION,
        **dict.fromkeys(("steps", *HANDLERS), steps),
    }

    # The model leaves these keys open, since their placeholders are filled in only at run time.
    step = definitions[DeclaredStep.__name__]
    del step["description"]
    step["properties"] |= {
        "action": {"enum": list(ACTIONS)},
        "job": {"type": "string", "description": "The job's folder, from that of this file."},
        "when": {"type": ["string", "boolean"]},
        "for_each": refs[ForEach],
        "undo": {"anyOf": [{"const": "none"}, refs[Undo], _EMPTY]},
        "steps": steps,
    }
    step["allOf"] = [
        _where("type", kind, {"required": list(needed), "properties": dict.fromkeys(barred, _EMPTY)})
        for kind, (needed, barred) in KEYS_OF_TYPE.items()
    ]
    own_keys = definitions[ACTIONS["project"].__name__]["properties"].copy()
    del own_keys["params"]
    step["properties"] |= own_keys
    step["allOf"].append(
        _where("type", "project", {"required": ["project"]}) | {"else": {"properties": dict.fromkeys(own_keys, False)}}
    )
    for name, action in ACTIONS.items():
        needs_params = any(field.is_required() for field in action.model_fields.values())
        params = refs[action] if needs_params else {"anyOf": [refs[action], _EMPTY]}
        rule = {"properties": {"params": params}, "required": ["params"] if needs_params else []}
        step["allOf"].append(_where("action", name, rule))
    return file_schema("workflow", {"workflow": refs[DeclaredWorkflow]}, ["workflow"], definitions)


def thread_schema() -> Json:
    refs, definitions = describe_models([ProjectStage, Loop])
    stages = {"type": "array", "minItems": 1, "items": refs[ProjectStage]}
    return file_schema(
        "thread", {"thread": stages, "loops": {"type": "array", "items": refs[Loop]}}, ["thread"], definitions
    )


def _where(key: str, value: str, rule: Json) -> Json:
    return {"if": {"properties": {key: {"const": value}}, "required": [key]}, "then": rule}
