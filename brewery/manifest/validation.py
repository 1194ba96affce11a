"""Checks a node against any pydantic model, and says in plain words what is wrong and where."""

from __future__ import annotations

from collections import abc, defaultdict
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import AliasChoices, BaseModel, ValidationError

from brewery.declarations.model import KEEPS_TEMPLATE, Code
from brewery.errors import JobError, did_you_mean, shorten, suggestion
from brewery.manifest.document import YamlNode
from brewery.manifest.problems import Problems

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

M = TypeVar("M", bound=BaseModel)
KeyPath = tuple[str | int, ...]

REPORTED = object()
"""Replaces a value whose error has been reported, or that only a run can know. It causes no further error."""

_LISTS = (list, tuple, set, frozenset, abc.Sequence)
_MAPPINGS = (dict, abc.Mapping)

_EXPECTED = {
    "string_type": "text",
    "string_unicode": "valid UTF-8",
    "path_type": "a path",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("list_type", "tuple_type", "set_type"), "a list"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "a mapping of keys to values"),
    **dict.fromkeys(("literal_error", "enum"), "{expected}"),
    "greater_than": "more than {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "less than {lt}",
    "less_than_equal": "at most {le}",
    "string_too_short": "at least {min_length} character(s) long",
    "string_too_long": "at most {max_length} character(s) long",
    "string_pattern_mismatch": "text of the form {pattern}",
}


def validate(model: type[M], node: YamlNode, label: str, problems: Problems) -> M | None:
    """Return the model that a node declares, or else report why not. Messages call the node `label`."""
    with problems.caught(node.place):
        try:
            return model.model_validate(_read(node, [model]))
        except ValidationError as failure:
            problems.extend(_explain(failure.errors(include_url=False), model, node, label))
    return None


def validated(model: type[M], node: YamlNode, label: str) -> M:
    """As `validate`, but raises `JobErrors`."""
    problems = Problems()
    declared = validate(model, node, label, problems)
    problems.raise_any()
    assert declared
    return declared


def describe(node: YamlNode) -> str:
    """Say what was found, for a message."""
    if node.secret:
        return "the secret that was given"
    if node.text is None:
        return "a list" if isinstance(node.value, list) else "a mapping"
    return shorten(node.text) if node.text else "empty"


# What a model's annotations want at each place.


def _choices(annotation: Any) -> list[Any]:
    """The types that an annotation allows, with unions opened and metadata dropped."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return [Code] if KEEPS_TEMPLATE in arguments[1:] else _choices(arguments[0])
    if origin in (Union, UnionType):
        return [choice for member in arguments for choice in _choices(member)]
    return [annotation]


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def keys_of(model: type[BaseModel]) -> dict[str, list[Any]]:
    """The keys of a model as users write them, each with its types."""
    keys = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        for key in alias.choices if isinstance(alias, AliasChoices) else [alias or name]:
            keys[str(key)] = [Code] if KEEPS_TEMPLATE in field.metadata else _choices(field.annotation)
    return keys


def _inside(wanted: list[Any], key: str | int) -> list[Any]:
    """The types wanted at a key or index of a value that has one of these types."""
    inner: list[Any] = []
    for kind in wanted:
        if kind is Any:
            inner.append(Any)
        elif kind is Code:  # A query that is written as a mapping.
            inner += [Code, Any]
        elif _is_model(kind):
            inner += keys_of(kind).get(str(key), [])
        elif get_origin(kind) in (_LISTS if isinstance(key, int) else _MAPPINGS):
            inner += _choices(get_args(kind)[0 if isinstance(key, int) else 1])
    return inner


class _Decimal(float):
    """A number such as `1.10`, which gives back its spelling if it turns out to be used as text."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)  # A brewer must not need this module.


def _read(node: YamlNode, wanted: list[Any]) -> Any:
    """Turn a node into plain data, taking each scalar's text or value as the wanted types suggest."""
    value = node.value
    if node.template is not None and Code in wanted:
        return node.template
    if isinstance(value, dict):
        return {key: _read(child, _inside(wanted, key)) for key, child in value.items()}
    if isinstance(value, list):
        item_types = _inside(wanted, 0)
        return [_read(child, item_types) for child in value]
    if value is None and (NoneType in wanted or Any in wanted):
        return None
    if value is None and not node.text:
        return {} if any(map(_is_model, wanted)) else None
    if node.text is None:
        return value

    wanted = wanted + _inside(wanted, 0)  # One name may stand for a list of names.
    if node.template is not None and Code in wanted:
        return node.template
    words = [word for kind in wanted if get_origin(kind) is Literal for word in get_args(kind)]
    if isinstance(value, str) or node.text in words:
        return node.text if node.template is None else node.template
    if Any in wanted or str in wanted or Code in wanted:
        fits = Any in wanted or type(value) in wanted or (type(value) is int and float in wanted)
        if not fits or (isinstance(value, bool) and node.text.lower() not in ("true", "false")):
            return node.text
        if isinstance(value, float) and repr(value) != node.text:
            decimal = _Decimal(value)
            decimal.text = node.text
            return decimal
    elif isinstance(value, bool) and bool not in wanted and value not in words:
        return node.text  # Otherwise `port: yes` would pass as 1.
    return value


