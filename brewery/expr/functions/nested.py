"""Indexing, `len` and `in`, for text, lists, structs and JSON.

A part of JSON may be of another kind in each row, so it is given as text, like SQL's `->>`. To go on from there, as in
`x['a'][0]` or `len(x['a'])`, the path is followed in the JSON itself.
"""

from __future__ import annotations

from dataclasses import replace

from brewery.errors import JobError, did_you_mean
from brewery.expr.calls import call
from brewery.expr.functions import strings
from brewery.expr.operands import common, nullable, whole, wrong_type
from brewery.expr.program import aligned
from brewery.expr.signatures import Setting, rule
from brewery.expr.tree import NONE, NULL, Checked, KernelCall, Node
from brewery.lazy import pl
from brewery.native._codec import Holds
from brewery.schema import BOOL, FLOAT, INT, JSON, STR, Column, Sample, Type, nested, own_text
from brewery.schema.json_values import Json

OBJECTS = Holds.whole | Holds.empty_object
_SCALARS = Holds.text | Holds.flag | Holds.short_int | Holds.long_int | Holds.fraction | Holds.huge_number
NOT_JSON = "the text is not JSON"
KEY_TWICE = "a JSON object has a key twice"
_TEXT_PARTS = "For a part of text, write x.str[0] or x.str[2:5]."


@rule("[]")
def part(x: Node, key: Node) -> Node:
    if x.type.is_map and x.type.item and key.type != INT:
        return _value_in_map(x, key, x.type.item)
    if x.type.item:
        return _item(x, key, x.type.item)
    if x.type.kind == "struct":
        name, fields = Setting(STR, "the key")(key), dict(x.type.fields)
        if name not in fields:
            raise JobError(f"{x} has no field {name!r}", hint=did_you_mean(name, fields))
        return call(fields[name], _field, x, options={"name": name})
    if not (is_json(x) or x.type == key.type == STR):
        raise wrong_type(x, "a list, a struct or JSON", _TEXT_PARTS)
    step = strings.position(key) if key.type == INT else Setting(STR, "the key")(key)
    texts, path = _source_and_path(x)
    node = call(STR, _at_path, texts, options={"path": (*path, step), "type": STR}, can_fail=True)
    # The values are sampled from the whole, but JSON does not write numbers with the marks of the file that holds it.
    return replace(node, column=Column(STR, Sample(node.column.sample.values) if node.column.sample else own_text()))


@rule(".str.get()")
def item_or_character(x: Node, i: Node) -> Node:
    return part(x, i) if x.type.is_nested else strings.character(x, i)


@rule(".str.slice()")
def items_or_characters(x: Node, start: Node = NULL, stop: Node = NULL) -> Node:
    return items(x, start, stop) if x.type.item else strings.slice_(x, start, stop)


@rule(".str.len()")
def items_or_characters_counted(x: Node) -> Node:
    return length(x) if x.type.item else strings.length(x)


@rule("len()")
def length(x: Node) -> Node:
    if x.type.item:
        return call(INT, _list_length, x)
    return call(INT, _json_length, as_json(x), can_fail=True) if is_json(x) else strings.length(x)


def contains(values: Node, x: Node) -> Node:
    """`x in values`, for a list or JSON. As in Python, a map is searched for its keys."""
    if x.type == NONE:
        raise wrong_type(x, "a value to look for", "Take an item, and write `is None`.")
    if values.type.item is None:
        if x.type not in (STR, INT, FLOAT, BOOL):
            raise wrong_type(x, "text, an int, a float or a bool")
        options = {"type": x.type, "texts_of": int(_SCALARS if x.column.is_uncast else Holds.text)}
        return call(BOOL, _json_contains, as_json(values), nullable(x), options=options, can_fail=True)
    item = values.type.item.fields[0][1] if values.type.is_map else values.type.item
    field = "key" if values.type.is_map else None
    return call(BOOL, _list_contains, values, _as_item(x, item), options={"field": field})


# Lists and structs.


def _as_item(x: Node, item: Type) -> Node:
    if item.is_nested:
        raise JobError(f"cannot look for a value among those of type {item}", hint="Add an `explode` step.")
    like, x = common([Node(Column(item)), x], compared=True)
    if like.type != item and not (item.is_number or item.is_string):
        raise wrong_type(x, f"a value of type {item}")
    return nullable(x)


def _item(x: Node, at: Node, type: Type) -> Node:
    if piece := strings.piece(x, at):
        return piece
    return replace(call(type, _list_item, x, whole(at)), column=Column(type, x.column.sample))


def _list_item(lists: pl.Series, at: pl.Series) -> pl.Series:
    at = at.clip(-strings.FAR, strings.FAR)
    index = at[0] if len(at) == 1 and not at.has_nulls() else pl.lit(at)
    return aligned(lists, at)[0].list.get(index, null_on_oob=True)  # type: ignore[arg-type]


@rule("[:]")
def items(x: Node, start: Node, stop: Node) -> Node:
    if not x.type.item:
        raise wrong_type(x, "a list", _TEXT_PARTS)
    options = {"first": strings.position(start, 0), "last": strings.position(stop, strings.FAR)}
    return replace(call(x.type, _list_slice, x, options=options), column=x.column)


def _list_slice(lists: pl.Series, first: int, last: int) -> pl.Series:
    begin, count = strings.span(_list_length(lists).fill_null(0), first, last)
    return lists.list.slice(pl.lit(begin), pl.lit(count))


def _list_length(lists: pl.Series) -> pl.Series:
    return lists.list.len().cast(pl.Int64)


