"""Dataclasses that are quick to declare, for the ops, pieces and plans that every run imports.

Python compiles each method of a dataclass at import. A frozen one has six, and a run imports dozens, which would be a
twentieth of a small job. A record has only `__init__`: it equals only itself, and it is mypy that keeps it frozen.
"""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, field_specifiers=(field,), frozen_default=True)
def record(cls: type[T]) -> type[T]:
    return dataclass(_documented(cls), eq=False, repr=False)


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,), frozen_default=True)
def keyword_record(cls: type[T]) -> type[T]:
    return dataclass(_documented(cls), eq=False, repr=False, kw_only=True)


def _documented(cls: type[T]) -> type[T]:
    """`dataclass` would make a missing docstring of the signature, which takes as long as all else that it does."""
    cls.__doc__ = cls.__doc__ or cls.__name__
    return cls
