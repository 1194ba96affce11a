"""Plans what combines two tables: matching them by key, and putting one below the other."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.errors import JobError
from brewery.ops.combine.join import How, MatchKey
from brewery.plan.nodes import JoinNode, UnionNode
from brewery.plan.table import Table
from brewery.schema import FLOAT, INT, STR, Column, Schema, Type, blend, common_type, text_used_as_number


def join(
    table: Table, keys: Sequence[str], other: Table, other_keys: Sequence[str], how: How, names: Sequence[str]
) -> Table:
    """Add the columns `names` of the matching rows of `other`. Paired keys must have one type."""
    other = other.select(dict.fromkeys([*other_keys, *names]))
    return table.add(JoinNode, other, how=how, keys=keys, right_keys=other_keys, names=names)


def reading_right(right: Table, keys: Sequence[str], advice: str = "") -> Table:
    """Require key columns of the right table, and say so if that is the one that lacks them."""
    try:
        return right.reading(keys)
    except JobError as error:
        raise JobError(f"in `right`, {error.message}", hint=f"{error.hint} {advice}".strip()) from None


def differs_in_range(own: Type, wanted: Type) -> bool:
    """Whether a key of one type may have values that the other lacks, without either being a mistake."""
    if own.kind == wanted.kind in ("datetime", "duration"):
        return own.unit != wanted.unit and own.is_instant == wanted.is_instant
    return own != wanted and own.is_number and wanted.is_number and (own, wanted) != (FLOAT, INT)


def as_key(right: Table, name: str, wanted: Type) -> Table:
    """Make a column of the right table fit to be matched, and no longer to be shown."""
    return right.adding(MatchKey(name, wanted), {name: Column(wanted)})


def make_room(left: Table, name: str, other: Type) -> Table:
    """Widen a column of ints or decimals, so that it also holds those of the right table."""
    own = left.schema[name].type
    wide = common_type([own, other]) if {own.kind, other.kind} <= {"int", "decimal"} else None
    return left.convert(name, wide) if wide and wide != own else left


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
    sides, other_origins = [], []
    for table, other in ((upper, lower), (lower, upper)):
        other_origins.append(frozenset(_origins(other) - _origins(table) - {None}))
        for name in [name for name in schema if name not in table.schema]:
            table = table.with_missing(name, schema[name])
        sides.append(table.select(schema))
    return sides[0].add(UnionNode, sides[1], columns=schema, other_origins=other_origins)


def _origins(table: Table) -> set[object]:
    return {part.origin for column in table.schema.values() if column.sample for part in column.sample.by_origin}