def _list_contains(lists: pl.Series, x: pl.Series, field: str | None) -> pl.Series:
    lists = aligned(lists, x)[0]
    if len(x) == 1 and not x.has_nulls() and lists.dtype == pl.List(x.dtype):
        return lists.list.contains(pl.lit(x).first())
    found = lists.alias("").explode(empty_as_null=False, keep_nulls=False)
    return _has_match(_field(found, field) if field else found, _list_length(lists), x)


def _has_match(found: pl.Series, counts: pl.Series, x: pl.Series) -> pl.Series:
    """Whether any of each row's items equals its x. The items of all rows are in `found`, and `counts` divides them."""
    matches = pl.concat([pl.Series([0]), _matches(found, counts, x).cast(pl.Int64).alias("").cum_sum()])
    ends = counts.cum_sum()
    has_match = matches.gather(ends) > matches.gather(ends - counts)
    return has_match.set(aligned(x, counts)[0].is_null(), None) if x.has_nulls() else has_match


def _matches(found: pl.Series, counts: pl.Series, x: pl.Series) -> pl.Series:
    if len(x) > 1:
        x = x.alias("").repeat_by(counts.fill_null(0)).explode(empty_as_null=False)
    return (found == x).fill_null(False)


def _value_in_map(x: Node, key: Node, entry: Type) -> Node:
    (_, key_type), (_, value_type) = entry.fields
    return call(value_type, _map_value, x, _as_item(key, key_type))


def _map_value(maps: pl.Series, key: pl.Series) -> pl.Series:
    maps = aligned(maps, key)[0]
    entries, counts = maps.alias("").explode(empty_as_null=False, keep_nulls=False), _list_length(maps).fill_null(0)
    places = _matches(_field(entries, "key"), counts, key).arg_true()
    rows = counts.cum_sum().search_sorted(places.cast(pl.Int64), "right")
    return _field(entries, "value").gather(places.clear(len(maps)).scatter(rows, places))


def _field(structs: pl.Series, name: str) -> pl.Series:
    return nested.fields_of(structs)[name]


@rule(".str.join()")
def join(x: Node, sep: Node) -> Node:
    if x.type.item != STR:
        raise wrong_type(x, "a list of text", "To join the texts of several rows, add an `aggregate` step.")
    separator = Setting(STR, "the separator")(sep)
    sample = x.column.sample and x.column.sample.changed(lambda part: part.as_text(list))
    return replace(call(STR, _joined, x, options={"separator": separator}), column=Column(STR, sample, declared=True))


def _joined(lists: pl.Series, separator: str) -> pl.Series:
    return lists.list.join(separator)


# JSON.


def is_json(node: Node) -> bool:
    return node.column.is_json or is_json_part(node)


def is_json_part(node: Node) -> bool:
    return bool(_source_and_path(node)[1])


def _source_and_path(node: Node) -> tuple[Node, tuple[str | int, ...]]:
    if isinstance(node, KernelCall) and node.kernel is _at_path:
        return node.args[0], node.options["path"]
    return node, ()


def as_json(node: Node) -> Node:
    texts, path = _source_and_path(node)
    return call(JSON, _at_path, texts, options={"path": path, "type": JSON}, can_fail=True) if path else node


def beside(node: Node, other: Node) -> Node:
    """A part of JSON that is compared with a number or a bool is read as one."""
    if node.type != STR or not is_json_part(node) or node.column.declared:
        return node
    if not (other.type.is_number or other.type == BOOL):
        return node
    type = BOOL if other.type == BOOL else FLOAT
    return call(type, _scalars, as_json(node), options={"type": type}, can_fail=True)


def _scalars(texts: pl.Series, type: Type) -> Checked:
    values = Json(texts).read(type, Holds.flag if type == BOOL else Holds.short_int | Holds.fraction)
    reason = "is neither true nor false" if type == BOOL else "is no number that a float holds; convert it with int(x)"
    return Checked(values, [(values.is_null() & texts.is_not_null(), f"the part of JSON {reason}")])


def _parsed(texts: pl.Series) -> tuple[Json, list[tuple[pl.Series, str]]]:
    values = Json(texts)
    return values, [] if values.bad is None else [(values.bad & (texts != ""), NOT_JSON)]


def _at_path(texts: pl.Series, path: tuple[str | int, ...], type: Type) -> Checked:
    values, failures = _parsed(texts)
    for step in path:
        if isinstance(step, str):
            if (twice := values.with_key_twice()) is not None:
                failures.append((twice, KEY_TWICE))
            values = values.member(step)
        else:
            found, counts = values.items()
            at = counts + step if step < 0 else counts * 0 + step
            places = (counts.cum_sum() - counts + at).set(~at.is_between(0, counts, "left").fill_null(False), None)
            values = found.take(places)
    return Checked(values.read(type), failures)


def _json_length(texts: pl.Series) -> Checked:
    values, failures = _parsed(texts)
    lengths = values.items()[1].fill_null(values.read(STR, _SCALARS).str.len_chars().cast(pl.Int64))
    return Checked(lengths, [*failures, _objects(values)])


def _json_contains(texts: pl.Series, x: pl.Series, type: Type, texts_of: int) -> Checked:
    """Text is compared with the items of the kinds in `texts_of`. Uncast text may well be a number."""
    values, failures = _parsed(aligned(texts, x)[0])
    found, counts = values.items()
    result = _has_match(found.read(type, texts_of) if type == STR else found.read(type), counts, x)
    if type == INT:  # The item may be written as 1.0.
        result |= _has_match(found.read(FLOAT, Holds.fraction), counts, x.cast(pl.Float64))
    elif type == STR:
        result = result.fill_null(values.read(STR, _SCALARS).str.contains(pl.lit(x), literal=True))
    return Checked(result, [*failures, _objects(values)])


def _objects(values: Json) -> tuple[pl.Series, str]:
    return values.read(JSON, OBJECTS).is_not_null(), "`len` and `in` take no JSON object; test a key with x['key']"
