"""A job's parameters: declared in `parameters.yaml`, then set by an environment file or by the caller."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from brewery.declarations.model import Model
from brewery.errors import JobError, Place
from brewery.manifest.document import YamlNode, bare_value, node_of, read_document
from brewery.manifest.environment_names import check_key
from brewery.manifest.options import Untyped
from brewery.manifest.placeholders import map_strings, plain_text
from brewery.manifest.problems import Problems
from brewery.manifest.project import find_yaml, shown_name
from brewery.manifest.validation import REPORTED, describe, validate

ParameterType = Literal["string", "str", "int", "float", "bool", "boolean", "json", "any"]
_SCALARS = {"int": int, "float": float, "bool": bool, "boolean": bool}


class Parameter(Model):
    type: ParameterType = "any"
    default: Any = None
    required: bool = False
    description: str | None = None


class _ParametersFile(Model):
    version: str | None = None
    parameters: dict[str, Any] | None = None


def read_parameters(
    folders: Sequence[Path], env: str | None, given: Mapping[str, Any], problems: Problems, *, required: bool
) -> dict[str, YamlNode]:
    """Settle each parameter's value. `folders` are nearest first, and the nearest wins name by name."""
    declared: dict[str, YamlNode] = {}
    values: dict[str, YamlNode] = {}
    set_in: dict[str, Path] = {}
    for folder in reversed(folders):
        if root := _read(folder, "parameters", problems):
            declared |= _entries(root, problems)
        if env and (root := _read(folder / "environments", env, problems)):
            is_flat = isinstance(root.value, dict) and "parameters" not in root.value
            values |= (entries := root.value if is_flat else _entries(root, problems))
            set_in |= dict.fromkeys(entries, folder)
    for name, folder in set_in.items():
        if name not in declared:
            heading = {"parameters"} if isinstance(values[name].value, dict) else set()
            check_key(name, values[name], (declared.keys() - values.keys()) | heading, folder, problems)
    for name, node in declared.items():
        if default := node.get("default") if isinstance(node.value, dict) else node:
            values.setdefault(name, default)
    for name, node in values.items():
        if name not in given:
            values[name] = map_strings(node, _literal, problems, name)
    for name, value in given.items():
        values[name] = given_node(value)

    for name, node in declared.items():
        if not isinstance(node.value, dict):
            continue
        value = values.get(name)
        values[name] = YamlNode(REPORTED, node.place)
        if (parameter := validate(Parameter, node, f"parameters.{name}", problems)) is None:
            continue
        if value is not None and value.value is REPORTED:
            continue
        if value is not None and value.value is not None:
            with problems.caught(node.place):
                values[name] = convert(value, parameter.type, name)
        elif parameter.required and required:
            problems.add(f"parameter {name!r} is required", node.place, f"Pass -P {name}=VALUE.")
        elif value is None:
            del values[name]
        else:
            values[name] = value
    return values


def declared_parameters(folders: Sequence[Path]) -> dict[str, Parameter]:
    """The declared parameters, for a form that asks for values. Errors are left for `read_parameters` to report."""
    ignored = Problems()
    roots = filter(None, (_read(folder, "parameters", ignored) for folder in reversed(folders)))
    nodes = {name: node for root in roots for name, node in _entries(root, ignored).items()}
    return {name: validate(Parameter, node, name, ignored) or Parameter() for name, node in nodes.items()}


def given_node(value: Any) -> YamlNode:
    """A parameter's value as a caller gives it. `REPORTED` stands for one that is known only at run time."""
    if value is REPORTED:
        return YamlNode(REPORTED, Place())
    return untyped(value) if isinstance(value, Untyped) else node_of(value, Place())


def untyped(text: str) -> YamlNode:
    """Read text from the command line or a variable, where `5` is a number but `no` and `null` are words."""
    value = bare_value(text)
    is_typed = type(value) in (int, float) or text.lower() in ("true", "false")
    return YamlNode(value if is_typed else str(text), Place(), str(text))


def convert(node: YamlNode, kind: str, name: str) -> YamlNode:
    """Give a parameter's value its declared type."""
    try:
        if kind in _SCALARS:
            return node_of(TypeAdapter(_SCALARS[kind]).validate_python(node.as_text()), node.place)
        if kind == "json" and isinstance(node.value, str):
            return node_of(json.loads(node.value), node.place)
    except (ValueError, RecursionError):
        raise JobError(f"parameter {name!r} must be of type {kind}, not {describe(node)}", node.place) from None
    return node_of(node.as_text(), node.place) if kind in ("string", "str") else node


def _literal(node: YamlNode, key: str) -> YamlNode:
    """Check a value that a file gives a parameter. It is pasted as it is, so a placeholder in it would stay text."""
    text = plain_text(node.value, "a parameter's value", key)
    return node._replace(value=text, text=text)


def _read(folder: Path, stem: str, problems: Problems) -> YamlNode | None:
    with problems.caught():
        if path := find_yaml(folder, stem):
            return read_document(path, shown_name(path), problems)
    return None


def _entries(root: YamlNode, problems: Problems) -> dict[str, YamlNode]:
    validate(_ParametersFile, root, "file", problems)
    section = root.get("parameters")
    return section.value if section and isinstance(section.value, dict) else {}
