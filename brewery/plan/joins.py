"""Plans the matching of two tables by key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from brewery.errors import JobError
from brewery.ops.combine.join import How, JoinBlock, JoinPartner
from brewery.ops.shuffle.routing import Unanswered
from brewery.plan.engine import Leg
from brewery.plan.exchange import ask, gathered, stored
from brewery.plan.table import Table
from brewery.schema import STR, Column, Schema, blend, text_used_as_number

_MAX_BROADCAST_BYTES = 32 << 20


def join(
    table: Table, keys: Sequence[str], other: Table, other_keys: Sequence[str], how: How, names: Sequence[str]
) -> Table:
    """Add the columns `names` of the matching rows of `other`. Paired keys must have one type."""
    other = other.select(dict.fromkeys([*other_keys, *names]))
    added = {name: other.schema[name] for name in names}
    if other.size_bytes is None:
        other = stored(other, origins=False)
    if (other.size_bytes or 0) <= min(_MAX_BROADCAST_BYTES, table.engine.budget.total_bytes // 32):
        return table.adding(JoinBlock(how, keys, other_keys, names, gathered(other)), added)
    question = [JoinPartner(how, keys, other_keys, names)]
    unanswered: Unanswered = "dropped" if how == "anti" else "filtered"
    return ask(table, keys, [], question, added, partner=(other, other_keys), unanswered=unanswered)


def reading_right(right: Table, keys: Sequence[str], advice: str = "") -> Table:
    """Require key columns of the right table, and say so if that is the one that lacks them."""
    try:
        return right.reading(keys)
    except JobError as error:
        raise JobError(f"in `right`, {error.message}", hint=f"{error.hint} {advice}".strip()) from None


def align(right: Table, name: str, left_name: str, left: Schema) -> Table:
    """Give a column of the right table the type of its counterpart on the left."""
    own, wanted = right.schema[name], left[left_name]
    if wanted.type == STR and own.type != STR:
        if wanted.is_uncast and own.type.is_number:
            raise text_used_as_number(left_name, wanted)
        if wanted.is_uncast:
            message = f"column {left_name!r} is text, but is {own.type} in `right`"
            raise JobError(message, hint="Cast it in a step before this one.")
        return right.convert(name, STR)
    if own.type == STR:
        right = right if wanted.type == STR else right.cast(name, wanted.type, exact=True)
    return right if right.schema[name].type == wanted.type else right.convert(name, wanted.type, exact=True)


def stack(upper: Table, lower: Table) -> Table:
    """One table's rows and then another's, matched by name. Shared columns must have one type."""
    schema: dict[str, Column] = {
        name: blend([table.schema[name] for table in (upper, lower) if name in table.schema])
        for name in {**upper.schema, **lower.schema}
    }
    legs: list[Leg] = []
    for table, other in ((upper, lower), (lower, upper)):
        others = _origins(other) - _origins(table) - {None}
        for name in schema.keys() - table.schema.keys():
            table = table.with_missing(name, schema[name])
        legs += (replace(leg, other_origins=leg.other_origins | others) for leg in table.select(schema).legs)
    return replace(upper, schema=schema, legs=tuple(legs))


def _origins(table: Table) -> set[object]:
    return {part.origin for column in table.schema.values() if column.sample for part in column.sample.by_origin}
