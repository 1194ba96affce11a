"""The step that sets rows of two sources side by side."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from brewery.declarations.model import Names
from brewery.ops.shuffle.sort import Order
from brewery.plan import exchange, joins
from brewery.plan.groups import aggregate
from brewery.plan.nodes import CrossJoinNode
from brewery.plan.table import Table
from brewery.schema import FLOAT, HIDDEN_MARK, title
from brewery.steps.base import Example, Right, Step


class Join(Step):
    """Add the columns of matching rows from a second source. A missing key matches nothing.

    - Several matches give several rows. A right column whose name is taken gets the suffix `_r`.
    - `semi` keeps the main rows that have a match, and `anti` those that have none. They add no columns.
    - `inner` and `left` keep the order of the main rows, `right` that of the second source, and `outer` sorts by key.
    - Text keys on the right are cast to the type of the left ones.
    """

    op = "join"
    example = Example(
        "hop,kg\nSaaz,4\nCitra,2\n",
        "- join: {right: other, key: hop, how: left}",
        "hop,kg,origin\nSaaz,4,CZ\nCitra,2,\n",
        right="hop,origin\nSaaz,CZ\n",
    )

    right: Right
    key: Names = Field([], description="Key columns that have the same name on both sides. They appear once.")
    left_key: Names = Field([], description="Key columns of the main rows, where the names differ.")
    right_key: Names = Field([], description="Their counterparts in `right`.")
    how: Literal["inner", "left", "right", "outer", "cross", "semi", "anti"] = Field(
        "inner", description="Which rows to keep."
    )
    max_rows: int = Field(10_000_000, ge=1, description="The most rows that a `cross` join may make.")

    @property
    def adds_rows(self) -> bool:
        return self.how in ("right", "outer")

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if self.how == "cross":
            if self.key or self.left_key or self.right_key:
                raise ValueError("a cross join takes no keys")
        elif bool(self.key) == bool(self.left_key or self.right_key):
            raise ValueError("a join needs either `key`, or `left_key` with `right_key`")
        elif len(self.left_key) != len(self.right_key):
            raise ValueError("`left_key` and `right_key` must name equally many columns")
        if any(len(set(keys)) < len(keys) for keys in (self.key, self.left_key, self.right_key)):
            raise ValueError("a key column is listed twice")
        return self

    def plan(self, table: Table) -> Table:
        keys, right_keys = self.key or self.left_key, self.key or self.right_key
        advice = "Where the names differ, use `left_key` and `right_key`." if self.key else ""
        left, right = table.reading(keys), joins.reading_right(table.other(self.right), right_keys, advice)
        only_filters = self.how in ("semi", "anti")
        shared = [key for key, right_key in zip(keys, right_keys, strict=True) if key == right_key]
        matched = list(right_keys)
        for at, (key, right_key) in enumerate(zip(keys, right_keys, strict=True)):
            own, wanted = right.schema[right_key].type, left.schema[key].type
            if self.how in ("right", "outer"):
                left = joins.make_room(left, key, own)
            elif joins.differs_in_range(own, wanted) and (key == right_key or only_filters or wanted != FLOAT):
                if key != right_key:  # It is shown as it is, and matched by a copy.
                    matched[at] = f"{HIDDEN_MARK}key {right_key}"
                    right = right.project({name: name for name in right.schema} | {matched[at]: right_key})
                right = joins.as_key(right, matched[at], wanted)
            right = joins.align(right, matched[at], key, left.schema)

        names = _right_names(left, right, shared)
        right = right.project({new: old for old, new in names.items()})
        unshown = {*shared, *(names[name] for name in matched if name not in right_keys)}
        right_keys = [names[key] for key in matched]
        added = [name for name in right.schema if name not in unshown and not only_filters]

        if self.how == "cross":
            return left.add(CrossJoinNode, right, max_rows=self.max_rows)
        if self.how == "right":
            kept = [name for name in left.schema if name not in shared]
            return joins.join(right, right_keys, left, keys, "left", kept).select([*left.schema, *added])
        if self.how == "outer":
            return _outer(left, keys, right, right_keys, added)
        return joins.join(left, keys, right, right_keys, self.how, added)


def _right_names(left: Table, right: Table, shared: list[str]) -> dict[str, str]:
    taken, names = set(left.schema), {}
    for name in right.schema:
        new = name
        while name not in shared and (new in taken or (new != name and new in right.schema)):
            new = f"{title(new)}_r"
        names[name] = new
        taken.add(new)
    return names


def _outer(left: Table, keys: list[str], right: Table, right_keys: list[str], added: list[str]) -> Table:
    matched = joins.join(left, keys, right, right_keys, "left", added)
    unmatched = joins.join(right, right_keys, aggregate(left, keys, []), keys, "unmatched", [])

    # Sort by whichever side has the key.
    by = [key if key == other else f"{HIDDEN_MARK}key {key}" for key, other in zip(keys, right_keys, strict=True)]
    sides = [
        side.project({**{name: name for name in side.schema}, **dict(zip(by, side_keys, strict=True))})
        for side, side_keys in ((matched, keys), (unmatched, right_keys))
    ]
    return exchange.sort(joins.stack(*sides), Order.ascending(by)).without_hidden()
