"""Checks Python arguments against the models that check manifests, in the same words."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel

from brewery.errors import JobError, Place, did_you_mean
from brewery.functions.tea import KINDS
from brewery.manifest.document import YamlNode
from brewery.manifest.problems import Problems
from brewery.manifest.scope import credentials_in
from brewery.manifest.validation import keys_of, validate

M = TypeVar("M", bound=BaseModel)

_BLOCKS = ("extract", "load", "connection")


class Checker:
    """Gathers the errors of a whole recipe, and the credentials that it holds."""

    def __init__(self) -> None:
        self.problems = Problems()
        self.secrets: set[str] = set()

    def check(self, model: type[M], arguments: Mapping[str, Any], label: str, place: Place) -> M | None:
        """An argument that is None counts as not given, unless the model has a use for None."""
        node = _node(_given(model, arguments), place)
        self.secrets.update(credentials_in(node))
        found = Problems()
        checked = validate(model, node, label, found)
        for error in found.errors:
            for block in _BLOCKS:  # Python callers pass flat options, so messages must not name a block.
                error.message = error.message.replace(f"{label}.{block}", label)
        self.problems.extend(found.errors)
        return checked

    def connector(
        self, registry: Mapping[str, type[M]], name: Any, options: Mapping[str, Any], label: str, place: Place
    ) -> M | None:
        """Sort a flat list of options into the blocks of a connector's model."""
        if not isinstance(name, str) or name.lower() not in registry:
            raise JobError(f"unknown connector type {name!r}", place, did_you_mean(str(name), registry))
        model = registry[name.lower()]
        blocks, homes = blocks_of(model), homes_of(model)
        if unknown := [key for key in options if key not in homes]:
            for key in unknown:
                self.problems.add(f"unknown option {key!r} in {label}", place, did_you_mean(key, homes))
            return None
        declaration = {"type": name.lower(), **{key: options[key] for key in options if homes[key] is None}}
        for block, inner in blocks.items():
            given = _given(inner, {key: value for key, value in options.items() if homes[key] == block})
            if given or model.model_fields[block].is_required():
                declaration[block] = given
        return self.check(model, declaration, label, place)


def blocks_of(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    fields = model.model_fields
    return {block: inner for block in _BLOCKS if block in fields for inner in _models_in(fields[block].annotation)}


def homes_of(model: type[BaseModel]) -> dict[str, str | None]:
    """Each option of a connector or step, and the block that it belongs in, if any."""
    blocks = blocks_of(model)
    homes: dict[str, str | None] = {key: None for key in keys_of(model) if key not in ("type", *blocks)}
    return homes | {key: block for block, inner in reversed(blocks.items()) for key in keys_of(inner)}


def _given(model: type[BaseModel], arguments: Mapping[str, Any]) -> dict[str, Any]:
    nullable = {name for name, field in model.model_fields.items() if type(None) in get_args(field.annotation)}
    return {key: value for key, value in arguments.items() if value is not None or key in nullable}


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    return (
        kind for kind in (annotation, *get_args(annotation)) if isinstance(kind, type) and issubclass(kind, BaseModel)
    )


def _node(value: Any, place: Place) -> YamlNode:
    """A path reads as its text, and a type such as `int` as its name."""
    if isinstance(value, Mapping):
        return YamlNode({str(key): _node(item, place) for key, item in value.items()}, place)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, type):
        value = KINDS.get(value, value.__name__)
    if isinstance(value, Sequence | set | frozenset) and not isinstance(value, str | bytes):
        return YamlNode([_node(item, place) for item in _in_order(value)], place)
    return YamlNode(value, place, "" if value is None else str(value))


def _in_order(items: Collection[Any]) -> Collection[Any]:
    """A set's own order differs from one process to the next."""
    return items if isinstance(items, Sequence) else sorted(items, key=repr)
