"""The table of signatures: every operator, function, method and property of the language, by name.

Most are one kernel with fixed types, and are declared with `function`:

    @function("len()", ".str.len()", takes=[text], gives=INT)
    def length(x: pl.Series) -> pl.Series: ...

Where the type of the result or the kernel depends on the operands, a `rule` builds the node instead.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.tree import NONE, Kernel, Node, Value
from brewery.schema import Type

Rule = Callable[..., Node]
_R = TypeVar("_R", bound=Rule)
_K = TypeVar("_K", bound=Kernel)


class Signature(NamedTuple):
    build: Rule
    """Checks the types of the arguments, and makes the node."""
    declared: Callable[..., Any]
    """A function whose parameters are those that the user may pass, apart from `fixed`."""
    fixed: Mapping[str, Any]

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Match arguments with parameters. Raises TypeError as a call would."""
        return dict(self.parameters().bind(*args, **keywords).arguments)

    def parameters(self) -> Any:
        from inspect import signature

        whole = signature(self.declared)
        return whole.replace(parameters=[each for name, each in whole.parameters.items() if name not in self.fixed])


SIGNATURES: dict[str, Signature] = {}
"""By name: `+`, `abs()`, `.str.upper()`, `.dt.year`."""


class Setting(NamedTuple):
    """An argument that must be the same for every row. Calling this with its node gives its value."""

    type: Type
    name: str
    optional: bool = False

    def __call__(self, node: Node) -> Any:
        if not isinstance(node, Value) or not (node.type == self.type or (self.optional and node.type == NONE)):
            hint = "Write the value in the expression."
            raise JobError(f"{self.name} must be a literal {self.type}, but is {node}", hint=hint)
        return node.value


def rule(*names: str, **fixed: Any) -> Callable[[_R], _R]:
    """Declare a function from the nodes of the arguments to that of the result. It also gets `fixed` as keywords."""

    def declare(build: _R) -> _R:
        signature = Signature(lambda *args, **keywords: build(*args, **(fixed | keywords)), build, fixed)
        SIGNATURES.update(dict.fromkeys(names, signature))
        return build

    return declare


def function(*names: str, takes: Sequence[Callable[[Node], Node]], gives: Type, **fixed: Any) -> Callable[[_K], _K]:
    """Declare a kernel. `takes` has a type rule from `expr.operands` for each parameter that is not in `fixed`."""

    def declare(kernel: _K) -> _K:
        def build(*args: Node, **keywords: Node) -> Node:
            given = signature.bind(args, keywords).values()
            return call(gives, kernel, *(take(node) for take, node in zip(takes, given, strict=True)), options=fixed)

        signature = Signature(build, kernel, fixed)
        SIGNATURES.update(dict.fromkeys(names, signature))
        return kernel

    return declare
