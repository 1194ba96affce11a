"""Reaching the values within lists and structs, a whole column at a time."""

from __future__ import annotations

from collections.abc import Callable

from brewery.lazy import pl


def items_of(lists: pl.Series) -> pl.Series:
    """The items of all lists, one list after another."""
    return lists.alias("").explode(empty_as_null=False, keep_nulls=False)


def with_items(lists: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Change the items of all lists at once. `change` must give one value for each that it gets."""
    lists = lists.alias("")
    items = change(items_of(lists)).alias("")
    if lists.is_empty():
        return pl.Series(dtype=pl.List(items.dtype))
    lengths = lists.list.len().cast(pl.Int64)
    ends = pl.lit(lengths.fill_null(0).cum_sum())
    if items.is_empty():
        changed = pl.Series([[]], dtype=pl.List(items.dtype)).new_from_index(0, len(lists))
    else:
        places = pl.select(pl.int_ranges(ends - lengths.fill_null(0), ends)).to_series()
        take = pl.element().map_batches(items.gather, items.dtype, is_elementwise=True)
        changed = places.list.eval(take)
    return _missing_like(changed, lists)


def fields_of(structs: pl.Series) -> dict[str, pl.Series]:
    """Each field's values, without its name, which Polars would read as a pattern if it were such as `^a$`."""
    return {field.name: field.alias("") for field in structs.alias("").struct.unnest()}


def with_fields(structs: pl.Series, change: Callable[[str, pl.Series], pl.Series]) -> pl.Series:
    """Change each field, which is given with its name."""
    fields = {name: change(name, field) for name, field in fields_of(structs).items()}
    return _missing_like(pl.DataFrame(fields).to_struct(), structs) if fields else structs


def _missing_like(changed: pl.Series, original: pl.Series) -> pl.Series:
    changed = changed.alias("")
    if not original.has_nulls():
        return changed
    return changed.zip_with(original.is_not_null(), changed.clear(1))
