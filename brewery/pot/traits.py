"""`Tea` and `Argument`: the types of a user's rows, and of a function's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from brewery.errors import JobError

if TYPE_CHECKING:
    from typing import Protocol as Trait  # So that a type checker, too, takes a class that does not inherit.
else:
    from abc import ABC as Trait


class Tea(Trait):  # noqa: B024
    """A row: any dataclass, pydantic model or named tuple. A class may inherit from this, but need not."""

    __slots__ = ()

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return _has_fields(other) if cls is Tea else NotImplemented


class Argument(Trait):  # noqa: B024
    """The `args` of a function, as a dataclass, pydantic model or named tuple. Inheriting from this is optional."""

    __slots__ = ()

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return _has_fields(other) if cls is Argument else NotImplemented


Args = Mapping[str, Any] | Argument | None


def keywords(function: Callable[..., object], args: Args, given: int) -> dict[str, Any]:
    """Turn `args` into keywords for a function that first gets `given` other arguments.

    An `Argument` goes field by field if the function takes those, unless it is annotated to take the whole.
    """
    import inspect

    from brewery.functions.tea import fields_of, is_tea

    if args is None or (isinstance(args, Mapping) and all(isinstance(key, str) for key in args)):
        return dict(args or {})
    if not is_tea(type(args)):
        raise JobError("args must be a dict of keyword arguments, or an instance of a dataclass")
    fields = {name: getattr(args, name) for name, field in fields_of(type(args)).items() if field.is_input}
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return fields
    rest = list(signature.parameters.values())[given:]
    named = [each for each in rest if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    for parameter in named:
        if any(is_annotated(parameter.annotation, base) for base in type(args).__mro__[:-1]):
            return {parameter.name: args}
    try:
        signature.bind(*[None] * given, **fields)
    except TypeError:
        # A function that takes some of the fields has a slip in the others, and must not get the whole in their place.
        if named and not any(each.name in fields for each in named):
            return {named[0].name: args}
    return fields


def is_annotated(annotation: object, cls: type) -> bool:
    """Whether an annotation, which may be quoted, names this class."""
    return annotation is cls or (isinstance(annotation, str) and annotation.rpartition(".")[2] == cls.__name__)


def _has_fields(cls: type) -> Any:
    from brewery.functions.tea import is_tea

    return is_tea(cls) or NotImplemented
