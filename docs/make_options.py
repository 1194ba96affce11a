"""Writes the typed options of the Python API from the declarations. Run it with `make docs`.

Each type is read from the JSON Schema of its field, since that knows every form that a validator takes.
"""

import inspect
import keyword
import subprocess
import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel
from pydantic.json_schema import GenerateJsonSchema

from brewery import Fill, Pour
from brewery.connectors import DESTINATIONS, SOURCES
from brewery.pot.arguments import blocks_of
from brewery.steps import STEPS

FOLDER = Path(__file__).parents[1] / "brewery" / "pot"
HEAD = '''\
# Written by docs/make_options.py. Edit the declarations, and run `make docs`.
"""{what}."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, Required, Self, Unpack

from brewery.pot.declared import Ingredient, Named, Poured, StrPath
'''
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
PATHS = ("base_path", "ca_file", "path")
HAND_WRITTEN_STEPS = ("call", "pour")


class _Lenient(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def modules() -> dict[Path, str]:
    texts = {"options.py": connector_options(), "parameters.py": step_parameters()}
    return {FOLDER / name: formatted("\n".join(lines), FOLDER / name) for name, lines in texts.items()}


def connector_options() -> Iterator[str]:
    yield HEAD.format(what="The options of each `Fill` and `Pour`")
    for owner, registry, base in ((Fill, SOURCES, "Named"), (Pour, DESTINATIONS, "Poured")):
        for name in filter(vars(owner).__contains__, registry):
            positional = {"table", *inspect.signature(getattr(owner, name)).parameters}
            options: dict[str, str] = {}
            for block in blocks_of(registry[name]).values():
                for keys, annotation, _ in fields(block):
                    if positional.isdisjoint(keys):
                        options = options | {key: options.get(key, annotation) for key in keys}
            yield f"class {name.title().replace('_', '')}{owner.__name__}({base}, total=False):"
            yield from (f"    {key}: {annotation}" for key, annotation in options.items())


def step_parameters() -> Iterator[str]:
    yield HEAD.format(what="The parameters of each step")
    methods = []
    for op, step in STEPS.items():
        if op in HAND_WRITTEN_STEPS or not step.__module__.startswith("brewery."):
            continue
        name = f"{op.title().replace('_', '')}Parameters"
        yield f"class {name}(Named, total=False):"
        for keys, annotation, is_required in fields(step):
            if keys != ["right"]:
                yield f"    {keys[0]}: {f'Required[{annotation}]' if is_required else annotation}"
        if "right" not in step.model_fields:
            methods += [
                "    @classmethod",
                f"    def {op}(cls, **parameters: Unpack[{name}]) -> Self:",
                textwrap.fill(f'"""{summary(step)}"""', 116, initial_indent=" " * 8, subsequent_indent=" " * 8),
                f"        return cls({op!r}, **parameters)",
            ]
    yield "class BuiltInSteps(Ingredient):"
    yield "    def __init__(self, step: str, /, **parameters: Any) -> None:"
    yield "        super().__init__(step, parameters)"
    yield from methods


def summary(step: type[BaseModel]) -> str:
    """The first sentence of its docstring."""
    return " ".join(inspect.getdoc(step).split()).partition(". ")[0].removesuffix(".") + "."


def fields(model: type[BaseModel]) -> Iterator[tuple[list[str], str, bool]]:
    """For each field: its keys, its annotation, and whether it is required. None stands for a default."""
    schema = model.model_json_schema(by_alias=False, schema_generator=_Lenient)
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        keys = alias.choices if isinstance(alias, AliasChoices) else [alias or name]
        choices = ["StrPath"] if name in PATHS else [*types(schema["properties"][name], schema.get("$defs", {}))]
        keys = [name if keyword.iskeyword(key) else key for key in keys]
        yield keys, union(choices if field.is_required() else [*choices, "None"]), field.is_required()


def types(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> Iterator[str]:
    if "$ref" in schema:
        yield from types(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif "anyOf" in schema:
        choices = [each for choice in schema["anyOf"] for each in types(choice, definitions)]
        yield from choices
        if {"str", "float", "bool"} <= set(choices):  # A value for a column of any type.
            yield "date"
    elif values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        yield f"Literal[{', '.join(map(repr, values))}]"
        if "int" in values:  # The name of a type.
            yield "type"
    elif schema.get("type") == "array":
        yield f"Sequence[{union([*types(schema.get('items', {}), definitions)])}]"
    elif schema.get("type") == "object":
        items = schema.get("additionalProperties")
        yield f"Mapping[str, {union([*types(items if isinstance(items, dict) else {}, definitions)])}]"
    else:
        yield SCALARS.get(schema.get("type"), "Any")


def union(choices: list[str]) -> str:
    choices = [each for each in choices if not ("str" in choices and each.startswith("Literal"))]
    return "Any" if "Any" in choices else " | ".join(sorted(dict.fromkeys(choices), key="None".__eq__))


def formatted(text: str, path: Path) -> str:
    for arguments in (["check", "--select", "F401", "--fix-only"], ["format"]):
        command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", str(path), "-"]
        text = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    for path, text in modules().items():
        path.write_text(text)
