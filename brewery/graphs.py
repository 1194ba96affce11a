"""Walking the graphs of plans and expressions, which may be too deep for recursion."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def postorder(root: N, children: Callable[[N], Iterable[N]]) -> Iterator[N]:
    """Each node once, after its children."""
    seen, stack = {root}, [(root, iter(children(root)))]
    while stack:
        node, rest = stack[-1]
        if (child := next((child for child in rest if child not in seen), None)) is not None:
            seen.add(child)
            stack.append((child, iter(children(child))))
        else:
            yield node
            stack.pop()