# From pydantic's errors to ours.


def _explain(errors: list[ErrorDetails], model: type[BaseModel], root: YamlNode, label: str) -> Iterator[JobError]:
    found: dict[KeyPath, list[ErrorDetails]] = defaultdict(list)
    for error in errors:
        found[_path(root, error["loc"][:-1] if error["type"] == "missing" else error["loc"])].append(error)
    # Each member of a union reports its own failure. The one that got furthest is the one that the user meant.
    passed = {path[:length] for path in found for length in range(len(path))}

    for path, here in found.items():
        node, wanted = _follow(root, model, path)
        name = _name(label, path)
        missing = [str(error["loc"][-1]) for error in here if error["type"] == "missing"]
        if here[0]["type"] == "extra_forbidden":
            hint = _unknown_key_hint(str(path[-1]), _follow(root, model, path[:-1])[1])
            yield JobError(f"unknown key {shorten(str(path[-1]))} in {_name(label, path[:-1])}", node.place, hint)
        elif missing:
            known = _known_keys(wanted)
            written = node.value if isinstance(node.value, dict) else ()
            misspelled = {did_you_mean(key, known) for key in written if key not in known}
            for key in missing:
                if did_you_mean(key, [key]) not in misspelled:
                    yield JobError(f"{name} needs the key {key!r}", node.place)
        elif node.value is not REPORTED and path not in passed:
            yield _wrong_value(here, node, name, wanted)


def _unknown_key_hint(key: str, wanted: list[Any]) -> str:
    """Suggest a fix for an unknown key. If the key is valid one level down, it was probably indented too little."""
    known = _known_keys(wanted)
    homes = [name for name in known if key in _known_keys(_inside(wanted, name))]
    return f"It belongs under `{homes[0]}`." if homes else did_you_mean(key, known)


def _wrong_value(errors: list[ErrorDetails], node: YamlNode, name: str, wanted: list[Any]) -> JobError:
    for error in errors:
        if error["type"] == "too_short" and error["ctx"]["min_length"] == 1:
            return JobError(f"{name} must not be empty", node.place)
        if error["type"] not in _EXPECTED:
            # A validator's own words may quote a part of the value, which masking would not find.
            reason = "this secret is not valid here" if node.secret else error["msg"].removeprefix("Value error, ")
            return JobError(f"{name}: {reason}", node.place)
    expected = dict.fromkeys(_EXPECTED[error["type"]].format_map(error.get("ctx", {})) for error in errors)
    words = [str(word) for kind in wanted if get_origin(kind) is Literal for word in get_args(kind)]
    hint = None
    if words and node.text and not node.secret:
        hint = suggestion(node.text, words)  # The message lists them all.
    elif keys := _known_keys(wanted):
        hint = f"Its keys are {', '.join(map(repr, dict.fromkeys(keys)))}."
    return JobError(f"{name} must be {' or '.join(expected)}, not {describe(node)}", node.place, hint)


def _path(node: YamlNode, location: KeyPath) -> KeyPath:
    """The parts of pydantic's location that lead through the document; the rest name members of unions."""
    path = []
    for part in location:
        is_index = isinstance(node.value, list) and isinstance(part, int) and part < len(node.value)
        if is_index or (isinstance(node.value, dict) and part in node.value):
            node = node.value[part]
            path.append(part)
    return tuple(path)


def _follow(node: YamlNode, model: type[BaseModel], path: KeyPath) -> tuple[YamlNode, list[Any]]:
    wanted: list[Any] = [model]
    for part in path:
        node, wanted = node.value[part], _inside(wanted, part)
    return node, wanted


def _known_keys(wanted: list[Any]) -> list[str]:
    return [key for kind in wanted if _is_model(kind) for key in keys_of(kind)]


def _name(label: str, path: KeyPath) -> str:
    return label + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
